import { type Instance, MachineClaims } from "../../api/machine-claim.js";
import type { Stored } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import type { Trigger, View } from "../../runtime/index.js";
import { getOrCreate } from "../../support/collections.js";
import type { WatchedInstance } from "../backends/backend.js";

interface End {
  readonly launchedAt: string;
  /** By `performance.now()`. */
  readonly seenAt: number;
}

/**
 * Notes when a watch sees an instance end, because providers keep no record of that. The claim's reconcile may come
 * seconds later, or much later if it fails, and a short-lived instance is gone by then without a trace.
 */
export class EndedInstances {
  /** By the name of the claim, and then of the instance. */
  readonly #ends = new Map<string, Map<string, End>>();

  triggerFor(view: View<WatchedInstance>): Trigger {
    return {
      view,
      keys: (before: Stored<WatchedInstance> | undefined, after: Stored<WatchedInstance> | undefined, cache) => {
        const { claim, metadata } = after ?? (before as Stored<WatchedInstance>);
        if (!claim || !cache.get(MachineClaims, claim)) return [];
        const ends = getOrCreate(this.#ends, claim, () => new Map<string, End>());
        if (after?.launchedAt) ends.delete(metadata.name);
        else if (before?.launchedAt)
          ends.set(metadata.name, { launchedAt: before.launchedAt, seenAt: performance.now() });
        return [claim];
      },
    };
  }

  of(claim: string, now: number): Required<Instance>[] {
    return [...(this.#ends.get(claim) ?? [])].map(([name, { launchedAt, seenAt }]) => {
      return { name, from: launchedAt, to: timestamp(now - (performance.now() - seenAt)) };
    });
  }

  /** Forgets the ends that a claim's status now has. */
  recorded(claim: string, instances: readonly Instance[]): void {
    for (const { name, to } of instances) if (name && to) this.#ends.get(claim)?.delete(name);
  }

  forget(claim: string): void {
    this.#ends.delete(claim);
  }
}
