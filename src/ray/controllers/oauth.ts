// OpenShift's OAuth proxy in front of a dashboard. It admits whoever may get pods in the cluster's namespace.
import type { Service, ServiceAccount } from "../../api/core.js";
import { RAY_CLUSTER_LABEL, RAY_NODE_TYPE_LABEL, RAY_PORTS, type RayCluster } from "../../api/ray.js";
import type { RoleBinding } from "../../api/rbac.js";
import { childNames, dashboardAuthOf, OAUTH_CONTAINER, OAUTH_PORT, RESTRICTED } from "../conventions.js";
import { childMetadata, routeName } from "./exposure.js";
import { withNamed } from "./tls.js";

export const OAUTH_FINALIZER = "ray.openshift.ai/oauth-finalizer";
/** Lets the proxy ask the API server whose token it was shown, and what they may do. */
export const AUTH_DELEGATOR = "system:auth-delegator";
export const COOKIE_KEY = "cookie_secret";

const TLS_MOUNT = { name: "proxy-tls-secret", mountPath: "/etc/tls/private", readOnly: true };
const COOKIE_MOUNT = { name: "proxy-cookie-secret", mountPath: "/etc/oauth", readOnly: true };

/** Changes `cluster` in place, unless it has a proxy already. */
export function addOAuthProxy(cluster: RayCluster, image: string): void {
  if (dashboardAuthOf(cluster) === "oauth") return;
  const names = childNames(cluster);
  const head = cluster.spec.headGroupSpec.template.spec;
  const review = { resource: "pods", namespace: cluster.metadata.namespace, verb: "get" };
  const flags = {
    "https-address": `:${OAUTH_PORT}`,
    provider: "openshift",
    "openshift-service-account": names.oauthAccount,
    upstream: `http://localhost:${RAY_PORTS.dashboard}`,
    "tls-cert": `${TLS_MOUNT.mountPath}/tls.crt`,
    "tls-key": `${TLS_MOUNT.mountPath}/tls.key`,
    "cookie-secret-file": `${COOKIE_MOUNT.mountPath}/${COOKIE_KEY}`,
    // The first is checked for a browser's login, the second for a bearer token.
    "openshift-sar": JSON.stringify(review),
    "openshift-delegate-urls": JSON.stringify({ "/": review }),
  };
  head.serviceAccountName = names.oauthAccount;
  head.containers.push({
    name: OAUTH_CONTAINER,
    image,
    args: Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
    ports: [{ name: OAUTH_CONTAINER, containerPort: OAUTH_PORT }],
    volumeMounts: [TLS_MOUNT, COOKIE_MOUNT],
    securityContext: RESTRICTED,
    resources: { requests: { cpu: "10m", memory: "64Mi" }, limits: { cpu: "500m", memory: "256Mi" } },
  });
  head.volumes = withNamed(head.volumes, [
    { name: TLS_MOUNT.name, secret: { secretName: names.oauthTls } },
    { name: COOKIE_MOUNT.name, secret: { secretName: names.oauthCookie } },
  ]);
}

/** Changes `cluster` in place, undoing `addOAuthProxy`. */
export function removeOAuthProxy(cluster: RayCluster): void {
  if (dashboardAuthOf(cluster) !== "oauth") return;
  const head = cluster.spec.headGroupSpec.template.spec;
  const { oauthAccount: account, oauthTls, oauthCookie } = childNames(cluster);
  head.containers = head.containers.filter(({ name }) => name !== OAUTH_CONTAINER);
  head.volumes = head.volumes?.filter(({ secret }) => ![oauthTls, oauthCookie].includes(secret?.secretName ?? ""));
  if (head.serviceAccountName === account) head.serviceAccountName = undefined;
}

export function oauthService(cluster: RayCluster): Service {
  const { oauthService: name, oauthTls } = childNames(cluster);
  const annotations = { "service.beta.openshift.io/serving-cert-secret-name": oauthTls };
  return {
    metadata: { ...childMetadata(cluster, name), annotations },
    spec: {
      selector: { [RAY_CLUSTER_LABEL]: cluster.metadata.name, [RAY_NODE_TYPE_LABEL]: "head" },
      ports: [{ name: OAUTH_CONTAINER, port: 443, targetPort: OAUTH_CONTAINER, protocol: "TCP" }],
    },
  };
}

export function oauthAccount(cluster: RayCluster): ServiceAccount {
  const reference = { kind: "Route", name: routeName(cluster, "dashboard") };
  const redirect = JSON.stringify({ kind: "OAuthRedirectReference", apiVersion: "v1", reference });
  const annotations = { "serviceaccounts.openshift.io/oauth-redirectreference.first": redirect };
  return { metadata: { ...childMetadata(cluster, childNames(cluster).oauthAccount), annotations } };
}

/** The binding's name comes from the cluster's uid, because names and namespaces joined by hyphens can collide. */
export function oauthBinding(cluster: RayCluster): RoleBinding {
  const { uid, namespace } = cluster.metadata;
  return {
    metadata: { ...childMetadata(cluster, `slipway-ray-oauth-${uid}`), namespace: undefined },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: AUTH_DELEGATOR },
    subjects: [{ kind: "ServiceAccount", name: childNames(cluster).oauthAccount, namespace }],
  };
}

/**
 * Whether the binding is for this cluster's proxy. That holds for ours, and for one that the CodeFlare operator made.
 */
export function isBindingOf(cluster: RayCluster, { roleRef, subjects = [] }: RoleBinding): boolean {
  const [account] = oauthBinding(cluster).subjects ?? [];
  const [only, ...others] = subjects;
  const same = only?.name === account?.name && only?.namespace === account?.namespace;
  return roleRef.name === AUTH_DELEGATOR && same && others.length === 0;
}
