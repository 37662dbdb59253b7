// Finds the URLs at which a cluster is reached. Pure. Objects are matched by the Service that they lead to, never by a
// part of a name.
import type { HttpRoute } from "../../api/gateway.js";
import type { IngressExtension } from "../../api/ingress-extension.js";
import type { Ingress } from "../../api/networking.js";
import { headServiceName, RAY_PORTS, type RayCluster } from "../../api/ray.js";
import { admittedHosts, type Route } from "../../api/route.js";
import { type Condition, isConditionTrue } from "../../kube/conditions.js";
import { isDeleting, type KubeObject } from "../../kube/objects.js";
import { childNames, dashboardAuthOf } from "../conventions.js";
import type { Observed } from "./observe.js";

export type Port = "dashboard" | "client";

/** A Route, Ingress or HTTPRoute that exposes a port. It is usable, refused by the router, or still pending. */
export interface Endpoint {
  /** Such as `Route ray-dashboard-demo`. */
  readonly object: string;
  readonly url?: string | undefined;
  readonly refusal?: string | undefined;
}

export function serviceHost(cluster: RayCluster): string {
  return `${headServiceName(cluster)}.${cluster.metadata.namespace}.svc`;
}

/** A usable endpoint if there is one, HTTPRoutes before Routes before Ingresses. */
export function endpointOf(
  cluster: RayCluster,
  port: Port,
  observed: Observed,
  ingress: IngressExtension = {},
): Endpoint | undefined {
  const nearby = <T extends KubeObject>(objects: readonly T[] = []): T[] =>
    objects.filter((object) => object.metadata.namespace === cluster.metadata.namespace && !isDeleting(object));
  const urlOf = (secure: boolean, host: string, path = ""): string => {
    if (port === "client") return `ray://${host}:${ingress.port ?? 443}`;
    const custom = secure ? ingress.port : ingress.httpPort;
    return `${secure ? "https" : "http"}://${host}${custom ? `:${custom}` : ""}${path.replace(/\/$/, "")}`;
  };
  const found = [
    ...(port === "dashboard" ? (observed.httpRoutes ?? []) : []).flatMap((it) => fromHttpRoute(cluster, it, urlOf)),
    ...nearby(observed.routes).flatMap((route) => fromRoute(cluster, port, route, urlOf)),
    ...nearby(observed.ingresses).flatMap((it) => fromIngress(cluster, port, it, urlOf)),
  ];
  return found.find(({ url }) => url) ?? found[0];
}

type UrlOf = (secure: boolean, host: string, path?: string) => string;

function leadsTo(cluster: RayCluster, port: Port, service: string, target: string | number | undefined): boolean {
  if (port === "dashboard" && dashboardAuthOf(cluster) === "oauth") return service === childNames(cluster).oauthService;
  return service === headServiceName(cluster) && (target === port || target === RAY_PORTS[port]);
}

function fromRoute(cluster: RayCluster, port: Port, route: Route, urlOf: UrlOf): Endpoint[] {
  const { to, port: target, tls, path } = route.spec;
  if (!leadsTo(cluster, port, to.name, target?.targetPort)) return [];
  const [host] = admittedHosts(route);
  const refusal = refusalIn(route.status?.ingress, "Admitted");
  return [{ object: `Route ${route.metadata.name}`, ...(host ? { url: urlOf(!!tls, host, path) } : { refusal }) }];
}

function fromIngress(cluster: RayCluster, port: Port, { metadata, spec }: Ingress, urlOf: UrlOf): Endpoint[] {
  return (spec.rules ?? []).flatMap(({ host, http }) =>
    (http?.paths ?? []).flatMap(({ path, backend: { service } }) => {
      if (!host || !service || !leadsTo(cluster, port, service.name, service.port.number ?? service.port.name))
        return [];
      const secure = spec.tls?.some(({ hosts }) => hosts?.includes(host) ?? true) ?? false;
      return [{ object: `Ingress ${metadata.name}`, url: urlOf(secure, host, path) }];
    }),
  );
}

function fromHttpRoute(cluster: RayCluster, { metadata, spec, status }: HttpRoute, urlOf: UrlOf): Endpoint[] {
  const rules = spec.rules?.filter(({ backendRefs }) => backendRefs?.length) ?? [];
  // Anyone can write an HTTPRoute in their own namespace. One that also leads elsewhere could capture our token, so it
  // is ignored.
  const leadsOnlyHere = rules
    .flatMap(({ backendRefs = [] }) => backendRefs)
    .every(
      ({ name, namespace = metadata.namespace, port }) =>
        namespace === cluster.metadata.namespace && leadsTo(cluster, "dashboard", name, port),
    );
  if (rules.length === 0 || !leadsOnlyHere) return [];
  const object = `HTTPRoute ${metadata.name}`;
  const checks = ["Accepted", "ResolvedRefs"];
  const accepted = status?.parents?.some(({ conditions }) => checks.every((type) => isConditionTrue(conditions, type)));
  if (!accepted) return [{ object, refusal: refusalIn(status?.parents, ...checks) }];
  const host = spec.hostnames?.find((name) => !name.startsWith("*"));
  return host ? [{ object, url: urlOf(true, host, rules[0]?.matches?.[0]?.path?.value) }] : [];
}

/** Why a router or gateway said no, if one did. */
export function refusalIn(
  reports: ReadonlyArray<{ conditions?: Condition[] }> | undefined,
  ...types: string[]
): string | undefined {
  const refused = reports
    ?.flatMap(({ conditions = [] }) => conditions)
    .find(({ type, status }) => types.includes(type) && status === "False");
  return refused && [refused.reason ?? "Refused", refused.message].filter(Boolean).join(": ");
}
