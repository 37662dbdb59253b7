import { type Amounts, addTo } from "../../placement/amounts.js";
import { type PodGroup, podCount } from "../../placement/demand.js";
import { placeWhatFits, vacate } from "../../placement/gang.js";
import type { NodeFacts } from "../../placement/node-fit.js";
import { sum } from "../../support/collections.js";
import { afterPreemption, assignmentOf } from "../plan/free-room.js";
import type { Assignment, Occupant, RoomNode } from "../plan/types.js";

interface Entry extends RoomNode {
  node: NodeFacts;
  readonly free: Record<string, number>;
  lowestPriority: number;
  /** Allocatable less what bound pods request. `free` also subtracts the assumed pods. */
  unused: Amounts;
  /** Owners that have assignments here. */
  readonly assumedOwners: Set<string>;
}

/** Dispatched pods that are not bound yet. */
export interface Unbound {
  readonly groups: readonly PodGroup[];
  readonly preemptsBelow: number;
  readonly endsAt: number | undefined;
}

/**
 * Free room on each node, and the room kept for dispatched pods that are not bound yet. It is brought up to date
 * one node at a time, so a pass costs what changed and not what exists.
 */
export class RoomTracker {
  readonly #podsOn: (node: string) => readonly Occupant[];
  readonly #entries = new Map<string, Entry>();
  readonly #assumptions = new Map<string, Unbound & { readonly assignments: readonly Assignment[] }>();
  /** Owners with assumed pods that have no node. */
  readonly #unassigned = new Set<string>();
  #list: Entry[] | undefined;
  #grown = new Set<Entry>();

  constructor(podsOn: (node: string) => readonly Occupant[]) {
    this.#podsOn = podsOn;
  }

  get nodes(): readonly RoomNode[] {
    this.#list ??= [...this.#entries.values()];
    return this.#list;
  }

  /** The node's pods, and those that are assumed onto it. */
  occupantsOf(name: string): Occupant[] {
    const assumed = [...(this.#entries.get(name)?.assumedOwners ?? [])].flatMap((owner) => {
      const { assignments = [], endsAt } = this.#assumptions.get(owner) ?? {};
      return assignments.flatMap(({ node, requests, count }) =>
        Array.from(
          { length: node === name ? count : 0 },
          (): Occupant => ({ kind: "queued", priority: 0, endsAt, requests }),
        ),
      );
    });
    return [...this.#podsOn(name), ...assumed];
  }

  /** Sets a node and counts its pods again, or removes it. */
  setNode(name: string, node: NodeFacts | undefined): void {
    const known = this.#entries.get(name);
    const entry =
      known ?? (node && { node, unused: {}, free: {}, lowestPriority: 0, assumedOwners: new Set<string>() });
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

    // The scheduler knows nothing of our assignments, so it may have given their room to other pods.
    const overbooked = Object.values(entry.free).some((amount) => amount < 0);
    if (replaced || overbooked)
      for (const owner of [...entry.assumedOwners]) this.assume(owner, this.#assumptions.get(owner));
    if (!node || !known) this.#list = undefined;
    if (node) this.#entries.set(name, Object.assign(entry, { node }));
    else this.#entries.delete(name);
  }

  /** Replaces or withdraws the owner's assumption. Without `assignments`, `settle` finds some. */
  assume(owner: string, pods: Unbound | undefined, assignments: readonly Assignment[] = []): void {
    for (const { node, requests, count } of this.#assumptions.get(owner)?.assignments ?? []) {
      const entry = this.#entries.get(node) as Entry;
      addTo(entry.free, requests, count);
      entry.assumedOwners.delete(owner);
      this.#grown.add(entry);
    }
    this.#assumptions.delete(owner);
    this.#unassigned.delete(owner);
    if (!pods?.groups.length) return;
    this.#assumptions.set(owner, { ...pods, assignments });
    for (const { node, requests, count } of assignments) {
      const entry = this.#entries.get(node) as Entry;
      addTo(entry.free, requests, -count);
      entry.assumedOwners.add(owner);
    }
    if (sum(assignments.map(({ count }) => count)) < podCount(pods.groups)) this.#unassigned.add(owner);
  }

  isAssigned(owner: string): boolean {
    return this.#assumptions.has(owner) && !this.#unassigned.has(owner);
  }

  /** Finds nodes for the assumed pods that have none, and returns the nodes that may have gained room since the last call. */
  settle(): RoomNode[] {
    const occupancy = { occupantsOf: this.#podsOn };
    for (const owner of [...this.#unassigned]) {
      const pods = this.#assumptions.get(owner) as Unbound;
      this.assume(owner, undefined);
      const rooms = this.nodes.map((room) => afterPreemption(room, pods.preemptsBelow, occupancy));
      const assignments = placeWhatFits(pods.groups, rooms, owner);
      vacate(assignments);
      this.assume(owner, pods, assignments.map(assignmentOf));
    }
    const grown = [...this.#grown].filter((entry) => this.#entries.get(entry.node.metadata.name) === entry);
    this.#grown = new Set();
    return grown;
  }
}
