import { backoffDelay, jitter } from "../../support/backoff.js";
import type { NimModel } from "../model.js";
import { NgcUnavailableError } from "../ngc/errors.js";
import type { ModelOutcome } from "../ngc/key.js";
import { Progress } from "../ngc/progress.js";

const MAX_DELAY_MS = 3_600_000;
/** How long the answers of an unfinished check or refresh are kept. */
export const PROGRESS_MAX_AGE_MS = 6 * MAX_DELAY_MS;
/** Accounts that may do their scheduled checks at once. The other workers stay free for new and changed ones. */
const ROUTINE_SLOTS = 2;

/** Holds back one step of one Account after a failure. New inputs are tried at once. */
class RetryGate {
  #last: { inputs: string; failures: number; notBefore: number; error: Error } | undefined;

  /** The last failure and the end of its back-off, if that has not passed and the inputs are the same. */
  standing(inputs: string, now: number): { notBefore: number; error: Error } | undefined {
    return this.#last?.inputs === inputs && now < this.#last.notBefore ? this.#last : undefined;
  }

  /** Returns when to try again. */
  failed(
    inputs: string,
    error: Error,
    { retryDelayMs: firstMs, now }: { retryDelayMs: number; now: () => number },
  ): number {
    const failures = this.#last?.inputs === inputs ? this.#last.failures + 1 : 1;
    const asked = error instanceof NgcUnavailableError ? (error.retryAfterMs ?? 0) : 0;
    const delay = Math.max(asked, jitter(backoffDelay({ firstMs, maxMs: MAX_DELAY_MS / 2 }, failures)));
    this.#last = { inputs, failures, error, notBefore: now() + Math.min(delay, MAX_DELAY_MS) };
    return this.#last.notBefore;
  }

  succeeded(): void {
    this.#last = undefined;
  }
}

/** What this process remembers of an Account. It only saves calls to NVIDIA, so losing it does no other harm. */
export class AccountPacing {
  readonly validation: RetryGate = new RetryGate();
  readonly refresh: RetryGate = new RetryGate();
  readonly probes: Progress<string, ModelOutcome<void>> = new Progress();
  readonly models: Progress<string, ModelOutcome<NimModel>> = new Progress();
  /** The revision of the key Secret that asked for a check, and whether that check is still owed. */
  forced: { readonly revision: string; owed: boolean } | undefined;
}

/** Lets only a few Accounts do scheduled work at a time. */
export class RoutineSlots {
  readonly #holders = new Set<string>();

  take(key: string): boolean {
    if (this.#holders.size < ROUTINE_SLOTS) this.#holders.add(key);
    return this.#holders.has(key);
  }

  release(key: string): void {
    this.#holders.delete(key);
  }
}
