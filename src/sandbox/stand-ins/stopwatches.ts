/** Start times by key. The API server's own timestamps are too coarse for delays of less than a second. */
export class Stopwatches extends Map<string, number> {
  /** Milliseconds since the first call with this key. */
  elapsed(key: string): number {
    const start = this.get(key) ?? Date.now();
    this.set(key, start);
    return Date.now() - start;
  }
}
