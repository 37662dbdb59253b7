// Plans all the objects that one cluster should have, except the Secrets, whose content is random. Pure.
import { RAY_PORTS, type RayCluster } from "../../api/ray.js";
import { admittedHosts, type Route } from "../../api/route.js";
import { isDnsSubdomain } from "../../kube/names.js";
import type { KubeObject } from "../../kube/objects.js";
import type { View } from "../../runtime/index.js";
import { refusalIn } from "../client/endpoints.js";
import { annotationOf, childNames, dashboardAuthOf, isSecuredByPlatform } from "../conventions.js";
import { childMetadata, type Exposure, routeName } from "./exposure.js";
import { networkPolicies } from "./network-policies.js";
import { oauthAccount, oauthService } from "./oauth.js";
import type { RaySettings } from "./settings.js";
import { awaited, HOSTS_KEY } from "./tls.js";
import {
  ChildAccounts,
  ChildConfigMaps,
  ChildHttpRoutes,
  ChildIngresses,
  ChildPolicies,
  ChildRoutes,
  ChildServices,
} from "./views.js";

/** All the children of one kind. Any others of ours are removed. */
export interface Children {
  readonly view: View;
  readonly objects: readonly KubeObject[];
}

export interface Situation {
  readonly cluster: RayCluster;
  readonly exposure: Exposure;
  /** The stored Route for Ray clients, with the status that the router has given it. */
  readonly clientRoute: Route | undefined;
  readonly settings: RaySettings;
  readonly oauth: boolean;
  readonly operatorNamespace: string;
}

export function isPrepared(cluster: RayCluster): boolean {
  return annotationOf(cluster, "preparedBy") !== undefined && !isSecuredByPlatform(cluster);
}

export function hasOAuthProxy(cluster: RayCluster): boolean {
  return isPrepared(cluster) && dashboardAuthOf(cluster) === "oauth";
}

/** The objects in the order of creation: what protects the cluster comes before what exposes it. */
export function planChildren({
  cluster,
  exposure,
  clientRoute,
  settings,
  oauth,
  operatorNamespace,
}: Situation): Children[] {
  const isWalled = isPrepared(cluster) && settings.networkPolicies;
  const hosts = awaited(cluster).hosts ? clientHosts(cluster, exposure, clientRoute) : undefined;
  const metadata = childMetadata(cluster, childNames(cluster).tlsHosts);
  return [
    all(ChildPolicies, isWalled ? networkPolicies(cluster, exposure, settings, operatorNamespace) : []),
    ...(oauth ? [all(ChildAccounts, [oauthAccount(cluster)]), all(ChildServices, [oauthService(cluster)])] : []),
    // The dashboard's Route comes last, because clients stop waiting once it exists.
    all(ChildRoutes, exposure.routes.toReversed()),
    all(ChildIngresses, exposure.ingresses.toReversed()),
    all(ChildHttpRoutes, exposure.httpRoutes),
    ...(hosts ? [all(ChildConfigMaps, [{ metadata, data: { [HOSTS_KEY]: hosts.join(" ") } }])] : []),
  ];
}

function all<T extends KubeObject>(view: View<T>, objects: readonly NoInfer<T>[]): Children {
  return { view, objects };
}

/**
 * The hosts for the head's certificate. Undefined while the router has yet to answer. If it refuses the Route, the head
 * starts without that host, so that no GPUs sit idle.
 */
function clientHosts(
  cluster: RayCluster,
  { routes, ingresses }: Exposure,
  route: Route | undefined,
): string[] | undefined {
  if (routes.some(({ metadata }) => metadata.name === routeName(cluster, "client"))) {
    const hosts = route ? admittedHosts(route).filter(isDnsSubdomain) : [];
    return hosts.length > 0 || refusalIn(route?.status?.ingress, "Admitted") ? hosts : undefined;
  }
  return ingresses
    .flatMap(({ spec }) => spec.rules ?? [])
    .filter(({ http }) => http?.paths.some(({ backend }) => backend.service?.port.number === RAY_PORTS.client))
    .flatMap(({ host }) => host ?? []);
}
