// The limits on machines and GPUs: of the cluster, of each namespace, and the admin's named ones.
import type { LimitUse, NamespaceRules } from "../../api/machine-catalog.js";
import { isGone, type MachineClaim, payerOf } from "../../api/machine-claim.js";
import { matchesSelector } from "../../kube/selector.js";
import { counted } from "../../placement/shortfall.js";
import { getOrCreate, sum } from "../../support/collections.js";
import type { CapacitySettings } from "../settings.js";
import type { Denial, Snapshot } from "./snapshot.js";
import { type Batch, SourceLimits } from "./source-limits.js";

/** Machines of one kind that count against a namespace. */
export interface Charge {
  readonly namespace: string;
  readonly machines: number;
  /** The GPUs of all the machines together. */
  readonly gpus: number;
  readonly gpuModel?: string | undefined;
  readonly offer: Batch["offer"];
}

type Settings = Pick<CapacitySettings, "maxMachines" | "maxGpus" | "perNamespace" | "namespaces" | "limits">;
type Maximums = Pick<NamespaceRules, "maxMachines" | "maxGpus">;

interface Account {
  readonly scope: string;
  /** Its name in messages, such as "the cluster". */
  readonly name: string;
  readonly max: Readonly<Record<LimitUse["measure"], number | undefined>>;
  readonly used: Record<LimitUse["measure"], number>;
  covers(charge: Pick<Charge, "namespace">): boolean;
  readonly gpuModel?: string | undefined;
  /** True if the limit covers every namespace. */
  readonly shared?: boolean;
  /** Set once a workload has been denied by this limit. With `queue`, the workloads behind it must wait too. */
  wanted?: "queue" | "room";
}

const MEASURES = [
  { measure: "machines", noun: "machine", reason: "MachineLimit" },
  { measure: "gpus", noun: "GPU", reason: "GpuLimit" },
] as const;

/** What the limits still allow. Ask in queue order: a gang that must wait holds back those behind it. */
export class Limits {
  readonly ofSources: SourceLimits;
  readonly #settings: Settings;
  readonly #named: readonly Account[];
  readonly #cluster: Account;
  readonly #byNamespace = new Map<string, Account[]>();

  constructor(snapshot: Pick<Snapshot, "claims" | "namespaces"> & { settings: Settings; offers?: Snapshot["offers"] }) {
    const { settings, claims, namespaces } = snapshot;
    this.ofSources = new SourceLimits(snapshot);
    this.#settings = settings;
    this.#cluster = account("cluster", "the cluster", settings);
    this.#named = Object.entries(settings.limits).map(([name, limit]) => ({
      ...account(`limit/${name}`, name, limit),
      shared: Object.keys(limit.namespaceLabels).length === 0,
      gpuModel: limit.gpuModel,
      covers: ({ namespace }) =>
        matchesSelector({ matchLabels: limit.namespaceLabels }, namespaces.get(namespace)?.labels),
    }));
    for (const claim of claims) {
      for (const index of claim.spec.machines.keys()) if (!isGone(claim, index)) this.#add([chargeOf(claim, index)]);
    }
  }

  /**
   * Counts all of `wanted` as bought, or none of it and returns why. `freed` are spares that pass to the new holder,
   * and so stop counting for their last one. With `queues`, a denial also holds back later workloads.
   */
  take(wanted: readonly Charge[], { queues, freed = [] }: { queues: boolean; freed?: Charge[] }): Denial | undefined {
    // The namespace's own limit is checked first, so that a namespace that is over it holds back no other.
    const checks = this.#accountsOf(wanted[0]?.namespace ?? "").flatMap((one) =>
      MEASURES.flatMap(({ measure, noun, reason }) => {
        const totalOf = (charges: readonly Charge[]): number =>
          sum(charges.map((charge) => (counts(one, charge) ? charge[measure] : 0)));
        const [max, more] = [one.max[measure], totalOf(wanted)];
        if (max === undefined || more === 0) return [];
        const facts = `It needs ${counted(more, noun)}, and the limit for ${one.name} is ${max}`;
        const over = one.used[measure] - totalOf(freed) + more > max;
        // An admin sets a limit to zero to stop purchases for a while, so the workload waits instead of failing.
        return { account: one, reason, facts, closed: max === 0, never: max > 0 && more > max, over };
      }),
    );
    const never = checks.find((check) => check.never);
    if (never) return { phase: "Failed", reason: "AboveLimit", message: `${never.facts}.` };
    const stop = checks.find((check) => check.over || check.account.wanted === "queue");
    if (!stop) {
      const batches = [...wanted.map((one) => batchOf(one)), ...freed.map((one) => batchOf(one, -1))];
      const denial = this.ofSources.refuse(batches, queues);
      if (denial) return denial;
      this.ofSources.add(batches);
      this.#add(freed, -1);
      return void this.#add(wanted);
    }
    stop.account.wanted = queues ? "queue" : (stop.account.wanted ?? "room");
    if (!stop.over) {
      const message = `An earlier workload waits for the limit of ${stop.account.name}.`;
      return { phase: "Waiting", reason: "BehindOthers", message };
    }
    const until = stop.closed ? "an administrator to raise it" : "others to give theirs back";
    return { phase: "Waiting", reason: stop.reason, message: `${stop.facts}. It waits for ${until}.` };
  }

  /** Whether somebody waits for a limit that this charge counts against. */
  isWanted(charge: Charge): boolean {
    if (this.ofSources.isWanted(batchOf(charge))) return true;
    return this.#accountsOf(charge.namespace).some((one) => one.wanted && counts(one, charge));
  }

  /** The use of the cluster-wide limits or, given a namespace, of the other limits that cover it. */
  use(namespace?: string): LimitUse[] {
    const shared = [this.#cluster, ...this.#named.filter((one) => one.shared)];
    const accounts =
      namespace === undefined ? shared : this.#accountsOf(namespace).filter((one) => !shared.includes(one));
    return accounts.flatMap(({ scope, max, used }) =>
      MEASURES.flatMap(({ measure }) => {
        const limit = max[measure];
        return limit === undefined ? [] : { scope, measure, limit, used: used[measure] };
      }),
    );
  }

  #add(charges: readonly Charge[], times = 1): void {
    for (const charge of charges) {
      for (const { used } of this.#accountsOf(charge.namespace).filter((one) => counts(one, charge))) {
        for (const { measure } of MEASURES) used[measure] += times * charge[measure];
      }
    }
  }

  #accountsOf(namespace: string): Account[] {
    return getOrCreate(this.#byNamespace, namespace, () => [
      {
        ...account(`namespace/${namespace}`, `namespace ${namespace}`, rulesFor(this.#settings, namespace)),
        covers: (charge) => charge.namespace === namespace,
      },
      ...this.#named.filter((one) => one.covers({ namespace })),
      this.#cluster,
    ]);
  }
}

export function chargeOf({ spec }: MachineClaim, index: number): Charge {
  const { gpus, gpuModel } = spec.offer;
  const offer = { ...spec.offer, backend: spec.backend };
  return { namespace: payerOf(spec.machines[index])?.namespace ?? "", machines: 1, gpus, gpuModel, offer };
}

function batchOf({ offer, machines }: Charge, times = 1): Batch {
  return { offer, count: machines * times };
}

/** What the settings say about one namespace. */
export function rulesFor(
  { perNamespace, namespaces }: Pick<Settings, "perNamespace" | "namespaces">,
  namespace: string,
): NamespaceRules {
  return { ...perNamespace, ...(Object.hasOwn(namespaces, namespace) && namespaces[namespace]) };
}

/** Whether `A100` or `NVIDIA-A100-SXM4-40GB` is a GPU of the model `a100`. */
function isModel(gpuModel: string | undefined, wanted: string): boolean {
  const words = (text: string): string => `-${text.toLowerCase().replace(/[^a-z\d]+/g, "-")}-`;
  return gpuModel !== undefined && words(gpuModel).includes(words(wanted));
}

function counts({ covers, gpuModel }: Account, charge: Charge): boolean {
  return covers(charge) && (gpuModel === undefined || isModel(charge.gpuModel, gpuModel));
}

function account(scope: string, name: string, { maxMachines, maxGpus }: Maximums): Account {
  const max = { machines: maxMachines, gpus: maxGpus };
  return { scope, name, max, used: { machines: 0, gpus: 0 }, covers: () => true };
}
