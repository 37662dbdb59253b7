import { type Amounts, addTo } from "../placement/amounts.js";
import { type PodGroup, podCount } from "../placement/demand.js";
import { type GangFit, placeGang, placeWhatFits, type Seat, vacate } from "../placement/gang.js";
import type { NodeFacts, NodeRoom } from "../placement/node-fit.js";
import { sum } from "../support/collections.js";

interface Entry extends NodeRoom {
  node: NodeFacts;
  /** Allocatable less what bound pods use. `free` is this less the promises. */
  unused: Amounts;
  /** Owners that have seats here. */
  readonly guests: Set<string>;
}

interface Promised {
  readonly groups: readonly PodGroup[];
  readonly seats: readonly Seat[];
}

/**
 * Free room on each node, and the room promised to dispatched pods that are not bound yet. It is brought up to date
 * one node at a time, so a pass costs what changed and not what exists.
 */
export class Room {
  readonly #entries = new Map<string, Entry>();
  readonly #promises = new Map<string, Promised>();
  /** Owners whose promise is not all seated. */
  readonly #unseated = new Set<string>();
  #list: Entry[] | undefined;
  #grown = new Set<Entry>();

  /** Sets a node and the requests of the pods on it, or removes it. */
  setNode(name: string, node: NodeFacts | undefined, pods: readonly Amounts[]): void {
    const entry = this.#entries.get(name) ?? (node && { node, unused: {}, free: {}, guests: new Set<string>() });
    if (!entry) return;
    const unused = { ...node?.allocatable };
    for (const requests of pods) addTo(unused, requests, -1);
    const replaced = entry.node !== node || !this.#entries.has(name);
    if (replaced || Object.entries(unused).some(([key, amount]) => amount > (entry.unused[key] ?? 0))) {
      this.#grown.add(entry);
    }
    addTo(entry.free, entry.unused, -1);
    addTo(entry.free, unused);
    entry.unused = unused;

    // The scheduler knows nothing of seats, so it may have given these to other pods.
    const overbooked = Object.values(entry.free).some((amount) => amount < 0);
    if (replaced || overbooked) for (const owner of entry.guests) this.#unseated.add(owner);
    if (!node || !this.#entries.has(name)) this.#list = undefined;
    if (node) this.#entries.set(name, Object.assign(entry, { node }));
    else this.#entries.delete(name);
  }

  /** Promises room to the whole gang, or says why it cannot. */
  admit(owner: string, groups: readonly PodGroup[]): GangFit {
    const fit = placeGang(groups, this.#rooms(), owner);
    if ("seats" in fit) this.#record(owner, { groups, seats: fit.seats });
    return fit;
  }

  /** Replaces the owner's promise. `settle` finds its seats. */
  promise(owner: string, groups: readonly PodGroup[]): void {
    this.withdraw(owner);
    if (groups.length === 0) return;
    this.#promises.set(owner, { groups, seats: [] });
    this.#unseated.add(owner);
  }

  withdraw(owner: string): void {
    const { seats = [] } = this.#promises.get(owner) ?? {};
    vacate(seats);
    for (const { room } of seats) {
      (room as Entry).guests.delete(owner);
      this.#grown.add(room as Entry);
    }
    this.#promises.delete(owner);
    this.#unseated.delete(owner);
  }

  /** Seats the promises that need it, and returns the nodes that may have gained room since the last call. */
  settle(): NodeRoom[] {
    for (const owner of [...this.#unseated]) {
      const { groups = [] } = this.#promises.get(owner) ?? {};
      this.withdraw(owner);
      const seats = placeWhatFits(groups, this.#rooms(), owner);
      this.#record(owner, { groups, seats });
      if (sum(seats.map(({ count }) => count)) < podCount(groups)) this.#unseated.add(owner);
    }
    const grown = [...this.#grown].filter((entry) => this.#entries.get(entry.node.metadata.name) === entry);
    this.#grown = new Set();
    return grown;
  }

  #record(owner: string, promised: Promised): void {
    this.#promises.set(owner, promised);
    for (const { room } of promised.seats) (room as Entry).guests.add(owner);
  }

  #rooms(): Entry[] {
    this.#list ??= [...this.#entries.values()];
    return this.#list;
  }
}
