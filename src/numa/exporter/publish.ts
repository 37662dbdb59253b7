import { Nodes } from "../../api/core.js";
import { Pods } from "../../api/pod.js";
import { NodeResourceTopologies, type NodeResourceTopology } from "../../api/topology.js";
import type { KubeClient } from "../../kube/client.js";
import { type ConditionUpdate, mergeConditions } from "../../kube/conditions.js";
import type { ObjectRef } from "../../kube/objects.js";
import { sameJson } from "../../support/json.js";
import { FINGERPRINT_ANNOTATION } from "./scan.js";

/** Stores a scan unless it is the same as `stored`. Returns whether it wrote. */
export async function publish(
  client: KubeClient,
  scanned: NodeResourceTopology,
  stored: NodeResourceTopology | undefined,
  trigger: "periodic" | "reactive",
): Promise<boolean> {
  const content = (topology: NodeResourceTopology | undefined): unknown => [topology?.zones, topology?.attributes];
  if (stored?.metadata.ownerReferences && sameJson(content(stored), content(scanned))) return false;

  // With the Node as its owner, a topology goes when its machine does.
  const { name, uid } = (await client.get(Nodes, scanned)).metadata;
  const { [FINGERPRINT_ANNOTATION]: _outdated, ...others } = stored?.metadata.annotations ?? {};
  const metadata = {
    ...stored?.metadata,
    name,
    ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }],
    annotations: { ...others, ...scanned.metadata.annotations, "k8stopoawareschedwg/rte-update": trigger },
  };
  await client[stored ? "replace" : "create"](NodeResourceTopologies, { ...scanned, metadata });
  return true;
}

export async function setReadiness(
  client: KubeClient,
  ref: ObjectRef,
  updates: readonly ConditionUpdate[],
): Promise<void> {
  const pod = await client.get(Pods, ref);
  const conditions = mergeConditions(pod.status?.conditions, updates);
  await client.replace(Pods, { ...pod, status: { ...pod.status, conditions } }, { subresource: "status" });
}
