import { claimNameOf } from "../../../api/machine-claim.js";
import type { Stored, StringMap } from "../../../kube/objects.js";
import { sum } from "../../../support/collections.js";
import { SlipwayError } from "../../../support/errors.js";
import { isRecord, tryParseJson } from "../../../support/json.js";
import type { Claim } from "../backend.js";
import type { AnyMachine, ScalableSet } from "./dialect.js";
import { isLive, machinesOf, type SetAccess, setRef } from "./machines.js";

/** Annotation on a reused set: a `Ledger` as JSON. It changes in the same write as the replicas. */
const REUSE_ANNOTATION = "slipway.dev/reuse";

export interface Hold {
  /** How many of the set's replicas are this claim's. It is 0 once the set has been scaled down again. */
  readonly count: number;
  /** True if the claim wants to shrink, but has to wait. */
  readonly ending?: boolean;
}

interface Ledger {
  /** The set's replicas as we last wrote them. */
  readonly replicas: number;
  /** Uids of the Machines that are the set's own. */
  readonly baseline: readonly string[];
  /** By the name of the claim. */
  readonly holds: Readonly<Record<string, Hold>>;
}

/** A set whose replicas are shared between its admin and any number of claims, as it is right now. */
export class SharedSet {
  readonly #access: SetAccess;
  set: Stored<ScalableSet>;
  machines: AnyMachine[];
  ledger: Ledger;

  private constructor(access: SetAccess, set: Stored<ScalableSet>, machines: AnyMachine[]) {
    this.#access = access;
    this.set = set;
    this.machines = machines;
    this.ledger = ledgerOf(set) ?? { replicas: this.replicas, baseline: [], holds: {} };
  }

  static async read(access: SetAccess, claim: Claim): Promise<SharedSet | undefined> {
    const set = await access.client.find(access.dialect.sets, setRef(claim));
    return set && new SharedSet(access, set, await machinesOf(access, setRef(claim), set));
  }

  get replicas(): number {
    return this.set.spec.replicas ?? 1;
  }

  /** The set's controller has nothing left to create or delete. */
  get settled(): boolean {
    const live = this.machines.filter(isLive);
    return live.length === this.replicas && !this.#access.dialect.isRollingOut?.(this.set, live);
  }

  /**
   * Someone else has lowered the replicas, and we cannot know whose Machines they meant to remove. Replicas that
   * someone else adds are simply theirs.
   */
  get shrunk(): boolean {
    return this.replicas < this.ledger.replicas;
  }

  claimedBy(id: string): AnyMachine[] {
    return this.machines.filter(({ metadata }) => claimNameOf(metadata.labels) === id);
  }

  holdOf({ metadata }: AnyMachine): Hold | undefined {
    return this.ledger.holds[claimNameOf(metadata.labels) ?? ""];
  }

  /** Live Machines that no claim has. */
  get unclaimed(): AnyMachine[] {
    return this.machines.filter((machine) => isLive(machine) && !claimNameOf(machine.metadata.labels));
  }

  /** Unclaimed Machines that have appeared since the baseline was taken, oldest first. */
  get newcomers(): AnyMachine[] {
    const fresh = this.unclaimed.filter(({ metadata }) => !this.ledger.baseline.includes(metadata.uid));
    return fresh.sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
  }

  /** Counts new Machines as the set's own while it has fewer than it should, before any go to a claim. */
  async refillBaseline(): Promise<void> {
    const { newcomers } = this;
    const own = this.unclaimed.filter((machine) => !newcomers.includes(machine));
    const slots = this.replicas - sum(Object.values(this.ledger.holds).map(({ count }) => count));
    const refill = newcomers.slice(0, Math.max(0, slots - own.length));
    if (refill.length > 0) await this.write({ baseline: [...own, ...refill] });
  }

  /** One write, which fails if the set has changed since it was read. A hold of undefined is dropped. */
  async write(change: {
    add?: number;
    baseline?: readonly AnyMachine[];
    hold?: readonly [id: string, hold: Hold | undefined];
    dropLabel?: string;
  }): Promise<void> {
    const { add = 0, baseline, hold, dropLabel } = change;
    const holds = { ...this.ledger.holds };
    // If a hold is dropped while it still has replicas, someone else has removed those, so we no longer expect them.
    const forgiven = hold && !hold[1] ? (holds[hold[0]]?.count ?? 0) : 0;
    if (hold?.[1]) holds[hold[0]] = hold[1];
    else if (hold) delete holds[hold[0]];
    const ledger: Ledger = {
      replicas: Math.max(this.replicas, this.ledger.replicas - forgiven) + add,
      baseline: baseline?.map(({ metadata }) => metadata.uid) ?? this.ledger.baseline,
      holds,
    };
    const annotations = { [REUSE_ANNOTATION]: Object.keys(holds).length > 0 ? JSON.stringify(ledger) : null };
    const labels = dropLabel ? { [dropLabel]: null } : undefined;
    this.set = await this.#access.client.patch(this.#access.dialect.sets, this.set, {
      metadata: { resourceVersion: this.set.metadata.resourceVersion, annotations, labels },
      spec: { replicas: this.replicas + add },
    });
    this.ledger = ledger;
  }

  async patchMachine(
    machine: AnyMachine,
    { spec, ...metadata }: { labels: StringMap; spec?: object | undefined },
  ): Promise<void> {
    const { client, dialect } = this.#access;
    const { resourceVersion } = machine.metadata;
    const patched = await client.patch(dialect.machines, machine, { metadata: { ...metadata, resourceVersion }, spec });
    this.machines = this.machines.map((other) => (other === machine ? patched : other));
  }
}

function ledgerOf({ metadata }: ScalableSet): Ledger | undefined {
  const text = metadata.annotations?.[REUSE_ANNOTATION];
  if (text === undefined) return undefined;
  const ledger = tryParseJson(text);
  if (isRecord(ledger) && isRecord(ledger.holds) && Array.isArray(ledger.baseline)) return ledger as unknown as Ledger;
  throw new SlipwayError(`the annotation ${REUSE_ANNOTATION} of ${metadata.name} is damaged`);
}
