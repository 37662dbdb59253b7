import { Nodes } from "../../api/core.js";
import { hasEnded, Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { findCondition } from "../../kube/conditions.js";
import { ApiError, isNotFound } from "../../kube/errors.js";
import { objectPath } from "../../kube/kind.js";
import { controllerOf, isDeleting } from "../../kube/objects.js";

export const DRAIN_RETRY_MS = 200;

/** One pass of a drain: cordons the Node and evicts its pods. Says whether it is empty, and what was refused. */
export async function drain(client: KubeClient, name: string): Promise<{ done: boolean; refusal?: string }> {
  const node = await client.find(Nodes, { name });
  if (!node) return { done: true };
  if (!node.spec?.unschedulable) await client.patch(Nodes, node, { spec: { unschedulable: true } });
  // No kubelet will confirm that the pods of an unreachable Node have ended.
  const unreachable = findCondition(node.status?.conditions, "Ready")?.status === "Unknown";
  const remaining = (await client.list(Pods, { fieldSelector: `spec.nodeName=${name}` })).filter(
    (pod) => !hasEnded(pod) && controllerOf(pod)?.kind !== "DaemonSet" && !(unreachable && isDeleting(pod)),
  );
  let refusal: string | undefined;
  for (const { metadata } of remaining.filter((pod) => !isDeleting(pod))) {
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: metadata.name } };
    await client.request({ method: "POST", path: objectPath(Pods, metadata, "eviction"), body }).catch((error) => {
      if (error instanceof ApiError && (error.status === 429 || error.status === 403)) refusal = error.message;
      else if (!isNotFound(error)) throw error;
    });
  }
  return { done: remaining.length === 0, refusal };
}
