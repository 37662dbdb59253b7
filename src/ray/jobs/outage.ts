import { pause } from "../../support/async.js";
import { backoffDelay } from "../../support/backoff.js";
import { isOutage } from "./errors.js";

const PATIENCE_MS = 5 * 60_000;

/** Repeats a read while the dashboard is unreachable, for up to five minutes. */
export async function retryDuringOutage<T>(read: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let failures = 1; ; failures++) {
    try {
      return await read();
    } catch (error) {
      if (!isOutage(error) || performance.now() > deadline) throw error;
      await pause(backoffDelay({ firstMs: 100, maxMs: 5000 }, failures), signal);
    }
  }
}
