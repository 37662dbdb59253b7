import { Deployments } from "../../../api/workloads.js";
import type { KubeObject, StringMap } from "../../../kube/objects.js";
import { ensure, type ObjectContext, view } from "../../../runtime/index.js";

const MARK = { "sandbox.slipway.dev/mesh-component": "true" };

export const Components = view(Deployments, { labels: { matchLabels: MARK } });

/** Runs a component as a Deployment of the object being reconciled, and says whether its pod is ready. */
export async function runComponent(
  { apply, cache }: Pick<ObjectContext<KubeObject>, "apply" | "cache">,
  ref: { name: string; namespace: string | undefined },
  podLabels: StringMap = {},
): Promise<boolean> {
  const labels = { app: ref.name, ...podLabels };
  const template = { metadata: { labels }, spec: { containers: [{ name: "main", image: "stand-in" }] } };
  const spec = { selector: { matchLabels: labels }, template };
  await apply([ensure(Components, { metadata: { ...ref, labels: MARK }, spec })]);
  return Boolean(cache.get(Components, ref)?.status?.readyReplicas);
}
