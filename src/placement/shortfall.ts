import type { Cause, RoomReason } from "../api/reasons.js";
import { INSUFFICIENT } from "../api/reasons.js";
import { type Amounts, formatAmount, timesWithin } from "./amounts.js";
import type { Constraints, PodGroup } from "./demand.js";
import { formatTaint, type NodeRoom, type Obstacle, obstacleTo, untolerated } from "./node-fit.js";
import { alignedRequests } from "./zone-room.js";

/** What the nodes have left for pods with certain constraints, whatever those request. */
export interface Survey {
  /** How many nodes the pods may use, and what is free on them: in all, and at most on one. */
  readonly open: number;
  readonly total: Amounts;
  readonly most: Amounts;
  /** Those of them that have NUMA zones. */
  readonly zoned: readonly NodeRoom[];
  /** How many nodes each obstacle rules out. */
  readonly closed: ReadonlyMap<Obstacle, number>;
  readonly tainted: readonly NodeRoom[];
}

export function surveyOf(constraints: Constraints, rooms: readonly NodeRoom[], owner: string): Survey {
  const [total, most]: [Record<string, number>, Record<string, number>] = [{}, {}];
  const [zoned, tainted]: [NodeRoom[], NodeRoom[]] = [[], []];
  const closed = new Map<Obstacle, number>();
  let open = 0;
  for (const room of rooms) {
    const obstacle = obstacleTo(constraints, room.node, owner);
    if (obstacle === "taint") tainted.push(room);
    if (obstacle) {
      closed.set(obstacle, (closed.get(obstacle) ?? 0) + 1);
      continue;
    }
    open++;
    if (room.node.topology) zoned.push(room);
    for (const name in room.free) {
      const free = Math.max(0, room.free[name] ?? 0);
      total[name] = (total[name] ?? 0) + free;
      most[name] = Math.max(most[name] ?? 0, free);
    }
  }
  return { open, total, most, zoned, closed, tainted };
}

/** Says why `missing` pods of a group found no place in the room that was surveyed for them. */
export function explainShortfall(group: PodGroup, missing: number, survey: Survey): Cause {
  const because = (reason: RoomReason, detail: string): Cause => ({
    reason,
    message: `${INSUFFICIENT} No place for ${missing} of ${counted(group.count, "pod")} of ${group.name}: ${detail}.`,
  });
  const hasRoom = ({ free }: NodeRoom): boolean => timesWithin(group.requests, free) > 0;

  // If a node that the pods may use has enough room, only its NUMA zones can have kept them off.
  const roomy = survey.zoned.find(hasRoom);
  const aligned = roomy && alignedRequests(group, roomy);
  if (typeof aligned === "string") {
    return because("NoNumaZone", `node ${roomy?.node.metadata.name} has room, but not in one NUMA zone (${aligned})`);
  }

  const behindTaint = survey.tainted.find(hasRoom);
  const taint = behindTaint && untolerated(behindTaint.node.taints, group.tolerations);
  const lack = survey.open > 0 ? scarcest(group, missing, survey) : undefined;
  if (taint) {
    const detail = `a node with room has the taint ${formatTaint(taint)}, which the pods do not tolerate`;
    return because("UntoleratedTaint", lack ? `${lack.detail}; ${detail}` : detail);
  }
  if (lack) return because(lack.reason, lack.detail);
  const tally = [...survey.closed].map(([obstacle, count]) => `${counted(count, "node")} ${describe(obstacle, group)}`);
  return because("NoMatchingNode", tally.sort().join(", ") || "the cluster has no nodes");
}

function scarcest(group: PodGroup, missing: number, survey: Survey): { reason: RoomReason; detail: string } {
  const lacks = Object.entries(group.requests).map(([name, wanted]) => {
    return { name, wanted, total: survey.total[name] ?? 0, most: survey.most[name] ?? 0 };
  });
  // Name a resource of which no node has enough. Devices come first, since they decide which machines are needed.
  const short = lacks.filter(({ wanted, most }) => most < wanted);
  const lack = short.find(({ name }) => name.includes("/")) ?? short[0];
  if (!lack) {
    const wants = lacks.flatMap(({ name, wanted }) => (name === "pods" ? [] : `${formatAmount(wanted)} ${name}`));
    return { reason: "ResourcesScattered", detail: `no node has ${wants.join(" and ")} free together` };
  }
  const { name, wanted, total, most } = lack;
  const free = `${formatAmount(total)} is free on ${counted(survey.open, "matching node")}`;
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
