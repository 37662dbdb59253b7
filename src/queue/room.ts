import { type Amounts, addTo } from "../placement/amounts.js";
import { type PodGroup, podCount } from "../placement/demand.js";
import { placeWhatFits, vacate } from "../placement/gang.js";
import type { NodeFacts } from "../placement/node-fit.js";
import { sum } from "../support/collections.js";
import { afterPreemption, seatOf } from "./plan/free-room.js";
import type { Occupant, RoomNode, Seat } from "./plan/types.js";

interface Entry extends RoomNode {
  node: NodeFacts;
  readonly free: Record<string, number>;
  lowestPriority: number;
  /** Allocatable less what bound pods use. `free` is this less the promises. */
  unused: Amounts;
  /** Owners that have seats here. */
  readonly guests: Set<string>;
}

/** Dispatched pods that are not bound yet. */
export interface Unbound {
  readonly groups: readonly PodGroup[];
  readonly preemptsBelow: number;
  readonly endsAt: number | undefined;
}

/**
 * Free room on each node, and the room promised to dispatched pods that are not bound yet. It is brought up to date
 * one node at a time, so a pass costs what changed and not what exists.
 */
export class RoomTracker {
  readonly #podsOn: (node: string) => readonly Occupant[];
  readonly #entries = new Map<string, Entry>();
  readonly #promises = new Map<string, Unbound & { readonly seats: readonly Seat[] }>();
  /** Owners whose promise is not all seated. */
  readonly #unseated = new Set<string>();
  #list: Entry[] | undefined;
  #grown = new Set<Entry>();

  constructor(podsOn: (node: string) => readonly Occupant[]) {
    this.#podsOn = podsOn;
  }

  get nodes(): readonly RoomNode[] {
    this.#list ??= [...this.#entries.values()];
    return this.#list;
  }

  /** The node's pods, and those that are promised a seat on it. */
  occupantsOf(name: string): Occupant[] {
    const promised = [...(this.#entries.get(name)?.guests ?? [])].flatMap((owner) => {
      const { seats = [], endsAt } = this.#promises.get(owner) ?? {};
      return seats.flatMap(({ node, requests, count }) =>
        Array.from(
          { length: node === name ? count : 0 },
          (): Occupant => ({ kind: "queued", priority: 0, endsAt, requests }),
        ),
      );
    });
    return [...this.#podsOn(name), ...promised];
  }

  /** Sets a node and counts its pods again, or removes it. */
  setNode(name: string, node: NodeFacts | undefined): void {
    const known = this.#entries.get(name);
    const entry = known ?? (node && { node, unused: {}, free: {}, lowestPriority: 0, guests: new Set<string>() });
    if (!entry) return;
    const unused = { ...node?.allocatable };
    let lowestPriority = Number.POSITIVE_INFINITY;
    for (const { requests, kind, priority } of this.#podsOn(name)) {
      addTo(unused, requests, -1);
      if (kind === "other") lowestPriority = Math.min(lowestPriority, priority);
    }
    const replaced = entry.node !== node || !known;
    if (replaced || Object.entries(unused).some(([key, amount]) => amount > (entry.unused[key] ?? 0))) {
      this.#grown.add(entry);
    }
    addTo(entry.free, entry.unused, -1);
    addTo(entry.free, unused);
    Object.assign(entry, { unused, lowestPriority });

    // The scheduler knows nothing of seats, so it may have given these to other pods.
    const overbooked = Object.values(entry.free).some((amount) => amount < 0);
    if (replaced || overbooked) for (const owner of [...entry.guests]) this.promise(owner, this.#promises.get(owner));
    if (!node || !known) this.#list = undefined;
    if (node) this.#entries.set(name, Object.assign(entry, { node }));
    else this.#entries.delete(name);
  }

  /** Replaces or withdraws the owner's promise. Without `seats`, `settle` finds some. */
  promise(owner: string, pods: Unbound | undefined, seats: readonly Seat[] = []): void {
    for (const { node, requests, count } of this.#promises.get(owner)?.seats ?? []) {
      const entry = this.#entries.get(node) as Entry;
      addTo(entry.free, requests, count);
      entry.guests.delete(owner);
      this.#grown.add(entry);
    }
    this.#promises.delete(owner);
    this.#unseated.delete(owner);
    if (!pods?.groups.length) return;
    this.#promises.set(owner, { ...pods, seats });
    for (const { node, requests, count } of seats) {
      const entry = this.#entries.get(node) as Entry;
      addTo(entry.free, requests, -count);
      entry.guests.add(owner);
    }
    if (sum(seats.map(({ count }) => count)) < podCount(pods.groups)) this.#unseated.add(owner);
  }

  isSeated(owner: string): boolean {
    return this.#promises.has(owner) && !this.#unseated.has(owner);
  }

  /** Seats the promises that need it, and returns the nodes that may have gained room since the last call. */
  settle(): RoomNode[] {
    const look = { occupantsOf: this.#podsOn };
    for (const owner of [...this.#unseated]) {
      const pods = this.#promises.get(owner) as Unbound;
      this.promise(owner, undefined);
      const rooms = this.nodes.map((room) => afterPreemption(room, pods.preemptsBelow, look));
      const seats = placeWhatFits(pods.groups, rooms, owner);
      vacate(seats);
      this.promise(owner, pods, seats.map(seatOf));
    }
    const grown = [...this.#grown].filter((entry) => this.#entries.get(entry.node.metadata.name) === entry);
    this.#grown = new Set();
    return grown;
  }
}
