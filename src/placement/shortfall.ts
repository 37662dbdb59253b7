import type { Cause, RoomReason } from "../api/reasons.js";
import { INSUFFICIENT } from "../api/reasons.js";
import { formatAmount, timesWithin } from "./amounts.js";
import type { PodGroup } from "./demand.js";
import { formatTaint, type NodeRoom, type Obstacle, obstacleTo, untolerated } from "./node-fit.js";
import { alignedRequests } from "./zone-room.js";

/** Says why `missing` pods of a group found no place in what is left of `rooms`. */
export function explainShortfall(group: PodGroup, missing: number, rooms: readonly NodeRoom[], owner: string): Cause {
  const because = (reason: RoomReason, detail: string): Cause => ({
    reason,
    message: `${INSUFFICIENT} No place for ${missing} of ${counted(group.count, "pod")} of ${group.name}: ${detail}.`,
  });
  const open: NodeRoom[] = [];
  const closed = new Map<Obstacle, number>();
  let behindTaint: NodeRoom | undefined;
  for (const room of rooms) {
    const obstacle = obstacleTo(group, room.node, owner);
    if (obstacle) closed.set(obstacle, (closed.get(obstacle) ?? 0) + 1);
    else open.push(room);
    if (obstacle === "taint" && timesWithin(group.requests, room.free) > 0) behindTaint ??= room;
  }

  // If a node that the pods may use has enough room, only its NUMA zones can have kept them off.
  const roomy = open.find((room) => room.node.topology && timesWithin(group.requests, room.free) > 0);
  const aligned = roomy && alignedRequests(group, roomy);
  if (typeof aligned === "string") {
    return because("NoNumaZone", `node ${roomy?.node.metadata.name} has room, but not in one NUMA zone (${aligned})`);
  }

  const taint = behindTaint && untolerated(behindTaint.node.taints, group.tolerations);
  const lack = open.length > 0 ? scarcest(group, missing, open) : undefined;
  if (taint) {
    const detail = `a node with room has the taint ${formatTaint(taint)}, which the pods do not tolerate`;
    return because("UntoleratedTaint", lack ? `${lack.detail}; ${detail}` : detail);
  }
  if (lack) return because(lack.reason, lack.detail);
  const tally = [...closed].map(([obstacle, count]) => `${counted(count, "node")} ${describe(obstacle, group)}`);
  return because("NoMatchingNode", tally.sort().join(", ") || "the cluster has no nodes");
}

function scarcest(group: PodGroup, missing: number, open: readonly NodeRoom[]): { reason: RoomReason; detail: string } {
  const lacks = Object.entries(group.requests).map(([name, wanted]) => {
    let [total, most] = [0, 0];
    for (const { free } of open) {
      total += Math.max(0, free[name] ?? 0);
      most = Math.max(most, free[name] ?? 0);
    }
    return { name, wanted, total, most };
  });
  // Name a resource of which no node has enough. Devices come first, since they decide which machines are needed.
  const short = lacks.filter(({ wanted, most }) => most < wanted);
  const lack = short.find(({ name }) => name.includes("/")) ?? short[0];
  if (!lack) {
    const wants = lacks.flatMap(({ name, wanted }) => (name === "pods" ? [] : `${formatAmount(wanted)} ${name}`));
    return { reason: "ResourcesScattered", detail: `no node has ${wants.join(" and ")} free together` };
  }
  const { name, wanted, total, most } = lack;
  const free = `${formatAmount(total)} is free on ${counted(open.length, "matching node")}`;
  const largest = most < total ? `, at most ${formatAmount(most)} on one` : "";
  return {
    reason: total >= wanted * missing ? "ResourcesScattered" : "InsufficientResources",
    detail: `each wants ${formatAmount(wanted)} ${name}, and ${free}${largest}`,
  };
}

function describe(obstacle: Obstacle, { nodeSelector, terms = [] }: PodGroup): string {
  switch (obstacle) {
    case "owner":
      return "granted to another workload";
    case "unusable":
      return "not ready or cordoned";
    case "taint":
      return "with a taint that the pods do not tolerate";
    case "selector":
      return `outside the nodeSelector ${Object.entries(nodeSelector).map((pair) => pair.join("="))}`;
    case "affinity": {
      const keys = terms.flatMap((term) => [...(term.matchExpressions ?? []), ...(term.matchFields ?? [])]);
      return `outside the node affinity on ${[...new Set(keys.map(({ key }) => key))].join(", ")}`;
    }
  }
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
