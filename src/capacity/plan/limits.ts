import { isGone, type MachineClaim } from "../../api/machine-claim.js";
import { counted } from "../../placement/shortfall.js";
import { getOrCreate, sum } from "../../support/collections.js";
import type { CapacitySettings } from "../settings.js";
import type { Denial } from "./snapshot.js";

/** Machines, and the GPUs in all of them. */
export interface Quantities {
  readonly count: number;
  readonly gpus: number;
}

type Settings = Pick<CapacitySettings, "maxMachines" | "maxGpus" | "perNamespace" | "namespaces">;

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

/** What the limits still allow. Ask in queue order: a gang that must wait holds back those behind it. */
export class Limits {
  readonly #settings: Settings;
  readonly #cluster: Account;
  readonly #namespaces = new Map<string, Account>();

  constructor(settings: Settings, claims: readonly MachineClaim[]) {
    this.#settings = settings;
    this.#cluster = account("the cluster", settings);
    for (const claim of claims) {
      for (const [index, { holder }] of claim.spec.machines.entries()) {
        if (!isGone(claim, index))
          this.#charge(holder?.owner.namespace ?? "", [{ count: 1, gpus: claim.spec.offer.gpus }]);
      }
    }
  }

  /** Counts all of the machines as bought, or none of them and says why. With `queues`, a denial holds back others. */
  take(namespace: string, wanted: readonly Quantities[], { queues }: { queues: boolean }): Denial | undefined {
    // The namespace comes first, so that one that is over its own limit holds back no other.
    const checks = this.#accountsOf(namespace).flatMap((one) =>
      MEASURES.flatMap(({ key, noun, reason }) => {
        const [max, more] = [one.max[key], sum(wanted.map((entry) => entry[key]))];
        if (max === undefined || more === 0) return [];
        const facts = `It needs ${counted(more, noun)}, and the limit for ${one.name} is ${max}`;
        return { account: one, reason, facts, never: more > max, over: one.used[key] + more > max };
      }),
    );
    const never = checks.find((check) => check.never);
    if (never) return { phase: "Failed", reason: "AboveLimit", message: `${never.facts}.` };
    const stop = checks.find((check) => check.over || check.account.blocked);
    if (!stop) return void this.#charge(namespace, wanted);
    if (queues) stop.account.blocked = true;
    if (stop.over) {
      return {
        phase: "Waiting",
        reason: stop.reason,
        message: `${stop.facts}. It waits for others to give theirs back.`,
      };
    }
    const message = `An earlier workload waits for the limit of ${stop.account.name}.`;
    return { phase: "Waiting", reason: "BehindOthers", message };
  }

  #charge(namespace: string, bought: readonly Quantities[]): void {
    for (const { used } of this.#accountsOf(namespace)) {
      for (const { key } of MEASURES) used[key] += sum(bought.map((entry) => entry[key]));
    }
  }

  #accountsOf(namespace: string): Account[] {
    const own = getOrCreate(this.#namespaces, namespace, () =>
      account(`namespace ${namespace}`, rulesFor(this.#settings, namespace)),
    );
    return [own, this.#cluster];
  }
}

/** What the settings say about one namespace. */
export function rulesFor({ perNamespace, namespaces }: Settings, namespace: string): Settings["perNamespace"] {
  return { ...perNamespace, ...(Object.hasOwn(namespaces, namespace) && namespaces[namespace]) };
}

function account(
  name: string,
  { maxMachines, maxGpus }: Pick<Settings["perNamespace"], "maxMachines" | "maxGpus">,
): Account {
  return { name, max: { count: maxMachines, gpus: maxGpus }, used: { count: 0, gpus: 0 }, blocked: false };
}
