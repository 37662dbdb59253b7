import { isHolding, type MachineGrant } from "../api/machine-grant.js";
import type { GrantReason } from "../api/reasons.js";
import { counted } from "../placement/shortfall.js";
import { getOrCreate, sum } from "../support/collections.js";
import type { CapacitySettings } from "./settings.js";

export interface Denial {
  readonly reason: GrantReason;
  readonly message: string;
}

type Pools = ReadonlyArray<{ readonly count: number; readonly gpus: number }>;
type Limits = Pick<CapacitySettings, "maxMachines" | "maxGpus" | "perNamespace" | "namespaces">;

interface Account {
  readonly name: string;
  readonly max: { readonly count: number | undefined; readonly gpus: number | undefined };
  readonly used: { count: number; gpus: number };
  /** An earlier owner waits for this limit. */
  blocked: boolean;
}

const MEASURES = [
  { key: "count", noun: "machine", reason: "MachineLimit" },
  { key: "gpus", noun: "GPU", reason: "GpuLimit" },
] as const;

/** What the limits still allow. Ask in queue order: an owner that must wait holds back those behind it. */
export class Budget {
  readonly #limits: Limits;
  readonly #cluster: Account;
  readonly #namespaces = new Map<string, Account>();

  constructor(limits: Limits, grants: readonly MachineGrant[]) {
    this.#limits = limits;
    this.#cluster = account("the cluster", limits);
    for (const { spec } of grants.filter(isHolding)) this.#charge(spec.owner.namespace, spec.pools);
  }

  /** Counts the whole demand as bought, or none of it and says why. */
  take(namespace: string, pools: Pools): Denial | undefined {
    // The namespace comes first, so that one that is over its own limit holds back no other.
    const checks = this.#accountsOf(namespace).flatMap((one) =>
      MEASURES.flatMap(({ key, noun, reason }) => {
        const [max, wanted] = [one.max[key], sum(pools.map((pool) => pool[key]))];
        if (max === undefined || wanted === 0) return [];
        const facts = `It needs ${counted(wanted, noun)}, and the limit for ${one.name} is ${max}`;
        return { account: one, reason, facts, never: wanted > max, over: one.used[key] + wanted > max };
      }),
    );
    const never = checks.find((check) => check.never);
    if (never) return { reason: "AboveLimit", message: `${never.facts}.` };
    const stop = checks.find((check) => check.over || check.account.blocked);
    if (!stop) return void this.#charge(namespace, pools);
    stop.account.blocked = true;
    return stop.over
      ? { reason: stop.reason, message: `${stop.facts}. It waits for others to give theirs back.` }
      : { reason: "BehindOthers", message: `An earlier workload waits for the limit of ${stop.account.name}.` };
  }

  #charge(namespace: string, pools: Pools): void {
    for (const { used } of this.#accountsOf(namespace)) {
      for (const { key } of MEASURES) used[key] += sum(pools.map((pool) => pool[key]));
    }
  }

  #accountsOf(namespace: string): Account[] {
    const { perNamespace, namespaces } = this.#limits;
    const own = getOrCreate(this.#namespaces, namespace, () =>
      account(`namespace ${namespace}`, { ...perNamespace, ...namespaces[namespace] }),
    );
    return [own, this.#cluster];
  }
}

function account(name: string, { maxMachines, maxGpus }: Limits["perNamespace"]): Account {
  return { name, max: { count: maxMachines, gpus: maxGpus }, used: { count: 0, gpus: 0 }, blocked: false };
}
