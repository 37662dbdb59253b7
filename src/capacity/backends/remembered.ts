/** How long an answer from outside the cluster is reused, and how long a failure to get it. */
export const CATALOG_MS = 5 * 60_000;
export const CATALOG_RETRY_MS = 5000;

/** Spares a remote API the calls whose answer is recent. */
export class Remembered {
  readonly #entries = new Map<string, { value: Promise<unknown>; until: number }>();

  get<T>(key: string, load: () => Promise<T>, ms: number = CATALOG_MS): Promise<T> {
    const now = Date.now();
    for (const [other, { until }] of this.#entries) if (until <= now) this.#entries.delete(other);
    const known = this.#entries.get(key);
    if (known) return known.value as Promise<T>;
    const entry = { value: load(), until: now + ms };
    entry.value.catch(() => {
      entry.until = Date.now() + CATALOG_RETRY_MS;
    });
    this.#entries.set(key, entry);
    return entry.value;
  }

  forget(key: string): void {
    this.#entries.delete(key);
  }
}
