import { type Instance, MachineClaims } from "../../api/machine-claim.js";
import type { Stored } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import { type CacheReader, type Index, index, type Trigger, type View } from "../../runtime/index.js";
import { getOrCreate } from "../../support/collections.js";
import type { WatchedInstance } from "../backends/backend.js";
import { shutdownLeft } from "../usage/instances.js";

interface End {
  readonly launchedAt: string;
  readonly terminatedAt: string | undefined;
  /** By `performance.now()`. */
  readonly seenAt: number;
}

/**
 * Notes when a watch sees an instance end, because providers keep no record of one that is gone. The claim's reconcile
 * may come seconds later, or much later if it fails, and a short-lived instance is gone by then without a trace.
 */
export class EndedInstances {
  readonly triggers: readonly Trigger[];
  readonly #byClaim: readonly Index<WatchedInstance>[];
  /** By the name of the claim, and then of the instance. */
  readonly #ends = new Map<string, Map<string, End>>();

  constructor(views: readonly View<WatchedInstance>[]) {
    this.triggers = views.map((view) => ({ view, keys: (before, after, cache) => this.#note(before, after, cache) }));
    this.#byClaim = views.map((view) => index(view, ({ claim }) => [claim]));
  }

  of(claim: string, now: number): Required<Instance>[] {
    return [...(this.#ends.get(claim) ?? [])].map(([name, end]) => {
      const goneAt = now - (performance.now() - end.seenAt);
      const terminatedAt = shutdownLeft(end, goneAt) > 0 ? end.terminatedAt : undefined;
      return { name, from: end.launchedAt, to: terminatedAt ?? timestamp(goneAt) };
    });
  }

  /** Whether a watch still shows one of the claim's instances as running. */
  showsRunning(claim: string, cache: CacheReader): boolean {
    const shown = this.#byClaim.flatMap((byClaim) => cache.lookup(byClaim, claim));
    return shown.some(({ launchedAt, terminatedAt }) => launchedAt && !terminatedAt);
  }

  /** Forgets those of the ends that a claim's status has taken in. */
  recorded(claim: string, ends: readonly Required<Instance>[], inStatus: readonly Instance[]): void {
    for (const { name } of ends) {
      if (!inStatus.some((instance) => instance.name === name && !instance.to)) this.#ends.get(claim)?.delete(name);
    }
  }

  forget(claim: string): void {
    this.#ends.delete(claim);
  }

  #note(
    before: Stored<WatchedInstance> | undefined,
    after: Stored<WatchedInstance> | undefined,
    cache: CacheReader,
  ): string[] {
    const { claim, metadata } = after ?? (before as Stored<WatchedInstance>);
    if (!claim || !cache.get(MachineClaims, claim)) return [];
    const ends = getOrCreate(this.#ends, claim, () => new Map<string, End>());
    const { launchedAt, terminatedAt } = before ?? {};
    if (after?.launchedAt) ends.delete(metadata.name);
    else if (launchedAt) ends.set(metadata.name, { launchedAt, terminatedAt, seenAt: performance.now() });
    return [claim];
  }
}
