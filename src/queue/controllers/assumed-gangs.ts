// As the scheduler assumes a pod onto a node before it binds it, the queue counts a dispatched gang's pods as placed
// until they are bound. Otherwise the next gang would be given the same room.
import { identityOf, type Placement } from "../../api/reasons.js";
import { type PodGroup, remainingAfter } from "../../placement/demand.js";
import { pinGroups } from "../../placement/pinning.js";
import type { CacheReader } from "../../runtime/index.js";
import type { Assignment } from "../plan/types.js";
import { dispatchedAt } from "../status.js";
import { endOf, type Gang } from "./gangs.js";
import type { RoomTracker } from "./room-tracker.js";
import { grantOf, podsOf, type Wrapper } from "./views.js";

/**
 * How long room is kept for pods that their controller has not created. There is a limit, since they may never come.
 */
const ASSUMED_MS = 5 * 60_000;
/**
 * The scheduler retries a pod within 10 s of a change. A pod that is unbound for longer lacks something other than
 * room.
 */
const BINDING_MS = 15_000;

interface AssumedGang {
  readonly uid: string;
  readonly namespace: string | undefined;
  /** Pods that do not exist yet, which a ResourceQuota does not count. */
  readonly uncreated: readonly PodGroup[];
  readonly expiresAt: number;
  /** The scheduler has turned down every pod that is not bound. */
  readonly refused: boolean;
  /** Since when the scheduler has refused the pods although we found nodes for them. */
  refusedSince?: number | undefined;
}

export interface Dispatched {
  readonly key: string;
  readonly wrapper: Wrapper;
  readonly gang: Gang;
}

export class AssumedGangs {
  readonly #room: RoomTracker;
  readonly #byKey = new Map<string, AssumedGang>();
  // In a burst there are thousands of assumptions and a pass for each dispatch. These two spare a pass from reading all.
  readonly #refused = new Map<string, AssumedGang>();
  #noExpiryBefore = Number.POSITIVE_INFINITY;

  constructor(room: RoomTracker) {
    this.#room = room;
  }

  has(key: string): boolean {
    return this.#byKey.has(key);
  }

  /** Keys of the wrappers whose assumption must be worked out again. */
  expired(now: number): string[] {
    if (now < this.#noExpiryBefore) return [];
    const keys: string[] = [];
    this.#noExpiryBefore = Number.POSITIVE_INFINITY;
    for (const [key, { expiresAt }] of this.#byKey) {
      if (expiresAt <= now) keys.push(key);
      else this.#noExpiryBefore = Math.min(this.#noExpiryBefore, expiresAt);
    }
    return keys;
  }

  uncreatedIn(namespace: string): PodGroup[] {
    return [...this.#byKey.values()].flatMap((one) => (one.namespace === namespace ? one.uncreated : []));
  }

  add(
    { key, wrapper, gang }: Dispatched,
    groups: readonly PodGroup[],
    assignments: readonly Assignment[],
    now: number,
  ): void {
    const [uid, { namespace }] = [identityOf(wrapper), wrapper.metadata];
    this.#room.assume(uid, { ...gang, groups, endsAt: endOf(wrapper, gang, now) }, assignments);
    this.#set(key, { uid, namespace, uncreated: groups, expiresAt: now + ASSUMED_MS, refused: false });
  }

  renew(cache: CacheReader, { key, wrapper, gang }: Dispatched, placement: Placement, now: number): void {
    const grant = placement === "Machines" ? grantOf(cache, wrapper) : undefined;
    const groups = grant ? pinGroups(gang.groups, grant.spec) : gang.groups;
    const pods = podsOf(cache, wrapper);
    const bound = pods.filter(({ node, ended }) => node || ended);
    const remaining = (present: typeof pods): PodGroup[] =>
      remainingAfter(
        groups,
        present.map(({ requests }) => requests),
      );
    const startedAt = wrapper.status?.canrun ? dispatchedAt(wrapper) : now;
    const unbound = now < startedAt + ASSUMED_MS || bound.length < pods.length ? remaining(bound) : [];
    const uid = identityOf(wrapper);
    this.#room.assume(uid, { ...gang, groups: unbound, endsAt: endOf(wrapper, gang, startedAt) });
    if (unbound.length === 0) return void this.forget(key);
    const refused =
      pods.length > bound.length && pods.every((pod) => pod.node || pod.ended || pod.member?.unschedulable);
    this.#set(key, {
      uid,
      namespace: wrapper.metadata.namespace,
      uncreated: remaining(pods),
      expiresAt: now < startedAt + ASSUMED_MS ? startedAt + ASSUMED_MS : Number.POSITIVE_INFINITY,
      refused,
      refusedSince: refused ? this.#byKey.get(key)?.refusedSince : undefined,
    });
  }

  forget(key: string): void {
    const assumed = this.#byKey.get(key);
    if (assumed) this.#room.assume(assumed.uid, undefined);
    this.#byKey.delete(key);
    this.#refused.delete(key);
  }

  /** Stops keeping room for pods that the scheduler refuses to bind although the room is there. */
  dropRefused(now: number): void {
    for (const [key, { refusedSince = now }] of this.#refused) if (now >= refusedSince + BINDING_MS) this.forget(key);
  }

  /** Call it after the room tracker has assigned nodes. Returns when the next assumption expires. */
  noteAssignments(now: number): number {
    let dueAt = this.#noExpiryBefore;
    for (const assumed of this.#refused.values()) {
      const { uid, refusedSince = now } = assumed;
      assumed.refusedSince = this.#room.isAssigned(uid) ? refusedSince : undefined;
      dueAt = Math.min(dueAt, (assumed.refusedSince ?? Number.POSITIVE_INFINITY) + BINDING_MS);
    }
    return dueAt;
  }

  #set(key: string, assumed: AssumedGang): void {
    this.#byKey.set(key, assumed);
    if (assumed.refused) this.#refused.set(key, assumed);
    else this.#refused.delete(key);
    this.#noExpiryBefore = Math.min(this.#noExpiryBefore, assumed.expiresAt);
  }
}
