// What `schedule` knows of the cluster, and what it decides. All of it is plain data.
import type { ResourceQuota } from "../../api/quota.js";
import type { Cause } from "../../api/reasons.js";
import type { Amounts } from "../../placement/amounts.js";
import type { PodGroup } from "../../placement/demand.js";
import type { NodeFacts } from "../../placement/node-fit.js";
import type { Rank, Standing } from "../../placement/order.js";

/** A waiting gang that lacks only room or quota. */
export interface Waiter {
  readonly uid: string;
  readonly rank: Rank;
  readonly groups: readonly PodGroup[];
  /** A digest that is equal for gangs that fit in the same places. */
  readonly shape: string;
  /** How much it adds to its namespace's use for fair sharing. */
  readonly weight: number;
  /** When it joined the queue, in epoch milliseconds like every time here. */
  readonly since: number;
  /** The longest that its pods can stay, by its own stated limits. */
  readonly limitMs?: number | undefined;
  /** The scheduler may preempt pods with a priority below this to make room for it. */
  readonly preemptsBelow: number;
  /** True if it has machines of its own, and so gets no reservation. */
  readonly hasMachines?: boolean;
  /** Why it last did not fit. This is reused, without a new search, unless a node has gained room for it. */
  readonly lastShortfall?: Cause | undefined;
}

/** A pod on a node, or one that is dispatched and expected there. */
export interface Occupant {
  readonly requests: Amounts;
  /** `queued` work was dispatched by the queue and `other` was not. A `daemon` never leaves. */
  readonly kind: "queued" | "other" | "daemon";
  readonly priority: number;
  /** When it will be gone, if it states a limit. */
  readonly endsAt?: number | undefined;
}

export interface RoomNode {
  readonly node: NodeFacts;
  /** Allocatable, less what its occupants request. */
  readonly free: Amounts;
  /** The lowest priority among its `other` occupants. */
  readonly lowestPriority: number;
}

export interface Assignment {
  readonly node: string;
  readonly requests: Amounts;
  readonly count: number;
}

/** Room that is kept for a gang as it comes free. */
export interface Reservation {
  readonly uid: string;
  readonly assignments: readonly Assignment[];
  readonly since: number;
  /** The least share of its room that has been missing so far. `progressAt` is when that last fell. */
  readonly lacking: number;
  readonly progressAt: number;
}

/** The state that one pass hands to the next. Losing it only delays a reservation. */
export interface Memo {
  readonly reservations: readonly Reservation[];
  /** For each gang whose reservation has lapsed: how often, and when last. */
  readonly lapses: ReadonlyMap<string, { readonly count: number; readonly at: number }>;
  /** Gang shapes that would not fit even in an empty cluster. The caller must clear this when a Node changes. */
  readonly tooLarge: ReadonlySet<string>;
  /** When gangs were last looked at for a new reservation. */
  readonly searchedAt: number;
}

export const NO_MEMO: Memo = { reservations: [], lapses: new Map(), tooLarge: new Set(), searchedAt: 0 };

export interface Room {
  readonly nodes: readonly RoomNode[];
  /** The nodes that may have gained room since the last pass. */
  readonly grown: readonly RoomNode[];
  occupantsOf(node: string): readonly Occupant[];
  /** A namespace's quotas, and its pods that are dispatched but do not exist yet. */
  quotasOf(namespace: string): { readonly quotas: readonly ResourceQuota[]; readonly assumed: readonly PodGroup[] };
  standingOf(namespace: string): Standing;
  readonly reservationTimeout: number;
  readonly memo: Memo;
}

export type Turn =
  | {
      readonly assignments: readonly Assignment[];
      /** Reserved nodes that its pods are to stay away from. */
      readonly avoid: readonly string[];
    }
  | { readonly cause: Cause };

export interface Schedule {
  /** The decision for each gang, in the order in which they were made. */
  readonly turns: ReadonlyMap<Waiter, Turn>;
  readonly memo: Memo;
  /** The next time at which the outcome could change even if the cluster does not. */
  readonly dueAt: number;
}
