// Decides which gangs start now. It is pure: the same queue and room at the same time give the same schedule.
import type { Cause } from "../../api/reasons.js";
import { INSUFFICIENT } from "../../api/reasons.js";
import type { PodGroup } from "../../placement/demand.js";
import { podsThatFit } from "../../placement/node-fit.js";
import { outranks, takeTurns } from "../../placement/order.js";
import { quotaShortfall } from "../../placement/quota.js";
import { getOrCreate } from "../../support/collections.js";
import { runSteps } from "../../support/steps.js";
import { afterPreemption, FreeRoom } from "./free-room.js";
import { type ActiveReservation, chooseRoomToReserve, couldUse, lapsesAt, refreshReservation } from "./reservations.js";
import type { Assignment, Memo, Occupant, Room, RoomNode, Schedule, Turn, Waiter } from "./types.js";

/** How long a gang at the head waits before room is kept for it. */
const RESERVE_AFTER_MS = 30_000;
/** Looking for room to reserve reads every node, so it is not done for every pod that comes or goes. */
const SEARCH_EVERY_MS = 5000;

const BEHIND_RESERVATION: Cause = {
  reason: "BehindReservation",
  message: `${INSUFFICIENT} The room that is free is kept for a gang that is ahead of it.`,
};

export function schedule(waiting: readonly Waiter[], room: Room, now: number): Schedule {
  return runSteps(scheduleInSteps(waiting, room, now));
}

/** Like `schedule`, but yields after each gang, so that the operator can renew its Lease and answer webhooks. */
export function scheduleInSteps(waiting: readonly Waiter[], room: Room, now: number): Generator<void, Schedule> {
  return new Pass(waiting, room, now).run();
}

class Pass {
  readonly #waiting: readonly Waiter[];
  readonly #room: Room;
  readonly #now: number;
  readonly #free: FreeRoom;
  readonly #turns = new Map<Waiter, Turn>();
  readonly #held = new Map<Waiter, ActiveReservation>();
  readonly #lapses: Map<string, { count: number; at: number }>;
  readonly #tooLarge: Set<string>;
  /** Room only shrinks during a pass, so a shape that did not fit need not be tried again. */
  readonly #shapesThatFailed = new Map<string, Waiter>();
  /** What this pass has dispatched, by namespace and by node. */
  readonly #dispatched = new Map<string, PodGroup[]>();
  readonly #arrivals = new Map<string, Occupant[]>();
  /** The nodes that no gang further ahead waits for. Undefined if this pass makes no new reservation. */
  #unclaimed: readonly RoomNode[] | undefined;
  readonly #claimedShapes = new Set<string>();
  #dueAt = Number.POSITIVE_INFINITY;

  constructor(waiting: readonly Waiter[], room: Room, now: number) {
    this.#waiting = waiting;
    this.#now = now;
    this.#room = {
      ...room,
      occupantsOf: (name) => [...room.occupantsOf(name), ...(this.#arrivals.get(name) ?? [])],
    };
    this.#free = new FreeRoom(this.#room);
    const uids = new Set(room.memo.lapses.size > 0 ? waiting.map(({ uid }) => uid) : []);
    this.#lapses = new Map([...room.memo.lapses].filter(([uid]) => uids.has(uid)));
    this.#tooLarge = new Set(waiting.map(({ shape }) => shape).filter((shape) => room.memo.tooLarge.has(shape)));
  }

  *run(): Generator<void, Schedule> {
    const { memo, standingOf } = this.#room;
    this.#refreshReservations();
    // A gang whose room has come free goes first, whoever's turn it is, or that room would be lost again.
    const started = new Map<string, number>();
    for (const waiter of [...this.#held.keys()]) {
      const { namespace } = waiter.rank;
      const turn = this.#turnOf(waiter);
      if (!("assignments" in turn)) continue;
      this.#turns.set(waiter, turn);
      started.set(namespace, (started.get(namespace) ?? 0) + waiter.weight);
    }
    const searching = this.#held.size < memo.reservations.length || this.#now >= memo.searchedAt + SEARCH_EVERY_MS;
    const holders = [...this.#held.keys()];
    if (searching && this.#waiting.some(({ since }) => since + RESERVE_AFTER_MS <= this.#now))
      this.#unclaimed = this.#free.nodes.filter((node) => !holders.some((holder) => couldUse(holder, node)));

    const inOrder = takeTurns(
      this.#waiting.filter((waiter) => !this.#turns.has(waiter)),
      (namespace) => ({ ...standingOf(namespace), use: standingOf(namespace).use + (started.get(namespace) ?? 0) }),
    );
    for (const next of inOrder) {
      const waiter = next.item;
      const turn = this.#turnOf(waiter);
      this.#turns.set(waiter, turn);
      if ("assignments" in turn) next.added = waiter.weight;
      else if (turn.cause.reason !== "QuotaExceeded" && !waiter.hasMachines) this.#reserveFor(waiter);
      yield;
    }
    const reservations = [...this.#held.values()].map(({ uid, assignments, since, lacking, progressAt }) => {
      return { uid, assignments, since, lacking, progressAt };
    });
    const searchedAt = this.#unclaimed ? this.#now : memo.searchedAt;
    return {
      turns: this.#turns,
      memo: { reservations, lapses: this.#lapses, tooLarge: this.#tooLarge, searchedAt },
      dueAt: this.#dueAt,
    };
  }

  #refreshReservations(): void {
    const { memo, reservationTimeout } = this.#room;
    for (const reservation of memo.reservations) {
      const waiter = this.#waiting.find(({ uid, hasMachines }) => uid === reservation.uid && !hasMachines);
      const held = waiter && !this.#overQuota(waiter) && this.#refresh(reservation, waiter);
      if (!held) continue;
      const count = this.#lapses.get(held.uid)?.count ?? 0;
      if (this.#passed(lapsesAt(held, count, reservationTimeout, this.#now)))
        this.#lapses.set(held.uid, { count: count + 1, at: this.#now });
      else this.#held.set(held.waiter, held);
    }
  }

  #refresh(reservation: Memo["reservations"][number], waiter: Waiter): ActiveReservation | undefined {
    return refreshReservation(reservation, waiter, (name) => this.#free.get(name), this.#room, this.#now);
  }

  #overQuota({ groups, rank: { namespace } }: Waiter): Cause | undefined {
    const { quotas, assumed } = this.#room.quotasOf(namespace);
    if (quotas.length === 0) return undefined;
    return quotaShortfall(groups, quotas, [...assumed, ...(this.#dispatched.get(namespace) ?? [])]);
  }

  #turnOf(waiter: Waiter): Turn {
    const known = this.#overQuota(waiter) ?? this.#knownShortfall(waiter);
    if (known) return { cause: known };
    const anywhere = this.#free.fit(waiter);
    if ("shortfall" in anywhere) {
      this.#shapesThatFailed.set(waiter.shape, waiter);
      return { cause: anywhere.shortfall };
    }

    const kept = [...this.#held.values()]
      .filter((held) => this.#couldDelay(waiter, held))
      .flatMap(({ assignments }) => assignments);
    this.#free.take(kept);
    const fit = kept.length > 0 ? this.#free.fit(waiter) : anywhere;
    this.#free.take(kept, -1);
    if ("shortfall" in fit) return { cause: BEHIND_RESERVATION };
    this.#start(waiter, fit.assignments);
    const own = new Set(fit.assignments.map(({ node }) => node));
    // A gang of higher priority that takes reserved room cancels the reservation. Otherwise a namespace could keep
    // nodes for ever, by overtaking its own gang again and again.
    for (const held of this.#held.values()) {
      if (this.#outranks(waiter, held) && held.assignments.some(({ node }) => own.has(node)))
        this.#held.delete(held.waiter);
    }
    return {
      assignments: fit.assignments,
      avoid: [...new Set(kept.map(({ node }) => node))].filter((node) => !own.has(node)),
    };
  }

  #knownShortfall(waiter: Waiter): Cause | undefined {
    const { lastShortfall, shape, groups, uid, preemptsBelow } = waiter;
    if (!lastShortfall || this.#shapesThatFailed.has(shape)) return lastShortfall;
    const mayFitNow = this.#room.grown.some((node) => {
      const room = afterPreemption(node, preemptsBelow, this.#room);
      return groups.some((group) => podsThatFit(group, room, uid) > 0);
    });
    return mayFitNow ? undefined : lastShortfall;
  }

  #outranks({ rank }: Waiter, { waiter }: ActiveReservation): boolean {
    return outranks(rank, waiter.rank, this.#room.standingOf);
  }

  #couldDelay(waiter: Waiter, held: ActiveReservation): boolean {
    if (held.waiter === waiter || this.#outranks(waiter, held)) return false;
    return waiter.limitMs === undefined || held.startsBy === undefined || this.#now + waiter.limitMs > held.startsBy;
  }

  #start(waiter: Waiter, assignments: readonly Assignment[]): void {
    this.#free.take(assignments);
    this.#held.delete(waiter);
    getOrCreate(this.#dispatched, waiter.rank.namespace, () => []).push(...waiter.groups);
    const endsAt = waiter.limitMs === undefined ? undefined : this.#now + waiter.limitMs;
    for (const { node, requests, count } of assignments) {
      const occupant: Occupant = { kind: "queued", priority: 0, endsAt, requests };
      getOrCreate(this.#arrivals, node, () => []).push(...Array.from({ length: count }, () => occupant));
    }
  }

  /**
   * Reserves room for a gang at the head of the queue: one that could run on nodes that no gang ahead of it waits for.
   */
  #reserveFor(waiter: Waiter): void {
    const { uid, shape, since } = waiter;
    const { reservationTimeout, memo } = this.#room;
    if (this.#held.has(waiter) || this.#tooLarge.has(shape)) return;
    // After a reservation has lapsed, the gang waits one timeout, so that the work that it held up can start.
    const lapsedAt = this.#lapses.get(uid)?.at;
    if (lapsedAt !== undefined && !this.#passed(lapsedAt + reservationTimeout)) return;
    const due = this.#passed(since + RESERVE_AFTER_MS);
    if (!this.#unclaimed) return void (due && this.#passed(memo.searchedAt + SEARCH_EVERY_MS));
    if (this.#claimedShapes.has(shape)) return;
    if (!this.#free.couldHoldAny(waiter)) return void this.#tooLarge.add(shape);
    if (!this.#unclaimed.some((node) => couldUse(waiter, node))) return;

    this.#claimedShapes.add(shape);
    const assignments = chooseRoomToReserve(waiter, this.#unclaimed, this.#room);
    if (!assignments && !chooseRoomToReserve(waiter, this.#free.nodes, this.#room))
      return void this.#tooLarge.add(shape);
    this.#unclaimed = this.#unclaimed.filter((node) => !couldUse(waiter, node));
    if (!assignments || !due) return;
    const fresh = { uid, assignments, since: this.#now, progressAt: this.#now, lacking: Number.POSITIVE_INFINITY };
    const held = this.#refresh(fresh, waiter) as ActiveReservation;
    this.#held.set(waiter, held);
    this.#passed(lapsesAt(held, this.#lapses.get(uid)?.count ?? 0, reservationTimeout, this.#now));
  }

  /** Whether a time has come. If not, the next pass is scheduled for that time at the latest. */
  #passed(time: number): boolean {
    if (time > this.#now) this.#dueAt = Math.min(this.#dueAt, time);
    return time <= this.#now;
  }
}
