// Keeps room for the gang at the head of the queue as that room comes free, so that smaller work cannot starve it.
import { type Amounts, addTo, timesWithin } from "../../placement/amounts.js";
import { type NodeRoom, obstacleTo } from "../../placement/node-fit.js";
import { groupBy, sum } from "../../support/collections.js";
import { fitOn, isPreempted, without } from "./free-room.js";
import type { Assignment, Occupant, Reservation, Room, RoomNode, Waiter } from "./types.js";

type Occupancy = Pick<Room, "occupantsOf">;

/** A reservation with its gang, as checked in this pass. */
export interface ActiveReservation extends Reservation {
  readonly waiter: Waiter;
  /** When the time limits of all the work in its way will have run out. Undefined if some of that work has no limit. */
  readonly startsBy: number | undefined;
}

/** Whether any of the gang's pods could run on the node if it were empty. */
export function couldUse({ groups, uid }: Waiter, { node }: RoomNode): boolean {
  return groups.some(
    (group) => group.count > 0 && timesWithin(group.requests, node.allocatable) > 0 && !obstacleTo(group, node, uid),
  );
}

/** Chooses the room to reserve: that which will come free first. Undefined if these nodes could never hold the gang. */
export function chooseRoomToReserve(
  waiter: Waiter,
  nodes: readonly RoomNode[],
  { occupantsOf }: Occupancy,
): Assignment[] | undefined {
  const candidates = nodes
    .filter((room) => couldUse(waiter, room))
    .map((room) => {
      const occupants = occupantsOf(room.node.metadata.name);
      const queued = occupants.filter(({ kind }) => kind === "queued");
      const emptyAt = queued.reduce((last, { endsAt = Number.MAX_SAFE_INTEGER }) => Math.max(last, endsAt), 0);
      return { room, occupants, emptyAt, queued: queued.length };
    })
    .sort((a, b) => a.emptyAt - b.emptyAt || a.queued - b.queued);
  // Pods that did not come through the queue are often services, which stay. They are counted on only as a last resort.
  const whoMayLeave: Array<(occupant: Occupant) => boolean> = [
    (occupant) => occupant.kind === "queued" || isPreempted(occupant, waiter.preemptsBelow),
    ({ kind }) => kind !== "daemon",
  ];
  for (const leaves of whoMayLeave) {
    const rooms = candidates.map(({ room, occupants }) => withoutZones(without(room, occupants, leaves)));
    const fit = fitOn(waiter, rooms);
    if ("assignments" in fit) return [...fit.assignments];
  }
  return undefined;
}

/** Nobody can say which NUMA zones will come free, so a reservation ignores a node's zones. */
function withoutZones({ node, free }: NodeRoom): NodeRoom {
  return { node: { ...node, topology: undefined }, free };
}

/** Brings a reservation up to date. Undefined if one of its nodes has gone or no longer takes the gang. */
export function refreshReservation(
  reservation: Reservation,
  waiter: Waiter,
  nodeOf: (name: string) => RoomNode | undefined,
  { occupantsOf }: Occupancy,
  now: number,
): ActiveReservation | undefined {
  let [lacking, startsBy] = [0, now];
  for (const [name, assignments] of groupBy(reservation.assignments, ({ node }) => node)) {
    const room = nodeOf(name);
    if (!room || !couldUse(waiter, room)) return undefined;
    const wanted: Record<string, number> = {};
    for (const { requests, count } of assignments) addTo(wanted, requests, count);
    const occupants = occupantsOf(name);
    const { free } = without(room, occupants, (occupant) => isPreempted(occupant, waiter.preemptsBelow));
    lacking += shareLacking(wanted, free);
    startsBy = Math.max(startsBy, freeAt(wanted, free, occupants));
  }
  // Room that comes free and is taken again at once is no progress, so only less missing room than ever before counts.
  const progress = lacking < reservation.lacking && { lacking, progressAt: now };
  return { ...reservation, ...progress, waiter, startsBy: Number.isFinite(startsBy) ? startsBy : undefined };
}

function shareLacking(wanted: Amounts, free: Amounts): number {
  return sum(Object.entries(wanted).map(([name, amount]) => amount && Math.max(0, 1 - (free[name] ?? 0) / amount)));
}

/** When the occupants' stated limits will have freed `wanted`. Infinite if they never do. */
function freeAt(wanted: Amounts, freeNow: Amounts, occupants: readonly Occupant[]): number {
  if (timesWithin(wanted, freeNow) > 0) return 0;
  const free = { ...freeNow };
  const ending = occupants.flatMap(({ endsAt, requests }) => (endsAt === undefined ? [] : { endsAt, requests }));
  for (const { endsAt, requests } of ending.sort((a, b) => a.endsAt - b.endsAt)) {
    addTo(free, requests);
    if (timesWithin(wanted, free) > 0) return endsAt;
  }
  return Number.POSITIVE_INFINITY;
}

/**
 * When a reservation lapses unless more of its room comes free. The timeout doubles with each lapse, so that a gang
 * outlasts any work that ends. If time limits promise the gang a start, it lasts at least until then.
 */
export function lapsesAt(
  { progressAt, startsBy }: ActiveReservation,
  lapses: number,
  timeout: number,
  now: number,
): number {
  const assumed = startsBy !== undefined && startsBy > now ? startsBy : 0;
  return Math.max(progressAt + timeout * 2 ** lapses, assumed);
}
