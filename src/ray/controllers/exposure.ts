// Pure: the Routes, Ingresses or HTTPRoute that a cluster should have.
import type { HttpRoute } from "../../api/gateway.js";
import type { Ingress } from "../../api/networking.js";
import { headServiceName, RAY_PORTS, type RayCluster } from "../../api/ray.js";
import type { Route } from "../../api/route.js";
import { fitName, isDnsSubdomain } from "../../kube/names.js";
import type { ObjectMeta, StringMap } from "../../kube/objects.js";
import { InvalidInputError } from "../../support/errors.js";
import { tryParseJson } from "../../support/json.js";
import { parseInput } from "../../support/schema.js";
import type { RayIngressOptions } from "../client/types.js";
import {
  ANNOTATIONS,
  annotationOf,
  CHILD_LABEL,
  childNames,
  dashboardAuthOf,
  type ExposureKind,
  HTTP_ROUTE_LABELS,
  isSecuredByPlatform,
  OAUTH_CONTAINER,
  usesTls,
  withHostSuffix,
} from "../conventions.js";
import { ingressList } from "../ingress-options.js";
import type { RaySettings } from "./settings.js";
import type { TokenCheck } from "./token-check.js";

/** Which optional APIs the cluster serves. */
export interface Platform {
  readonly routes: boolean;
  readonly httpRoutes: boolean;
}

/** At most one of the lists has anything in it. */
export interface Exposure {
  readonly routes: Route[];
  readonly ingresses: Ingress[];
  readonly httpRoutes: HttpRoute[];
  /** How the dashboard is exposed, or why it is not. */
  readonly dashboard: ExposureKind | { readonly reason: string; readonly message: string };
}

const NOTHING = { routes: [], ingresses: [], httpRoutes: [] };
const NGINX = "nginx.ingress.kubernetes.io";
// These raise the router's limits. By default it cuts a silent log stream or a slow upload after 30 or 60 seconds, and
// nginx refuses a body above 1 MB.
const ROUTE_TIMEOUTS = {
  "haproxy.router.openshift.io/timeout": "1h",
  "haproxy.router.openshift.io/timeout-tunnel": "24h",
};
const NGINX_LIMITS = {
  [`${NGINX}/proxy-body-size`]: "100m",
  [`${NGINX}/proxy-read-timeout`]: "3600",
  [`${NGINX}/proxy-send-timeout`]: "3600",
};

/** Why a dashboard is not exposed, for each state of its token check. */
const CLOSED: Readonly<Record<TokenCheck, Exposure["dashboard"]>> = {
  Passed: {
    reason: "DashboardUnprotected",
    message: `it has no token auth; set spec.authOptions.mode to token (KubeRay 1.5.1 or later), or the annotation ${ANNOTATIONS.auth} to none`,
  },
  Awaited: { reason: "TokenCheckPending", message: "KubeRay has not made its token yet" },
  Pending: { reason: "TokenCheckPending", message: "it has not yet refused a request that has no token" },
  Failed: {
    reason: "DashboardOpen",
    message: "it answers without a token, so Ray is older than 2.52 or KubeRay older than 1.5.1",
  },
};

export function closedBecause(reason: string, message: string): Exposure {
  return { ...NOTHING, dashboard: { reason, message } };
}

export function childMetadata({ metadata }: RayCluster, name: string): ObjectMeta {
  return { name, namespace: metadata.namespace, labels: { [CHILD_LABEL]: metadata.name } };
}

export function planExposure(
  cluster: RayCluster,
  settings: RaySettings,
  platform: Platform,
  tokenCheck: TokenCheck = "Passed",
): Exposure {
  if (isSecuredByPlatform(cluster)) return closedBecause("SecuredByPlatform", "OpenShift AI protects and exposes it");
  const prepared = annotationOf(cluster, "preparedBy") !== undefined;
  const auth = dashboardAuthOf(cluster);
  // A cluster whose proxy or certificate step was not added by a webhook brings its own Route, so we add none.
  const mayOpen = auth === "none" ? annotationOf(cluster, "auth") === "none" : auth !== "oauth" || prepared;
  const dashboard = mayOpen && tokenCheck === "Passed";
  const client = prepared && usesTls(cluster) === true && annotationOf(cluster, "clientAccess") !== "false";
  try {
    const exposure = exposeWith({ cluster, settings, dashboard, client }, platform);
    return dashboard ? exposure : { ...exposure, dashboard: CLOSED[tokenCheck] };
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    return closedBecause("IngressNotAllowed", error.message);
  }
}

interface Wanted {
  readonly cluster: RayCluster;
  readonly settings: RaySettings;
  readonly dashboard: boolean;
  readonly client: boolean;
}

function exposeWith(wanted: Wanted, platform: Platform): Exposure {
  const { cluster, settings } = wanted;
  // The OAuth proxy's login redirects to a Route, so no other kind of exposure works with it.
  if (dashboardAuthOf(cluster) !== "oauth") {
    const { domain, custom } = tenantIngresses(cluster, settings);
    if (custom) return asIngresses(wanted, custom, domain);
    if (settings.gateway && platform.httpRoutes) {
      return {
        ...NOTHING,
        httpRoutes: wanted.dashboard ? [httpRouteFor(cluster, settings)] : [],
        dashboard: "HTTPRoute",
      };
    }
    if (!platform.routes && domain) return asIngresses(wanted, standardIngresses(cluster), domain);
  }
  if (platform.routes) return { ...NOTHING, routes: routesFor(wanted), dashboard: "Route" };
  const message = "the cluster has no Routes, and the operator has no ingressDomain or gateway";
  return { ...NOTHING, dashboard: { reason: "NoIngressDomain", message } };
}

/** OpenShift's host is `<route>-<namespace>.<domain>`, and its first label must fit in 63 characters. */
export function routeName(cluster: RayCluster, port: "dashboard" | "client"): string {
  const room = 63 - 1 - (cluster.metadata.namespace ?? "").length;
  return fitName(childNames(cluster)[port], Math.max(room, 4));
}

function routesFor({ cluster, dashboard, client }: Wanted): Route[] {
  const route = (
    port: "dashboard" | "client",
    service: string,
    targetPort: string,
    tls: Route["spec"]["tls"],
  ): Route => ({
    metadata: { ...childMetadata(cluster, routeName(cluster, port)), annotations: ROUTE_TIMEOUTS },
    spec: { to: { kind: "Service", name: service }, port: { targetPort }, tls },
  });
  const head = headServiceName(cluster);
  const insecureEdgeTerminationPolicy = "Redirect";
  const toDashboard =
    dashboardAuthOf(cluster) === "oauth"
      ? route("dashboard", childNames(cluster).oauthService, OAUTH_CONTAINER, {
          termination: "reencrypt",
          insecureEdgeTerminationPolicy,
        })
      : route("dashboard", head, "dashboard", { termination: "edge", insecureEdgeTerminationPolicy });
  return [
    ...(dashboard ? [toDashboard] : []),
    ...(client ? [route("client", head, "client", { termination: "passthrough" })] : []),
  ];
}

function standardIngresses(cluster: RayCluster): RayIngressOptions[] {
  return (["dashboard", "client"] as const).map((port) => ({
    ingressName: childNames(cluster)[port],
    port: RAY_PORTS[port],
  }));
}

function hostUnder(domain: string, name: string, cluster: RayCluster): string {
  return `${fitName(`${withHostSuffix(cluster, name).replaceAll(".", "-")}-${cluster.metadata.namespace}`)}.${domain}`;
}

function asIngresses(wanted: Wanted, list: readonly RayIngressOptions[], domain: string | undefined): Exposure {
  const { cluster, settings } = wanted;
  const allowed = list.filter(({ port }) => (port === RAY_PORTS.client ? wanted.client : wanted.dashboard));
  const ingresses = allowed.map(({ ingressName, port, path = "/", pathType, ...options }): Ingress => {
    const host = options.host ?? (domain && hostUnder(domain, ingressName, cluster));
    if (!host) throw new InvalidInputError(`Ingress ${ingressName} needs a host, because there is no ingress domain`);
    const isClient = port === RAY_PORTS.client;
    const tuning: StringMap = isClient ? { [`${NGINX}/ssl-passthrough`]: "true" } : NGINX_LIMITS;
    const backend = { service: { name: headServiceName(cluster), port: { number: port } } };
    return {
      metadata: { ...childMetadata(cluster, ingressName), annotations: { ...tuning, ...options.annotations } },
      spec: {
        ingressClassName: options.ingressClassName ?? settings.ingressClassName ?? (isClient ? "nginx" : undefined),
        tls: settings.ingressTls && !isClient ? [{ hosts: [host] }] : undefined,
        rules: [{ host, http: { paths: [{ path, pathType: pathType ?? "Prefix", backend }] } }],
      },
    };
  });
  const none = { reason: "NoDashboardIngress", message: `no Ingress was asked for on port ${RAY_PORTS.dashboard}` };
  return { ...NOTHING, ingresses, dashboard: list.some(({ port }) => port === RAY_PORTS.dashboard) ? "Ingress" : none };
}

function httpRouteFor(cluster: RayCluster, { gateway, ingressDomain = "" }: RaySettings): HttpRoute {
  const { hostname, ...parent } = gateway ?? { name: "" };
  const { name, namespace = "" } = cluster.metadata;
  const metadata = childMetadata(cluster, childNames(cluster).dashboard);
  const labels = { ...metadata.labels, [HTTP_ROUTE_LABELS.name]: name, [HTTP_ROUTE_LABELS.namespace]: namespace };
  const stripPrefix = {
    type: "URLRewrite",
    urlRewrite: { path: { type: "ReplacePrefixMatch", replacePrefixMatch: "/" } },
  };
  return {
    metadata: { ...metadata, labels },
    spec: {
      parentRefs: [parent],
      hostnames: [hostname ?? hostUnder(ingressDomain, metadata.name, cluster)],
      rules: [
        {
          matches: [{ path: { type: "PathPrefix", value: hostname ? `/ray/${namespace}/${name}` : "/" } }],
          filters: hostname ? [stripPrefix] : undefined,
          backendRefs: [{ name: headServiceName(cluster), port: RAY_PORTS.dashboard }],
        },
      ],
    },
  };
}

/**
 * The Ingresses that the cluster's owner asked for. The operator creates them with its own rights, so the settings must
 * allow them.
 */
export function tenantIngresses(
  cluster: RayCluster,
  { allowed, ingressDomain }: RaySettings,
): { domain: string | undefined; custom: RayIngressOptions[] | undefined } {
  const check = (what: string, value: string | undefined, list: keyof typeof allowed, isAllowed: boolean): void => {
    if (value === undefined || isAllowed) return;
    throw new InvalidInputError(`${what} "${value}" is not allowed by the operator's setting ray.allowed.${list}`);
  };
  const inDomains = (name = ""): boolean =>
    isDnsSubdomain(name) && allowed.domains.some((domain) => name === domain || name.endsWith(`.${domain}`));

  const domain = annotationOf(cluster, "ingressDomain");
  check("the ingress domain", domain, "domains", domain === ingressDomain || inDomains(domain));
  const text = annotationOf(cluster, "ingresses");
  const custom =
    text === undefined ? undefined : parseInput(ingressList, tryParseJson(text) ?? text, ANNOTATIONS.ingresses);
  for (const { host, ingressClassName: name, annotations = {} } of custom ?? []) {
    check("the host", host, "domains", inDomains(host));
    check("the ingress class", name, "ingressClasses", allowed.ingressClasses.includes(name ?? ""));
    for (const key of Object.keys(annotations)) {
      check("the annotation", key, "ingressAnnotations", allowed.ingressAnnotations.includes(key));
    }
  }
  return { domain: domain ?? ingressDomain, custom };
}
