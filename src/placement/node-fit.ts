// Whether one node takes the pods of one group.
import type { Node, Taint } from "../api/core.js";
import { OWNER_LABEL } from "../api/machine-grant.js";
import type { NodeSelectorTerm, Toleration } from "../api/pod.js";
import { isConditionTrue } from "../kube/conditions.js";
import type { StringMap } from "../kube/objects.js";
import { meetsRequirement } from "../kube/selector.js";
import { type Amounts, amountsOf, timesWithin } from "./amounts.js";
import type { Constraints, PodGroup } from "./demand.js";
import type { Topology } from "./topology.js";

/** All that placement needs of a Node. A heartbeat changes none of it. */
export interface NodeFacts {
  readonly metadata: { readonly name: string; readonly labels?: StringMap };
  /** Ready and not cordoned. */
  readonly usable: boolean;
  /** Only those that keep pods off. */
  readonly taints: readonly Taint[];
  readonly allocatable: Amounts;
  /** Set only if the kubelet refuses a pod that no single NUMA zone holds. */
  readonly topology?: Topology | undefined;
}

export interface NodeRoom {
  readonly node: NodeFacts;
  /** Allocatable, less what is in use or promised. */
  readonly free: Record<string, number>;
}

export type Obstacle = "owner" | "unusable" | "selector" | "affinity" | "taint";

export function nodeFacts({ metadata, spec, status }: Node): NodeFacts {
  return {
    metadata: { name: metadata.name, labels: metadata.labels },
    usable: !spec?.unschedulable && isConditionTrue(status?.conditions, "Ready"),
    taints: (spec?.taints ?? []).filter(keepsPodsOff),
    allocatable: amountsOf(status?.allocatable),
  };
}

/**
 * How many pods of the group fit on the node now, before NUMA zones are considered. `owner` is the uid of the group's
 * workload.
 */
export function podsThatFit(group: PodGroup, { node, free }: NodeRoom, owner: string): number {
  const count = timesWithin(group.requests, free);
  return count > 0 && obstacleTo(group, node, owner) === undefined ? count : 0;
}

/** What keeps the pods off the node even when it is empty. */
export function obstacleTo(constraints: Constraints, node: NodeFacts, owner: string): Obstacle | undefined {
  const { nodeSelector, terms, tolerations } = constraints;
  const { labels = {} } = node.metadata;
  if ((labels[OWNER_LABEL] ?? owner) !== owner) return "owner";
  if (!node.usable) return "unusable";
  for (const key in nodeSelector) if (labels[key] !== nodeSelector[key]) return "selector";
  if (terms && !terms.some((term) => meetsTerm(term, node))) return "affinity";
  return untolerated(node.taints, tolerations) ? "taint" : undefined;
}

/** The first taint that keeps such a pod off. */
export function untolerated(taints: readonly Taint[], tolerations: readonly Toleration[]): Taint | undefined {
  return taints.find((taint) => keepsPodsOff(taint) && !tolerations.some((toleration) => tolerates(toleration, taint)));
}

/** Whether a Node with these labels meets the selector and the affinity. */
export function selects(constraints: Constraints, metadata: NodeFacts["metadata"]): boolean {
  const owner = metadata.labels?.[OWNER_LABEL] ?? "";
  return !obstacleTo(constraints, { metadata, usable: true, taints: [], allocatable: {} }, owner);
}

export function formatTaint({ key, value, effect }: Taint): string {
  return `${key}${value ? `=${value}` : ""}:${effect}`;
}

function keepsPodsOff({ effect }: Taint): boolean {
  return effect !== "PreferNoSchedule";
}

function tolerates({ key, operator, value, effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === "Exists" || (Boolean(key) && (value ?? "") === (taint.value ?? ""));
}

function meetsTerm({ matchExpressions, matchFields }: NodeSelectorTerm, { metadata }: NodeFacts): boolean {
  if (!matchExpressions?.length && !matchFields?.length) return false;
  return (
    (matchExpressions ?? []).every((requirement) => meetsRequirement(requirement, metadata.labels)) &&
    (matchFields ?? []).every((requirement) => meetsRequirement(requirement, { "metadata.name": metadata.name }))
  );
}
