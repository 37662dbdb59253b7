// One holder's grant and machines during a pass, with the few ways in which the allocator may change them.
import type { ClaimSpec } from "../../api/machine-claim.js";
import type { GrantPool, GrantRelease, GrantSpec } from "../../api/machine-grant.js";
import type { GrantReason } from "../../api/reasons.js";
import { DEVICE_CLASS_PREFIX } from "../../api/scheduling.js";
import { timestamp } from "../../kube/time.js";
import { extendedResources, gpusIn, plus } from "../../placement/amounts.js";
import { backoffDelay } from "../../support/backoff.js";
import { groupBy } from "../../support/collections.js";
import { digest } from "../../support/json.js";
import type { CapacitySettings } from "../settings.js";
import type { Choice, Order } from "./candidates.js";
import type { Clock } from "./clock.js";
import { nodeFor } from "./fit.js";
import { type Limits, type Quantities, rulesFor } from "./limits.js";
import { isLive, type Machine } from "./machines.js";
import { type Denial, type Need, offerKey, type PodState, type Snapshot } from "./snapshot.js";

export interface NewClaim {
  readonly name: string;
  readonly spec: ClaimSpec;
}

/** An Event for the owner. */
export interface Notice {
  readonly type: "normal" | "warning";
  readonly reason: string;
  readonly message: string;
}

export interface Reason {
  readonly reason: GrantReason;
  readonly message: string;
}

const MAX_RETRY_DELAY_MS = 3_600_000;
/** Where single machines cannot be removed, an order is split into this many claims, so that parts can go back. */
const MAX_CLAIMS_PER_ORDER = 8;

export class Allocation {
  readonly need: Need;
  readonly machines: readonly Machine[];
  /** The pods that are pinned to the holder's machines, bound or not. */
  readonly pods: readonly PodState[];
  readonly snapshot: Snapshot;
  readonly settings: CapacitySettings;
  readonly clock: Clock;
  /** The grant as it is to be stored. */
  grant: GrantSpec | undefined;
  readonly purchases: NewClaim[] = [];
  readonly notices: Notice[] = [];
  /** Why machines that it needs are not being bought. */
  denial: Denial | undefined;
  /** Some of its pods wait for a machine that will come. */
  awaitingMachines = false;
  readonly #limits: Limits;

  constructor(
    parts: Pick<Allocation, "need" | "machines" | "pods" | "snapshot" | "clock" | "grant"> & { limits: Limits },
  ) {
    ({ need: this.need, machines: this.machines, pods: this.pods, snapshot: this.snapshot, clock: this.clock } = parts);
    this.settings = parts.snapshot.settings;
    this.grant = parts.grant;
    this.#limits = parts.limits;
  }

  get live(): Machine[] {
    return this.machines.filter(isLive);
  }

  get choice(): Choice {
    const { offers, daemonSets } = this.snapshot;
    const { owner, nodeLabels } = this.need;
    const { allowedTypes } = rulesFor(this.settings, owner.namespace);
    return { uid: owner.uid, nodeLabels, offers, daemonSets, allowedTypes, avoid: this.grant?.avoid ?? [] };
  }

  /** The zone in which further machines must be: that of the others, if they are all in one. */
  get zone(): string | undefined {
    const zones = new Set(this.live.flatMap(({ claim }) => claim.spec.offer.zone ?? []));
    return zones.size === 1 ? [...zones][0] : undefined;
  }

  /** The next number in the sequence of the holder's claims. */
  get sequence(): number {
    const stored = this.machines.reduce((most, { claim }) => Math.max(most, claim.spec.sequence + 1), 0);
    return Math.max(stored, this.grant?.sequence ?? 0);
  }

  update(change: Partial<GrantSpec>): void {
    if (this.grant) this.grant = { ...this.grant, ...change };
  }

  release(machines: readonly Machine[], { reason, message }: Reason): void {
    const going = machines.filter(isLive);
    if (going.length === 0) return;
    for (const machine of going) {
      machine.record.release = { reason, message, at: timestamp(this.clock.now) };
      machine.state = "releasing";
    }
    const types = going.map(({ claim }) => ({ type: claim.spec.offer.type, count: 1 }));
    this.notices.push({
      type: "normal",
      reason: "MachinesReturned",
      message: `Gave back ${listed(types)}. ${message}`,
    });
  }

  /** Those of `machines` that can go back without taking a machine that is still needed with them. */
  removable(machines: readonly Machine[]): Machine[] {
    const going = new Set(machines);
    const kept = new Set(this.live.filter((machine) => !going.has(machine)).map(({ claim }) => claim));
    return machines.filter(({ claim }) => claim.spec.offer.removable || !kept.has(claim));
  }

  /** Gives back all machines, and ends the attempt. */
  end(why: Reason, more?: Partial<GrantRelease>): void {
    this.release(this.live, why);
    if (this.grant?.release) return;
    this.update({ release: { reason: why.reason, message: why.message, at: timestamp(this.clock.now), ...more } });
    if (more) this.notices.push({ type: "warning", ...why });
  }

  /** Spends one retry, and returns how long to wait before the next. The offers of `culprits` are tried last. */
  spendRetry(culprits: readonly Machine[]): { delay: number; retryAt: string; last: boolean } {
    const failures = (this.grant?.failures ?? 0) + 1;
    const keys = [...new Set(culprits.map(({ claim }) => offerKey(claim.spec.offer)))];
    const avoid = [...(this.grant?.avoid ?? []).filter((key) => !keys.includes(key)), ...keys];
    this.update({ failures, avoid: avoid.length > 0 ? avoid : undefined });
    const delay = backoffDelay({ firstMs: this.settings.retryDelay, maxMs: MAX_RETRY_DELAY_MS }, failures);
    return { delay, retryAt: timestamp(this.clock.now + delay + 999), last: failures > this.settings.retries };
  }

  /** Buys all of the orders, or none of them and sets `denial`. */
  buy(orders: readonly Order[], pools: readonly GrantPool[], options: { queues: boolean }): boolean {
    const { maxMachines, owner } = this.need;
    const bought = this.purchases.flatMap(({ spec }) => spec.machines).length;
    const total = orders.reduce((all, { count }) => all + count, this.live.length + bought);
    if (maxMachines !== undefined && total > maxMachines) {
      const message = `It needs ${total} machines, and maxScaleoutAllowed is ${maxMachines}.`;
      this.denial = { phase: "Failed", reason: "AboveLimit", message };
      return false;
    }
    const denial = this.#limits.take(owner.namespace, orders.map(quantitiesOf), options);
    if (denial) this.denial = denial;
    else
      for (const order of orders)
        this.#claim(
          order,
          pools.find(({ id }) => id === order.demand.pool),
        );
    return !denial;
  }

  /** Buys as much of an order as the limits allow. */
  buySome(order: Order): number {
    const allows = (): boolean => {
      const { maxMachines = Number.POSITIVE_INFINITY, owner } = this.need;
      const held = this.live.length + this.purchases.flatMap(({ spec }) => spec.machines).length + count;
      const message = `It has ${held} machines, and maxScaleoutAllowed is ${maxMachines}.`;
      const denial: Denial | undefined =
        held >= maxMachines
          ? { phase: "Failed", reason: "AboveLimit", message }
          : this.#limits.take(owner.namespace, [quantitiesOf({ ...order, count: 1 })], { queues: false });
      this.denial ??= denial;
      return !denial;
    };
    let count = 0;
    while (count < order.count && allows()) count++;
    if (count > 0)
      this.#claim(
        { ...order, count },
        this.grant?.pools.find(({ id }) => id === order.demand.pool),
      );
    return count;
  }

  #claim(order: Order, pool: GrantPool | undefined): void {
    const { offer, demand, count } = order;
    const { owner, nodeLabels } = this.need;
    const { source, revision, type, zone, market, price, removable, backend, strategy, setName } = offer;
    const { labels, taints, allocatable } = nodeFor(demand, offer);
    const node = { labels, allocatable, taints: taints.map(({ key, value, effect }) => ({ key, value, effect })) };
    const gpus = quantitiesOf({ ...order, count: 1 }).gpus;
    const orderedAt = timestamp(this.clock.now);
    const holder = {
      owner,
      pool: demand.pool,
      podGroups: pool?.podGroups ?? [],
      extras: pool?.extras,
      since: orderedAt,
    };
    const wanted = extendedResources(plus(demand.requests, demand.spare));
    const each = removable ? count : Math.ceil(count / MAX_CLAIMS_PER_ORDER);
    for (let left = count; left > 0; left -= each) {
      const sequence = this.sequence + this.purchases.length;
      // 15 characters, the most that OCM allows a node pool.
      const name = `sw-${digest([owner.uid, sequence], 12)}`;
      const spec: ClaimSpec = {
        backend,
        offer: { source, revision, type, zone, market, price, removable, gpus, node },
        set: strategy === "reuse" ? setName : `${setName}${name}`,
        strategy,
        resources: wanted.filter((resource) => !resource.startsWith(DEVICE_CLASS_PREFIX)),
        nodeLabels,
        sequence,
        orderedAt,
        deadline: timestamp(this.clock.now + this.settings.provisioningTimeout),
        machines: Array.from({ length: Math.min(each, left) }, () => ({ holder })),
      };
      this.purchases.push({ name, spec });
    }
  }
}

function quantitiesOf({ offer, demand, count }: Order): Quantities {
  return { count, gpus: count * (offer.gpus ?? Math.ceil(gpusIn(nodeFor(demand, offer).allocatable))) };
}

/** Such as "1 m5.xlarge, 2 g4dn.xlarge". */
export function listed(machines: ReadonlyArray<{ type: string; count: number }>): string {
  const byType = groupBy(machines, ({ type }) => type);
  return [...byType].map(([type, all]) => `${all.reduce((total, { count }) => total + count, 0)} ${type}`).join(", ");
}
