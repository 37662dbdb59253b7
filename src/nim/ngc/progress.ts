/**
 * Keeps the answers of a series of requests that was cut short. Under a rate limit, a series that always started over
 * might never finish.
 */
export class Progress<K, V> {
  #series: { readonly inputs: string; readonly startedAt: number; readonly answers: Map<K, V> } | undefined;

  get isUnfinished(): boolean {
    return this.#series !== undefined;
  }

  /** The answers so far, for the caller to add to. Other inputs, or a series older than `maxAgeMs`, start afresh. */
  resume(inputs: string, maxAgeMs: number): Map<K, V> {
    if (this.#series?.inputs !== inputs || Date.now() - this.#series.startedAt > maxAgeMs)
      this.#series = { inputs, startedAt: Date.now(), answers: new Map() };
    return this.#series.answers;
  }

  finish(): void {
    this.#series = undefined;
  }
}
