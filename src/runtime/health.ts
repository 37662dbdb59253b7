import { messageOf } from "../support/errors.js";
import type { Logger } from "./log.js";

/** What the probes report. */
export class Health {
  readonly #log: Logger;
  readonly #dead: string[] = [];
  readonly #awaited = new Set<string>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** Watches over a loop that should run until `signal` aborts. If it ends sooner, only a restart helps. */
  async supervise(name: string, loop: Promise<unknown>, signal: AbortSignal): Promise<void> {
    const error = await loop.then(
      () => "it returned",
      (failure: unknown) => failure,
    );
    if (signal.aborted) return;
    this.#log.error({ error, loop: name }, "a loop has died");
    this.#dead.push(`${name} has died: ${messageOf(error)}`);
  }

  /** Keeps the process unready, for `reason`, until the returned function is called. */
  holdUnready(reason: string): () => void {
    this.#awaited.add(reason);
    return () => this.#awaited.delete(reason);
  }

  get livenessProblems(): readonly string[] {
    return this.#dead;
  }

  get readinessProblems(): readonly string[] {
    return [...this.#dead, ...this.#awaited];
  }
}
