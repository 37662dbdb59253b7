// A working copy of the cluster's free room, for one pass to change.
import { OWNER_LABEL } from "../../api/machine-grant.js";
import type { Cause } from "../../api/reasons.js";
import { type Amounts, addTo, ceiling, timesWithin } from "../../placement/amounts.js";
import { bySize, type Constraints } from "../../placement/demand.js";
import { placeGang, type Assignment as Taken, vacate } from "../../placement/gang.js";
import type { NodeRoom } from "../../placement/node-fit.js";
import { explainShortfall, type Survey, surveyOf } from "../../placement/shortfall.js";
import type { Assignment, Occupant, Room, RoomNode, Waiter } from "./types.js";

export type Fit = { readonly assignments: readonly Assignment[] } | { readonly shortfall: Cause };

/** Each may list every node, so a queue in which no two gangs have the same constraints must not get one for each. */
const MAX_SURVEYS = 100;

export class FreeRoom {
  readonly #room: Pick<Room, "nodes" | "occupantsOf">;
  #byName: Map<string, NodeRoom & RoomNode> | undefined;
  #list: Array<NodeRoom & RoomNode> | undefined;
  /** By the constraints of a gang that did not fit. They hold until room is taken. */
  readonly #surveys = new Map<string, Survey>();
  #largest: Amounts | undefined;
  #owners: ReadonlySet<string | undefined> | undefined;

  constructor(room: Pick<Room, "nodes" | "occupantsOf">) {
    this.#room = room;
  }

  /** Most passes place nothing, so the copy is made on first use. */
  get nodes(): ReadonlyArray<NodeRoom & RoomNode> {
    this.#list ??= this.#room.nodes.map(({ node, free, lowestPriority }) => {
      return { node, lowestPriority, free: { ...free } };
    });
    return this.#list;
  }

  get(name: string): (NodeRoom & RoomNode) | undefined {
    this.#byName ??= new Map(this.nodes.map((room) => [room.node.metadata.name, room]));
    return this.#byName.get(name);
  }

  /** Takes the assignments' room, or with `times` -1 gives it back. */
  take(assignments: readonly Assignment[], times = 1): void {
    if (assignments.length > 0) this.#surveys.clear();
    for (const { node, requests, count } of assignments) addTo(this.get(node)?.free ?? {}, requests, -count * times);
  }

  /** False if each of the gang's pods wants more of something than any node has, even when it is empty. */
  couldHoldAny({ groups }: Waiter): boolean {
    this.#largest ??= this.#room.nodes.reduce((most: Amounts, { node }) => ceiling(most, node.allocatable), {});
    return groups.some(({ requests }) => timesWithin(requests, this.#largest as Amounts) > 0);
  }

  /** Where the whole gang could go, preempting only if it must. Nothing is taken. */
  fit(waiter: Waiter): Fit {
    const plain = this.#fitAsItIs(waiter);
    if ("assignments" in plain || !this.nodes.some(({ lowestPriority }) => lowestPriority < waiter.preemptsBelow))
      return plain;
    return fitOn(
      waiter,
      this.nodes.map((room) => afterPreemption(room, waiter.preemptsBelow, this.#room)),
    );
  }

  /** In a full cluster most gangs lack the same resource. One survey shows that for all, where each would try every node. */
  #fitAsItIs(waiter: Waiter): Fit {
    const [largest] = waiter.groups.toSorted((a, b) => bySize(b, a));
    if (!largest?.count) return fitOn(waiter, this.nodes);
    const survey = this.#surveys.size > 0 ? this.#surveys.get(this.#surveyKey(largest, waiter)) : undefined;
    if (survey && timesWithin(largest.requests, survey.most) === 0)
      return { shortfall: explainShortfall(largest, largest.count, survey) };
    const fit = fitOn(waiter, this.nodes);
    if ("shortfall" in fit && !survey && this.#surveys.size < MAX_SURVEYS)
      this.#surveys.set(this.#surveyKey(largest, waiter), surveyOf(largest, this.nodes, waiter.uid));
    return fit;
  }

  #surveyKey({ nodeSelector, terms, tolerations }: Constraints, { uid }: Waiter): string {
    this.#owners ??= new Set(this.nodes.map(({ node }) => node.metadata.labels?.[OWNER_LABEL]));
    return JSON.stringify([nodeSelector, terms, tolerations, this.#owners.has(uid) && uid]);
  }
}

/** Where the whole gang could go on these nodes, which are tried in order. Nothing is taken. */
export function fitOn({ groups, uid }: Pick<Waiter, "groups" | "uid">, rooms: readonly NodeRoom[]): Fit {
  const fit = placeGang(groups, rooms, uid);
  if ("shortfall" in fit) return fit;
  vacate(fit.assignments);
  return { assignments: fit.assignments.map(assignmentOf) };
}

export function assignmentOf({ room, requests, count }: Taken): Assignment {
  return { node: room.node.metadata.name, requests, count };
}

/** A node as it would be without the occupants that `leaves` picks. */
export function without(
  { node, free }: Pick<RoomNode, "node" | "free">,
  occupants: readonly Occupant[],
  leaves: (occupant: Occupant) => boolean,
): NodeRoom {
  const room = { node, free: { ...free } };
  for (const occupant of occupants) if (leaves(occupant)) addTo(room.free, occupant.requests);
  return room;
}

/** Whether the scheduler would preempt this pod. Work that the queue has dispatched is never counted on for that. */
export function isPreempted({ kind, priority }: Occupant, below: number): boolean {
  return kind === "other" && priority < below;
}

/** The node without the pods that the scheduler would preempt. It is the same object if there are none. */
export function afterPreemption(room: RoomNode, below: number, { occupantsOf }: Pick<Room, "occupantsOf">): NodeRoom {
  if (room.lowestPriority >= below) return room;
  return without(room, occupantsOf(room.node.metadata.name), (occupant) => isPreempted(occupant, below));
}
