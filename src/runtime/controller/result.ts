import { SlipwayError } from "../../support/errors.js";

/** What a reconcile asks for next. Returning nothing means "wake me when something changes". */
// biome-ignore lint/suspicious/noConfusingVoidType: a reconcile with nothing to ask for just returns
export type Result = { readonly requeueAfterMs: number } | { readonly requeueAt: number } | undefined | void;

/** Runs the key again after `ms`, or sooner on a change. Every run must ask anew. */
export function requeueAfter(ms: number): Result {
  return { requeueAfterMs: Math.max(0, ms) };
}

/** Runs the key again at the earliest of these times (epoch milliseconds), if any is given. */
export function requeueAt(...times: readonly (number | undefined)[]): Result {
  const earliest = Math.min(...times.flatMap((time) => time ?? []));
  return Number.isFinite(earliest) ? { requeueAt: earliest } : undefined;
}

/** A failure that no retry can mend. The key waits for a change. */
export class TerminalError extends SlipwayError {
  override name = "TerminalError";
}
