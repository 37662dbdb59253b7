// Limits that a backend puts on some of its offers, such as those of a Karpenter NodePool.
import { isGone } from "../../api/machine-claim.js";
import { type Amounts, addTo, formatAmount } from "../../placement/amounts.js";
import type { Denial, Offer, Snapshot } from "./snapshot.js";

/** Some machines of one type from one place. */
export interface Batch {
  readonly offer: Pick<Offer, "backend" | "type"> & { readonly node?: { readonly allocatable: Amounts } | undefined };
  readonly count: number;
}

/** What is left under each limit, by its name. */
export type LimitRoom = Readonly<Record<string, Amounts>>;

interface Account {
  readonly name: string;
  readonly max: Amounts;
  readonly free: Record<string, number>;
  /** How much one machine of each type counts against the limit. */
  readonly each: Map<string, Amounts>;
  /** A gang waits for this limit, and those behind it wait too. */
  queued?: boolean;
}

export class SourceLimits {
  readonly #accounts = new Map<string, Account>();

  constructor({ offers = [], claims }: Pick<Snapshot, "claims"> & Partial<Pick<Snapshot, "offers">>) {
    for (const offer of offers) {
      if (!offer.limit) continue;
      const { name, max, used, each } = offer.limit;
      const free = Object.fromEntries(Object.entries(max).map(([key, amount]) => [key, amount - (used[key] ?? 0)]));
      const account = this.#accountOf(offer) ?? { name, max, free, each: new Map() };
      account.each.set(offer.type, each);
      this.#accounts.set(placeOf(offer), account);
    }
    for (const claim of this.#accounts.size > 0 ? claims : []) {
      const count = claim.spec.machines.filter((_, index) => !isGone(claim, index)).length;
      this.add([{ offer: { ...claim.spec.offer, backend: claim.spec.backend }, count }]);
    }
  }

  get room(): LimitRoom {
    return Object.fromEntries([...this.#accounts.values()].map(({ name, free }) => [name, { ...free }]));
  }

  /**
   * Why the limits do not allow these machines, if they do not. A negative count is a spare that exists already. With
   * `queues`, a denial also holds back later workloads.
   */
  refuse(batches: readonly Batch[], queues: boolean): Denial | undefined {
    for (const [account, wanted] of this.#totals(batches)) {
      const { name, max, free } = account;
      const over = Object.keys(max).filter((key) => (wanted[key] ?? 0) > Math.max(0, free[key] ?? 0));
      // An admin sets a limit to zero to stop purchases for a while, so the workload waits instead of failing.
      const never = over.find((key) => max[key] && (wanted[key] ?? 0) > (max[key] ?? 0));
      const resource = never ?? over[0];
      if (resource === undefined) {
        if (!account.queued) continue;
        const message = `An earlier workload waits for the limit of ${name}.`;
        return { phase: "Waiting", reason: "BehindOthers", message };
      }
      const [needed, limit] = [wanted, max].map((amounts) => formatAmount(amounts[resource] ?? 0));
      const facts = `Its machines have ${needed} ${resource}, and the limit of ${name} is ${limit}.`;
      if (never) return { phase: "Failed", reason: "AboveLimit", message: facts };
      account.queued ||= queues;
      const reason = resource.endsWith("/gpu") ? "GpuLimit" : "MachineLimit";
      return { phase: "Waiting", reason, message: `${facts} It waits for room there.` };
    }
    return undefined;
  }

  add(batches: readonly Batch[]): void {
    for (const [{ free }, total] of this.#totals(batches)) {
      for (const key of Object.keys(free)) free[key] = (free[key] ?? 0) - (total[key] ?? 0);
    }
  }

  /** Whether a gang waits for the limit that these machines count against. */
  isWanted({ offer }: Batch): boolean {
    return this.#accountOf(offer)?.queued === true;
  }

  #totals(batches: readonly Batch[]): Map<Account, Record<string, number>> {
    const totals = new Map<Account, Record<string, number>>();
    for (const { offer, count } of batches) {
      const account = this.#accountOf(offer);
      if (!account) continue;
      const total = totals.get(account) ?? {};
      // If the type is no longer offered, the Node that was predicted at its purchase is counted instead.
      addTo(total, account.each.get(offer.type) ?? offer.node?.allocatable ?? {}, count);
      totals.set(account, total);
    }
    return totals;
  }

  #accountOf(offer: Batch["offer"]): Account | undefined {
    return this.#accounts.get(placeOf(offer));
  }
}

/** Whether the orders together need more than a limit has left. */
export function exceeds(orders: ReadonlyArray<{ offer: Offer; count: number }>, room: LimitRoom = {}): boolean {
  const left: Record<string, Record<string, number>> = {};
  return orders.some(({ offer: { limit }, count }) => {
    const free = limit && room[limit.name];
    if (!limit || !free) return false;
    const rest = left[limit.name] ?? { ...free };
    left[limit.name] = rest;
    addTo(rest, limit.each, -count);
    return Object.keys(free).some((key) => limit.each[key] && (rest[key] ?? 0) < 0);
  });
}

function placeOf({ backend }: Batch["offer"]): string {
  return `${backend.type}/${backend.location}`;
}
