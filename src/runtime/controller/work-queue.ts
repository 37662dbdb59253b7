import { MAX_TIMER_MS } from "../../support/async.js";
import { type BackoffPolicy, backoffDelay } from "../../support/backoff.js";

/** Real changes go before the keys of a first list or a resync. */
export type Priority = "change" | "routine";

export interface WorkQueueOptions {
  readonly concurrency: number;
  /** Never rejects. `waitedMs` is how long the key was ready before a worker took it. */
  readonly work: (key: string, waitedMs: number) => Promise<void>;
  readonly backoff?: BackoffPolicy | undefined;
  readonly onAdd?: () => void;
}

const DEFAULT_BACKOFF: BackoffPolicy = { firstMs: 5, maxMs: 1_000_000 };

/** Keys, not events: duplicates merge, no key runs twice at once, and one added while it runs runs again. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  /** When each key became ready. Maps keep insertion order, which makes them queues. */
  readonly #ready: Record<Priority, Map<string, number>> = { change: new Map(), routine: new Map() };
  readonly #running = new Map<string, { startedAt: number; done: Promise<void>; again?: Priority }>();
  readonly #delayed = new Map<string, { dueAt: number; timer: NodeJS.Timeout }>();
  readonly #failures = new Map<string, number>();
  #scheduled = false;
  #closed = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  get depth(): number {
    return this.#ready.change.size + this.#ready.routine.size;
  }

  /** How long each run under way has taken so far. */
  get runningMs(): number[] {
    return [...this.#running.values()].map(({ startedAt }) => performance.now() - startedAt);
  }

  add(key: string, priority: Priority = "change"): void {
    if (this.#closed) return;
    const running = this.#running.get(key);
    if (running) {
      if (running.again !== "change") running.again = priority;
      return;
    }
    const { change, routine } = this.#ready;
    if (change.has(key) || (priority === "routine" && routine.has(key))) return;
    if (!routine.has(key)) this.#options.onAdd?.();
    this.#ready[priority].set(key, routine.get(key) ?? performance.now());
    if (priority === "change") routine.delete(key);
    this.#schedule();
  }

  /** Of two delays for one key, the earlier wins. */
  addAfter(key: string, ms: number): void {
    const delay = Math.min(Math.max(ms, 0), MAX_TIMER_MS);
    const dueAt = performance.now() + delay;
    if (this.#closed || (this.#delayed.get(key)?.dueAt ?? Number.POSITIVE_INFINITY) <= dueAt) return;
    this.#cancelDelay(key);
    const timer = setTimeout(() => {
      this.#delayed.delete(key);
      this.add(key);
    }, Math.ceil(delay));
    this.#delayed.set(key, { dueAt, timer });
  }

  /** Adds the key after a delay that doubles with each call, until `forget`. */
  retry(key: string): void {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    this.addAfter(key, backoffDelay(this.#options.backoff ?? DEFAULT_BACKOFF, failures));
  }

  forget(key: string): void {
    this.#failures.delete(key);
  }

  /** Takes no more keys, and resolves when the runs under way have ended. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const key of this.#delayed.keys()) this.#cancelDelay(key);
    this.#ready.change.clear();
    this.#ready.routine.clear();
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  // Waiting for the end of this turn of the event loop merges a burst of events, and lets I/O in between runs.
  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      for (const ready of [this.#ready.change, this.#ready.routine]) {
        for (const [key, readyAt] of ready) {
          if (this.#running.size >= this.#options.concurrency) return;
          ready.delete(key);
          this.#start(key, readyAt);
        }
      }
    });
  }

  #start(key: string, readyAt: number): void {
    // This run sees the newest state, and asks for its own next one.
    this.#cancelDelay(key);
    const startedAt = performance.now();
    const done = Promise.resolve()
      .then(() => this.#options.work(key, startedAt - readyAt))
      .finally(() => {
        const again = this.#running.get(key)?.again;
        this.#running.delete(key);
        if (again) this.add(key, again);
        this.#schedule();
      });
    this.#running.set(key, { startedAt, done });
  }

  #cancelDelay(key: string): void {
    clearTimeout(this.#delayed.get(key)?.timer);
    this.#delayed.delete(key);
  }
}
