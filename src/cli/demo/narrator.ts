import { note, paint, printable } from "../terminal.js";

/** Tells the demo's story on stderr, with the time since it began. */
export class Narrator {
  readonly #startedAt = performance.now();
  #lastDetail = "";

  get seconds(): number {
    return Math.round((performance.now() - this.#startedAt) / 1000);
  }

  step(title: string): void {
    note(`\n${paint("dim", `${this.seconds}s`.padStart(4))} ${paint("bold", title)}`);
  }

  detail(text: string): void {
    if (text !== this.#lastDetail) note(printable(text).replace(/^/gm, "       "));
    this.#lastDetail = text;
  }
}
