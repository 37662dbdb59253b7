// What the SDK and the operator agree on. All of it is stored in clusters, so none of it may change.
import { createHash } from "node:crypto";
import { OWNER_LABEL } from "../api/machine-grant.js";
import { headVariable, podTemplatesOf, type RayCluster, type RayClusterSpec } from "../api/ray.js";
import { fitName } from "../kube/names.js";
import { parseDuration } from "../support/duration.js";
import { valueAt } from "../support/json.js";

/** Label, `"true"` on the RayClusters that the operator may act on. */
export const MANAGED_LABEL = "slipway.dev/managed";
/** Label on what the operator makes for a cluster: the cluster's name. */
export const CHILD_LABEL = "ray.openshift.ai/cluster-name";
/** Label, `"true"` on a RayCluster or wrapper that is deleted when its lease lapses. */
export const SCOPED_LABEL = "slipway.dev/scoped";
/** Labels on a dashboard's HTTPRoute. */
export const HTTP_ROUTE_LABELS = { name: "ray.io/cluster-name", namespace: "ray.io/cluster-namespace" } as const;

export const ANNOTATIONS = {
  /** Set at creation by whichever operator's webhook prepared the pods. With it, children's names carry a hash. */
  preparedBy: "ray.openshift.ai/version",
  /** `oauth` asks for the OAuth proxy, and `none` allows an open dashboard. */
  auth: "slipway.dev/dashboard-auth",
  /** `true` asks for mutual TLS and the client endpoint, and `false` keeps that endpoint inside. */
  clientAccess: "slipway.dev/client-access",
  ingressDomain: "slipway.dev/ingress-domain",
  /** A JSON list of `RayIngressOptions`. */
  ingresses: "slipway.dev/ingresses",
  /** A duration; `0` is never. */
  idleTimeout: "slipway.dev/idle-timeout",
  /** Written by the operator: when it first found the cluster idle. */
  idleSince: "slipway.dev/idle-since",
  /** Written by the operator, while it cannot tell whether the cluster is idle: since when. */
  idleUnknownSince: "slipway.dev/idle-unknown-since",
  /** Written by the operator: an `ExposureKind`, or `None: ` and the reason. */
  exposure: "slipway.dev/exposure",
  /** Written by the operator, where the image may ignore a token: `Pending`, or `Passed` or `Failed` and for which head. */
  tokenCheck: "slipway.dev/token-check",
  /** Written by the operator, if another namespace had the usual host: what is added to this cluster's. */
  hostSuffix: "slipway.dev/host-suffix",
  /** A `PauseReason` and a time. On a Kueue Workload, `true` if the operator deactivated it for that pause. */
  paused: "slipway.dev/paused",
  /** When it was last resumed. Only a change of this wakes a cluster that was paused for being idle. */
  resumed: "slipway.dev/resumed",
  /** Beside `SCOPED_LABEL`: a duration, and then text that changes with each renewal. */
  lease: "slipway.dev/lease",
  /** In the webhook's answer to a dry run: the value of the head's PriorityClass, which users may not read. */
  priority: "slipway.dev/priority",
} as const;

/** The value of `ANNOTATIONS.preparedBy` that our webhook sets. */
export const PREPARED_BY_SLIPWAY = "slipway";

export type ExposureKind = "Route" | "Ingress" | "HTTPRoute";

export function isExposureKind(text: string | undefined): boolean {
  return text === "Route" || text === "Ingress" || text === "HTTPRoute";
}

export const PLATFORM_ANNOTATION = "odh.ray.io/secure-trusted-network";

/**
 * Whether OpenShift AI 3 secures the cluster. It adds TLS, a proxy and a route, at the same paths and port as we would.
 */
export function isSecuredByPlatform({ metadata }: RayCluster): boolean {
  return /^(true|1|yes|on)$/i.test(metadata.annotations?.[PLATFORM_ANNOTATION] ?? "");
}

export const CERT_CONTAINER = "create-cert";
export const OAUTH_CONTAINER = "oauth-proxy";
export const OAUTH_PORT = 8443;

/** What the `restricted` Pod Security level and OpenShift's restricted SCC ask of a container. It names no uid. */
export const RESTRICTED = {
  allowPrivilegeEscalation: false,
  capabilities: { drop: ["ALL"] },
  runAsNonRoot: true,
  seccompProfile: { type: "RuntimeDefault" },
};

export const DEFAULT_IDLE_TIMEOUT_MS = 60 * 60_000;

export function leaseValue(leaseMs: number): string {
  return `${Math.ceil(leaseMs / 1000)}s ${new Date().toISOString()}`;
}

export function annotationOf({ metadata }: RayCluster, key: keyof typeof ANNOTATIONS): string | undefined {
  return metadata.annotations?.[ANNOTATIONS[key]];
}

export type ChildNames = Readonly<
  Record<
    | "dashboard"
    | "client"
    | "caSecret"
    | "tlsHosts"
    | "oauthService"
    | "oauthAccount"
    | "oauthCookie"
    | "oauthTls"
    | "headPolicy"
    | "workersPolicy",
    string
  >
>;

export function withHostSuffix(cluster: RayCluster, name: string): string {
  const suffix = annotationOf(cluster, "hostSuffix");
  return suffix && /^[a-z0-9]{1,16}$/.test(suffix) && !name.endsWith(`-${suffix}`) ? `${name}-${suffix}` : name;
}

/** The names that the CodeFlare operator gives, so that its objects are adopted and its SDK finds ours. */
export function childNames(cluster: RayCluster): ChildNames {
  const { name } = cluster.metadata;
  const hashed = annotationOf(cluster, "preparedBy") !== undefined;
  const child = (suffix: string): string => {
    const base = `${name}-${suffix}`;
    const hash = createHash("sha256").update(`codeflare-raycluster-controller${base}`).digest("hex").slice(0, 8);
    return hashed ? `${base}-${hash}` : base;
  };
  return {
    dashboard: withHostSuffix(cluster, `ray-dashboard-${name}`),
    client: withHostSuffix(cluster, `rayclient-${name}`),
    caSecret: hashed ? child("ca-secret") : `ca-secret-${name}`,
    tlsHosts: `${name}-tls-hosts`,
    oauthService: fitName(child("oauth")),
    oauthAccount: child("oauth-proxy"),
    oauthCookie: child("oauth-config"),
    oauthTls: child("proxy-tls-secret"),
    headPolicy: child("head"),
    workersPolicy: child("workers"),
  };
}

/** What really guards the dashboard, going by the spec and not by what was asked for. */
export function dashboardAuthOf({ spec }: RayCluster): "token" | "oauth" | "kubernetes" | "none" {
  if (spec.headGroupSpec.template.spec.containers.some(({ name }) => name === OAUTH_CONTAINER)) return "oauth";
  if (spec.authOptions?.mode !== "token") return hasOwnToken(spec) ? "token" : "none";
  return spec.authOptions.enableK8sTokenAuth ? "kubernetes" : "token";
}

/** Whether variables turn Ray's token auth on, as they must under a KubeRay that has no `authOptions`. */
export function hasOwnToken(spec: RayClusterSpec): boolean {
  const secret = headVariable(spec, "RAY_AUTH_TOKEN")?.valueFrom?.secretKeyRef;
  return headVariable(spec, "RAY_AUTH_MODE")?.value === "token" && secret !== undefined;
}

/** The head's `RAY_USE_TLS`: undefined if it is not set. */
export function usesTls({ spec }: RayCluster): boolean | undefined {
  const variable = headVariable(spec, "RAY_USE_TLS");
  return variable && /^(1|true)$/i.test(variable.value ?? "");
}

/** Milliseconds, or undefined for never. A value that does not parse is never, too. */
export function idleTimeoutOf(cluster: RayCluster): number | undefined {
  const asked = annotationOf(cluster, "idleTimeout");
  if (asked !== undefined) return Math.max(0, parseDuration(asked) ?? 0) || undefined;
  const onBoughtMachines = podTemplatesOf(cluster.spec).some(({ spec }) => spec.nodeSelector?.[OWNER_LABEL]);
  // With `manageAll`, a cluster from another SDK has no label, but our webhook has prepared it.
  const isOurs =
    cluster.metadata.labels?.[MANAGED_LABEL] === "true" || annotationOf(cluster, "preparedBy") === PREPARED_BY_SLIPWAY;
  return onBoughtMachines && isOurs ? DEFAULT_IDLE_TIMEOUT_MS : undefined;
}

/**
 * Whether the spec has its pod templates. Call it before reading a spec from a webhook or a wrapper, which no schema
 * has checked.
 */
export function hasTemplates(cluster: RayCluster): boolean {
  const groups: unknown = cluster.spec?.workerGroupSpecs ?? [];
  if (!cluster.spec?.headGroupSpec || !Array.isArray(groups) || !groups.every(Boolean)) return false;
  return podTemplatesOf(cluster.spec).every((template) => Array.isArray(valueAt(template, ["spec", "containers"])));
}
