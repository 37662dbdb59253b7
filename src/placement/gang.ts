// Places a gang pod by pod. Comparing totals would be wrong, since they include tainted nodes and GPUs that are
// scattered over many nodes.
import type { Cause } from "../api/reasons.js";
import { type Amounts, addTo } from "./amounts.js";
import { bySize, type PodGroup } from "./demand.js";
import { type NodeRoom, podsThatFit } from "./node-fit.js";
import { explainShortfall, surveyOf } from "./shortfall.js";
import { alignedRequests } from "./zone-room.js";

/** Room taken on one node. */
export interface Assignment {
  readonly room: NodeRoom;
  readonly requests: Amounts;
  readonly count: number;
}

export type GangFit = { readonly assignments: readonly Assignment[] } | { readonly shortfall: Cause };

/** Takes room from `rooms` for every pod, or for none and says why. */
export function placeGang(groups: readonly PodGroup[], rooms: readonly NodeRoom[], owner: string): GangFit {
  const largestFirst = [...groups].sort((a, b) => bySize(b, a));
  const first = placeInOrder(largestFirst, rooms, owner);
  if (!first.stuck) return { assignments: first.assignments };
  const shortfall = explainShortfall(first.stuck.group, first.stuck.missing, surveyOf(first.stuck.group, rooms, owner));
  vacate(first.assignments);

  // A larger group may have taken the only nodes that the stuck group can use, so we try again with that one first.
  const { group } = first.stuck;
  if (group === largestFirst[0]) return { shortfall };
  const second = placeInOrder([group, ...largestFirst.filter((other) => other !== group)], rooms, owner);
  if (!second.stuck) return { assignments: second.assignments };
  vacate(second.assignments);
  return { shortfall };
}

/** Takes room for as many pods as fit, for a gang that has been dispatched already. */
export function placeWhatFits(groups: readonly PodGroup[], rooms: readonly NodeRoom[], owner: string): Assignment[] {
  return [...groups].sort((a, b) => bySize(b, a)).flatMap((group) => placeInOrder([group], rooms, owner).assignments);
}

/** Gives the room back. */
export function vacate(assignments: readonly Assignment[]): void {
  for (const { room, requests, count } of assignments) addTo(room.free, requests, count);
}

function placeInOrder(
  groups: readonly PodGroup[],
  rooms: readonly NodeRoom[],
  owner: string,
): { assignments: Assignment[]; stuck?: { group: PodGroup; missing: number } } {
  const assignments: Assignment[] = [];
  for (const group of groups) {
    let missing = group.count;
    for (const room of rooms) {
      if (missing === 0) break;
      let wanted = Math.min(missing, podsThatFit(group, room, owner));
      while (wanted > 0) {
        const requests = alignedRequests(group, room);
        if (typeof requests === "string") break;
        // On a node with NUMA zones, pods are placed one at a time, because each changes which zone the next one gets.
        const count = room.node.topology ? 1 : wanted;
        addTo(room.free, requests, -count);
        assignments.push({ room, requests, count });
        missing -= count;
        wanted -= count;
      }
    }
    if (missing > 0) return { assignments, stuck: { group, missing } };
  }
  return { assignments };
}
