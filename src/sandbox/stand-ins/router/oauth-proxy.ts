// Stands in for OpenShift's OAuth proxy beside a pod's own container, as far as a bearer token goes. It has no login page.
import { ServiceAccounts } from "../../../api/core.js";
import type { Pod } from "../../../api/pod.js";
import { type ResourceAttributes, serviceAccountUser, userMay, userOf } from "../../../api/rbac.js";
import type { KubeClient } from "../../../kube/client.js";

/** The pod's port that the proxy would pass this request on to, or the status with which it would refuse. */
export async function askOAuthProxy(
  admin: KubeClient,
  { metadata, spec }: Pod,
  port: number,
  authorization: string | undefined,
): Promise<{ upstream: number } | { status: number }> {
  const args = spec.containers.find(({ ports }) => ports?.some(({ containerPort }) => containerPort === port))?.args;
  const flag = (name: string): string | undefined =>
    args?.find((arg) => arg.startsWith(`--${name}=`))?.replace(/^.*?=/, "");
  const upstream = flag("upstream");
  const account = { name: spec.serviceAccountName ?? "default", namespace: metadata.namespace };
  // The real one asks the API server as the pod's own account, and does not start if it may not.
  const asks = { verb: "create", group: "authentication.k8s.io", resource: "tokenreviews" };
  const runs =
    (await admin.find(ServiceAccounts, account)) && (await userMay(admin, serviceAccountUser(account), asks));
  if (!upstream || flag("https-address") !== `:${port}` || !runs) return { status: 503 };

  const rules: Record<string, ResourceAttributes> = JSON.parse(flag("openshift-delegate-urls") ?? "{}");
  const token = /^Bearer (.+)/.exec(authorization ?? "")?.[1];
  const user = token ? await userOf(admin, token) : undefined;
  const isAllowed = user && rules["/"] && (await userMay(admin, user, rules["/"]));
  return isAllowed ? { upstream: Number(new URL(upstream).port) } : { status: 403 };
}
