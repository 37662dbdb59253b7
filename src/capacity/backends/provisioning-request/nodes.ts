// Borrows an autoscaler's Nodes for a claim, and returns them to the autoscaler afterwards.
import { type Node, Nodes, type Taint } from "../../../api/core.js";
import { CLAIM_LABEL, UNASSIGNED_TAINT } from "../../../api/machine-claim.js";
import { OWNER_LABEL, POOL_LABEL } from "../../../api/machine-grant.js";
import { hasEnded, Pods } from "../../../api/pod.js";
import type { KubeClient } from "../../../kube/client.js";
import { controllerOf, isDeleting, type Stored, type StringMap } from "../../../kube/objects.js";
import { formatFieldSelector, withLabels } from "../../../kube/selector.js";
import { OPENING_ANNOTATION } from "../../views.js";
import type { Claim, FleetMachine, Goal } from "../backend.js";
import { claimLabels, surplusOf } from "../sets/machines.js";

const KEEP_ANNOTATION = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const GOING_TAINT = "ToBeDeletedByClusterAutoscaler";

/** Marks up to `count` empty Nodes that have the labels as the claim's. */
export async function borrowNodes(
  client: KubeClient,
  claim: Claim,
  labels: StringMap,
  count: number,
): Promise<FleetMachine[]> {
  const borrowed: FleetMachine[] = [];
  const nodes = await client.list(Nodes, { labelSelector: `${withLabels(labels)},!${CLAIM_LABEL}` });
  // The newest are those that came for this request.
  nodes.sort((a, b) => b.metadata.creationTimestamp.localeCompare(a.metadata.creationTimestamp));
  for (const node of nodes) {
    if (borrowed.length === count) break;
    if (!(await isFree(client, node))) continue;
    const { name, resourceVersion } = node.metadata;
    await client.patch(Nodes, node, {
      metadata: { resourceVersion, labels: claimLabels(claim), annotations: { [KEEP_ANNOTATION]: "true" } },
      spec: { taints: [...othersTaints(node), UNASSIGNED_TAINT] },
    });
    borrowed.push({ name, node: name });
  }
  return borrowed;
}

/**
 * Returns the Nodes that the goal no longer needs to the autoscaler. The result lists those that the claim still has.
 */
export async function keepOrReturnNodes(client: KubeClient, claim: Claim, goal: Goal): Promise<FleetMachine[]> {
  const nodes = await client.list(Nodes, { labelSelector: withLabels(claimLabels(claim)) });
  const surplus = surplusOf(nodes, goal);
  const machines: FleetMachine[] = [];
  for (const node of nodes) {
    const { name } = node.metadata;
    if (!surplus.includes(node)) machines.push({ name, node: name, deleting: isDeleting(node) });
    // The node controller would mark the Node again while the claim's status names it, so the status must change first.
    else if (claim.status?.machines.some((one) => one.node === name)) machines.push({ name, deleting: true });
    else await unmark(client, node, claim);
  }
  return machines;
}

async function unmark(client: KubeClient, node: Stored<Node>, claim: Claim): Promise<void> {
  const { resourceVersion, labels = {}, annotations = {} } = node.metadata;
  const names = Object.keys(claim.spec.nodeLabels ?? {}).filter((key) => labels[key] === key);
  await client.patch(Nodes, node, {
    metadata: {
      resourceVersion,
      labels: Object.fromEntries([CLAIM_LABEL, OWNER_LABEL, POOL_LABEL, ...names].map((key) => [key, null])),
      annotations: { [KEEP_ANNOTATION]: null, [OPENING_ANNOTATION]: null },
    },
    spec: {
      taints: othersTaints(node),
      // Also lifts the cordon that the node controller sets while DaemonSets place their pods.
      unschedulable: annotations[OPENING_ANNOTATION]?.includes("openedAt") ? null : undefined,
    },
  });
}

async function isFree(client: KubeClient, node: Stored<Node>): Promise<boolean> {
  const { metadata, spec } = node;
  if (isDeleting(node) || spec?.unschedulable || spec?.taints?.some(({ key }) => key === GOING_TAINT)) return false;
  // Someone else has protected this Node from scale-down. Returning it later would remove that protection.
  if (metadata.annotations?.[KEEP_ANNOTATION]) return false;
  const fieldSelector = formatFieldSelector([{ path: "spec.nodeName", is: metadata.name }]);
  const pods = await client.list(Pods, { fieldSelector });
  return pods.every(
    (pod) =>
      hasEnded(pod) ||
      pod.metadata.namespace === "kube-system" ||
      ["DaemonSet", "Node"].includes(controllerOf(pod)?.kind ?? ""),
  );
}

function othersTaints({ spec }: Node): Taint[] {
  return (spec?.taints ?? []).filter(({ key }) => key !== OWNER_LABEL);
}
