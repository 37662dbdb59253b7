import type { RecentUse } from "../../api/queue-report.js";
import { averageUse } from "../../placement/order.js";
import { getOrCreate, sum } from "../../support/collections.js";

/** What each namespace runs and has run lately, which decides whose turn it is. */
export class UseTracker {
  readonly #use: Map<string, RecentUse>;
  /** The weight of each dispatched wrapper, by namespace and key. */
  readonly #running = new Map<string, Map<string, number>>();
  readonly #changed: Set<string>;

  /** `stored` is the use in each namespace's QueueReport, by which it survives a restart. */
  constructor(stored: ReadonlyArray<readonly [string, RecentUse]>) {
    this.#use = new Map(stored);
    this.#changed = new Set(this.#use.keys());
  }

  /** A weight of 0 says that the wrapper does not run. */
  set(namespace: string, key: string, weight: number): void {
    if (weight === (this.#running.get(namespace)?.get(key) ?? 0)) return;
    const own = getOrCreate(this.#running, namespace, () => new Map());
    if (weight > 0) own.set(key, weight);
    else own.delete(key);
    if (own.size === 0) this.#running.delete(namespace);
    this.#changed.add(namespace);
  }

  /** Brings the averages up to date with what `set` was told. */
  settle(now: number): void {
    for (const namespace of this.#changed) {
      const before = this.#use.get(namespace);
      const running = Math.round(sum([...(this.#running.get(namespace)?.values() ?? [])]) * 1000) / 1000;
      if (running === (before?.running ?? 0)) continue;
      this.#use.set(namespace, { running, average: averageUse(before, now), at: new Date(now).toISOString() });
    }
    this.#changed.clear();
  }

  get all(): ReadonlyMap<string, RecentUse> {
    return this.#use;
  }

  of(namespace: string, now: number): number {
    const use = this.#use.get(namespace);
    return (use?.running ?? 0) + averageUse(use, now);
  }
}
