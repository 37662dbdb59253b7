import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";
import pLimit from "p-limit";

/** Longer delays overflow Node's timers, which then fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Waits `ms`, or until `signal` aborts. It never rejects, so loops check the signal themselves. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return delay(Math.min(ms, MAX_TIMER_MS), undefined, { signal }).catch(() => undefined);
}

/** Calls `listener` on abort, at once if that has happened. Returns a function that unsubscribes. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  else signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve));
}

export interface Scope {
  readonly signal: AbortSignal;
  /** Aborts the scope and lets go of its parent and timer. */
  close(): void;
  /** Lets go of its parent and timer, so that it never aborts. */
  detach(): void;
}

/**
 * A signal that aborts with `parent`, at a deadline, or on `close()`.
 * `AbortSignal.any` would do, but on Node 20 it leaks through a long-lived parent.
 */
export function openScope(parent?: AbortSignal, deadline?: { ms: number; error: () => Error }): Scope {
  const controller = new AbortController();
  const unsubscribe = onAbort(parent, () => controller.abort(parent?.reason));
  const timer = deadline && setTimeout(() => controller.abort(deadline.error()), Math.min(deadline.ms, MAX_TIMER_MS));
  const detach = (): void => {
    unsubscribe();
    clearTimeout(timer);
  };
  return {
    signal: controller.signal,
    detach,
    close(): void {
      detach();
      controller.abort(CLOSED);
    },
  };
}

// Shared, because building an error for every finished scope shows in profiles.
const CLOSED = new DOMException("The operation has ended", "AbortError");

/** Settles as `work` does, or rejects with the signal's reason if that comes first. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const unsubscribe = onAbort(signal, () => reject(signal?.reason));
    work.then(resolve, reject).finally(unsubscribe);
  });
}

/** Lets a loop sleep until it is notified. A notification while it is awake is kept for the next wait. */
export class Notifier {
  #notified = false;
  #wake: (() => void) | undefined;

  notify(): void {
    this.#notified = true;
    this.#wake?.();
  }

  /** Resolves true when notified; false on abort or after `timeoutMs`. One waiter at a time. */
  async wait(signal?: AbortSignal, timeoutMs: number = MAX_TIMER_MS): Promise<boolean> {
    if (!this.#notified) {
      const scope = openScope(signal);
      this.#wake = scope.close;
      await pause(timeoutMs, scope.signal);
      scope.close();
    }
    const notified = this.#notified;
    this.#notified = false;
    return notified;
  }
}

/** Maps with at most `limit` calls in flight, keeping order. After a failure it starts no more, and lets the rest end. */
export async function mapConcurrently<T, R>(
  items: readonly T[],
  limit: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const failures: unknown[] = [];
  const limited = pLimit(limit);
  const attempt = async (item: T): Promise<unknown> =>
    failures.length === 0 && work(item).catch((error: unknown) => failures.push(error));
  const results = await Promise.all(items.map((item) => limited(attempt, item)));
  if (failures.length > 0) throw failures[0];
  return results as R[];
}

/** Returns a function to await in a long loop. Every 20 ms it lets I/O in, and throws if `signal` has aborted. */
export function timeSlicer(signal: AbortSignal): () => Promise<void> | undefined {
  let since = performance.now();
  const yieldTurn = async (): Promise<void> => {
    await nextTurn();
    signal.throwIfAborted();
    since = performance.now();
  };
  return () => (performance.now() - since > 20 ? yieldTurn() : undefined);
}
