import { note, paint, printable } from "../terminal.js";

/** A wait that has not moved for this long is no longer ordinary. */
const STALL_MS = 60_000;

/** Prints the demo's progress on stderr, with the time since it began. */
export class ProgressLog {
  readonly #startedAt = performance.now();
  readonly #printed = new Set<string>();
  #stall: NodeJS.Timeout | undefined;

  get seconds(): number {
    return Math.round((performance.now() - this.#startedAt) / 1000);
  }

  step(title: string): void {
    clearTimeout(this.#stall);
    this.#printed.clear();
    note(`\n${paint("dim", `${this.seconds}s`.padStart(4))} ${paint("bold", title)}`);
  }

  detail(text: string): void {
    if (!this.#printed.has(text)) note(printable(text).replace(/^/gm, "       "));
    this.#printed.add(text);
  }

  /** Prints `progress` now, and `cause` only if nothing else happens for a long time. */
  waiting(progress: string, cause: string): void {
    this.detail(progress);
    clearTimeout(this.#stall);
    this.#stall = setTimeout(() => this.detail(`Still waiting: ${cause}`), STALL_MS).unref();
  }
}
