import { backoffDelay } from "../support/backoff.js";
import type { Child } from "./process.js";

const BACKOFF = { firstMs: 1000, maxMs: 30_000 };
/** A program that has run this long starts its back-off anew. */
const HEALTHY_MS = 60_000;

/** Starts a program again when it exits, as a Deployment would, until `cancel` is called. */
export class Restarts {
  #watched: Child | undefined;
  #timer: NodeJS.Timeout | undefined;
  #failures = 0;

  /** Calls `restart` once after this child has exited. Watch the new child in turn. */
  watch(child: Child, restart: () => void): void {
    this.cancel();
    this.#watched = child;
    const since = Date.now();
    void child.exited.then(() => {
      if (this.#watched !== child) return;
      this.#failures = Date.now() - since > HEALTHY_MS ? 1 : this.#failures + 1;
      this.#timer = setTimeout(restart, backoffDelay(BACKOFF, this.#failures)).unref();
    });
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#watched = undefined;
  }
}
