// Holds one holder's grant and machines during a pass. The allocator changes them only through its methods.
import type { Holder } from "../../api/machine-claim.js";
import type { GrantPool, GrantRelease, GrantSpec } from "../../api/machine-grant.js";
import { timestamp } from "../../kube/time.js";
import { backoffDelay } from "../../support/backoff.js";
import { sum } from "../../support/collections.js";
import type { CapacitySettings } from "../settings.js";
import { changePayer, switchMeter } from "../usage/meter.js";
import { budgetReached } from "./budget.js";
import type { Choice, Order } from "./candidates.js";
import { claimsFor, gpusOfOne, listed, type NewClaim } from "./claims.js";
import type { Clock } from "./clock.js";
import { type Charge, chargeOf, type Limits, rulesFor } from "./limits.js";
import { giveBack, isLive, type Machine, type Reason } from "./machines.js";
import { type Denial, type Need, offerKey, type PodState, type Snapshot } from "./snapshot.js";
import type { Spares } from "./spares.js";

/** An Event for the owner. */
export interface Notice {
  readonly type: "normal" | "warning";
  readonly reason: string;
  readonly message: string;
}

/** What all holders share during one pass. */
export interface Pass {
  readonly snapshot: Snapshot;
  readonly clock: Clock;
  readonly limits: Limits;
  readonly spares: Spares;
  readonly claimNames: ReadonlySet<string>;
}

const MAX_RETRY_DELAY_MS = 3_600_000;

export class Allocation {
  readonly need: Need;
  /** The machines that the holder had when the pass began, and those that it has taken over since. */
  readonly machines: Machine[];
  /** The pods that are pinned to the holder's machines, bound or not. */
  readonly pods: readonly PodState[];
  readonly snapshot: Snapshot;
  readonly settings: CapacitySettings;
  readonly clock: Clock;
  /** The grant as it is to be stored. */
  grant: GrantSpec | undefined;
  readonly purchases: NewClaim[] = [];
  readonly takenOver: Machine[] = [];
  readonly notices: Notice[] = [];
  /** Why machines that the holder needs are not being bought. */
  denial: Denial | undefined;
  /** A warning for the owner of a holder that has its machines, such as that its budget is nearly spent. */
  warning: Reason | undefined;
  /** Some of its pods wait for a machine that will come. */
  awaitingMachines = false;
  readonly #pass: Pass;

  constructor(own: Pick<Allocation, "need" | "machines" | "pods" | "grant">, pass: Pass) {
    ({ need: this.need, machines: this.machines, pods: this.pods, grant: this.grant } = own);
    ({ snapshot: this.snapshot, clock: this.clock } = pass);
    this.settings = pass.snapshot.settings;
    this.#pass = pass;
  }

  get live(): Machine[] {
    return this.machines.filter((machine) => machine.record.holder && isLive(machine));
  }

  get choice(): Choice {
    const { offers, daemonSets } = this.snapshot;
    const { owner, nodeLabels } = this.need;
    const { allowedTypes, budget } = rulesFor(this.settings, owner.namespace);
    return {
      uid: owner.uid,
      nodeLabels,
      offers,
      daemonSets,
      allowedTypes,
      limitRoom: this.#pass.limits.ofSources.room,
      needsPrice: budget?.cost !== undefined,
      avoid: this.grant?.avoid ?? [],
      spares: this.#pass.spares.countsFor(owner.namespace),
    };
  }

  /** The zone in which further machines must be: that of the others, if they are all in one. */
  get zone(): string | undefined {
    const zones = new Set(this.live.flatMap(({ claim }) => claim.spec.offer.zone ?? []));
    return zones.size === 1 ? [...zones][0] : undefined;
  }

  /** The next number in the sequence of the holder's claims. Purchases of this pass are not counted. */
  get sequence(): number {
    const stored = this.machines.reduce((most, { claim }) => Math.max(most, claim.spec.sequence + 1), 0);
    return Math.max(stored, this.grant?.sequence ?? 0);
  }

  update(change: Partial<GrantSpec>): void {
    if (this.grant) this.grant = { ...this.grant, ...change };
  }

  /** Gives machines back. Healthy ones that are only no longer needed may be kept as spares for another workload. */
  release(machines: readonly Machine[], why: Reason): void {
    const now = this.clock.timestamp;
    const { owner } = this.need;
    const going = machines.filter((machine) => machine.record.holder && isLive(machine));
    const reusable = why.reason === "NotNeeded" || why.reason === "WorkEnded";
    const kept = going.filter((machine) => reusable && this.#pass.spares.keeps(machine, owner));
    const returned = going.filter((machine) => !kept.includes(machine));
    for (const machine of returned) giveBack(machine, why, now);
    for (const { record } of kept) {
      const meter = record.meter && switchMeter(record.meter, "idle", now);
      Object.assign(record, { holder: undefined, lastHolder: { owner, leftAt: now }, meter });
    }
    this.#notify("MachinesReturned", returned, (list) => `Gave back ${list}. ${why.message}`);
    this.#notify("MachinesReturned", kept, (list) => `Left ${list} for the next workload. ${why.message}`);
  }

  /**
   * Those of `machines` that can go back now. Some backends can only remove a whole claim, so there all of its machines
   * must be going.
   */
  removable(machines: readonly Machine[]): Machine[] {
    const going = new Set(machines);
    const kept = new Set(this.live.filter((machine) => !going.has(machine)).map(({ claim }) => claim));
    return machines.filter(({ claim }) => claim.spec.offer.removable || !kept.has(claim));
  }

  /** Gives back all machines, and ends the attempt. */
  end(why: Reason, more?: Partial<GrantRelease>): void {
    this.release(this.live, why);
    if (this.grant?.release) return;
    this.update({ release: { reason: why.reason, message: why.message, at: this.clock.timestamp, ...more } });
    if (more) this.notices.push({ type: "warning", ...why });
  }

  /**
   * Counts one failure, and returns how long to wait before the next attempt, which tries the offers of `culprits`
   * last.
   */
  spendRetry(culprits: readonly Machine[]): { delay: number; retryAt: string; last: boolean } {
    const failures = (this.grant?.failures ?? 0) + 1;
    const keys = [...new Set(culprits.map(({ claim }) => offerKey(claim.spec.offer)))];
    const avoid = [...(this.grant?.avoid ?? []).filter((key) => !keys.includes(key)), ...keys];
    this.update({ failures, avoid: avoid.length > 0 ? avoid : undefined });
    const delay = backoffDelay({ firstMs: this.settings.retryDelay, maxMs: MAX_RETRY_DELAY_MS }, failures);
    return { delay, retryAt: timestamp(this.clock.now + delay + 999), last: failures > this.settings.retries };
  }

  /**
   * Gets the machines of all the orders, using spares where it can, or gets none and sets `denial`. A replacement does
   * not count as a new purchase, so neither a pause nor a budget stops it.
   */
  buy(orders: readonly Order[], pools: readonly GrantPool[], { replacing }: { replacing: boolean }): boolean {
    const found = new Set<Machine>();
    const parts = orders.map((order) => {
      const spares = this.#sparesFor(order).filter((machine) => !found.has(machine));
      for (const machine of spares.slice(0, order.count)) found.add(machine);
      return { order, spares: spares.slice(0, order.count) };
    });
    const denial = (!replacing && this.#blocked()) || this.#reserve(orders, [...found], { queues: true });
    if (denial) this.denial = denial;
    else for (const { order, spares } of parts) this.#acquire(order, spares, pools);
    return !denial;
  }

  /** Gets as many of an order's machines as are allowed, and returns their number. */
  buySome(order: Order): number {
    const spares = this.#sparesFor(order);
    const { replacements = 0, pools = [] } = this.grant ?? {};
    let count = 0;
    for (; count < order.count; count++) {
      const denial =
        (count >= replacements && this.#blocked()) ||
        this.#reserve([{ ...order, count: 1 }], spares.slice(count, count + 1), { queues: false, more: count });
      this.denial ??= denial;
      if (denial) break;
    }
    this.#acquire({ ...order, count }, spares.slice(0, count), pools);
    this.update({ replacements: Math.max(0, replacements - count) || undefined });
    return count;
  }

  /** Takes a spare in place of a machine that is still booting for `order`, if there is one and the limits allow it. */
  swap(booting: Machine, order: Order): void {
    const spares = this.#sparesFor(order).slice(0, 1);
    if (spares.length === 0 || this.#blocked()) return;
    const freed = spares.map(({ claim, index }) => chargeOf(claim, index));
    if (this.#pass.limits.take([this.#chargeFor(order)], { queues: false, freed })) return;
    this.#acquire(order, spares, this.grant?.pools ?? []);
    this.release([booting], { reason: "NotNeeded", message: "A machine that was ready has taken its place." });
  }

  #sparesFor(order: Order): Machine[] {
    return this.need.nodeLabels ? [] : this.#pass.spares.matching(order, this.need.owner.namespace, this.choice);
  }

  #blocked(): Denial | undefined {
    return purchaseBlock(this.need.owner.namespace, this.#pass);
  }

  /**
   * Counts the orders against the limits, or returns why they do not fit. `more` is the number of machines that the
   * caller has reserved already and not yet acquired.
   */
  #reserve(
    orders: readonly Order[],
    spares: readonly Machine[],
    { queues, more = 0 }: { queues: boolean; more?: number },
  ): Denial | undefined {
    const { maxMachines = Number.POSITIVE_INFINITY } = this.need;
    const counts = [...orders.map(({ count }) => count), ...this.purchases.map(({ spec }) => spec.machines.length)];
    const total = sum(counts) + this.live.length + more;
    if (total > maxMachines) {
      const message = `It needs ${total} machines, and maxScaleoutAllowed is ${maxMachines}.`;
      return { phase: "Failed", reason: "AboveLimit", message };
    }
    const freed = spares.map(({ claim, index }) => chargeOf(claim, index));
    return this.#pass.limits.take(
      orders.map((order) => this.#chargeFor(order)),
      { queues, freed },
    );
  }

  #chargeFor(order: Order): Charge {
    const { count, offer } = order;
    const { namespace } = this.need.owner;
    return { namespace, machines: count, gpus: count * gpusOfOne(order), gpuModel: offer.gpuModel, offer };
  }

  #acquire(order: Order, spares: readonly Machine[], pools: readonly GrantPool[]): void {
    const { owner, nodeLabels } = this.need;
    const { podGroups = [], extras } = pools.find(({ id }) => id === order.demand.pool) ?? {};
    const since = this.clock.timestamp;
    const holder: Holder = { owner, pool: order.demand.pool, podGroups, extras, since };
    const sequence = Math.max(this.sequence, (this.purchases.at(-1)?.spec.sequence ?? -1) + 1);
    const { provisioningTimeout: timeout } = this.settings;
    const purchase = { holder, nodeLabels, sequence, timeout, takenNames: this.#pass.claimNames };
    this.purchases.push(...claimsFor({ ...order, count: order.count - spares.length }, purchase));
    for (const machine of spares) {
      const meter = machine.record.meter && changePayer(machine.record.meter, owner, since);
      Object.assign(machine.record, { holder, meter, lastHolder: undefined, usedAt: undefined, idleSince: since });
      this.machines.push(machine);
      this.takenOver.push(machine);
    }
    this.#notify("MachinesHandedOver", spares, (list) => `Took over ${list} from earlier work, with no boot.`);
  }

  #notify(reason: string, machines: readonly Machine[], messageFor: (list: string) => string): void {
    const message = messageFor(listed(machines.map(({ claim }) => claim.spec)));
    if (machines.length > 0) this.notices.push({ type: "normal", reason, message });
  }
}

/** Why a namespace may not buy anything at all: purchases are paused, or its budget is spent. */
export function purchaseBlock(
  namespace: string,
  { snapshot, clock }: Pick<Pass, "snapshot" | "clock">,
): Denial | undefined {
  const { paused = snapshot.paused, spending } = snapshot.namespaces.get(namespace) ?? {};
  if (paused !== undefined) {
    const message = `An administrator has paused purchases${paused ? `: ${paused}` : "."}`;
    return { phase: "Waiting", reason: "PurchasesPaused", message };
  }
  const message = budgetReached(namespace, rulesFor(snapshot.settings, namespace).budget, spending, 1, clock);
  return message === undefined ? undefined : { phase: "Waiting", reason: "BudgetSpent", message };
}
