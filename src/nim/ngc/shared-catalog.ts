import { unlessAborted } from "../../support/async.js";
import type { CatalogEntry } from "./catalog.js";
import type { NgcClient } from "./client.js";
import { NgcUnavailableError } from "./errors.js";

const MAX_AGE_MS = 15 * 60_000;
const MAX_RETRY_AFTER_MS = 3_600_000;

interface Fetch {
  readonly entries: Promise<CatalogEntry[]>;
  readonly cancel: AbortController;
  waiters: number;
  ended?: { readonly at: number; readonly holdMs?: number };
}

/** The public catalog, fetched once for all who ask at about the same time. It is the same for every key. */
export class SharedCatalog {
  readonly #ngc: NgcClient;
  #fetch: Fetch | undefined;

  constructor(ngc: NgcClient) {
    this.#ngc = ngc;
  }

  async get(maxAgeMs: number, signal: AbortSignal): Promise<readonly CatalogEntry[]> {
    const ended = this.#fetch?.ended;
    const stale = ended && performance.now() - ended.at >= (ended.holdMs ?? Math.min(maxAgeMs, MAX_AGE_MS));
    if (!this.#fetch || stale || this.#fetch.cancel.signal.aborted) this.#fetch = this.#start();
    const fetch = this.#fetch;
    fetch.waiters++;
    try {
      return await unlessAborted(fetch.entries, signal);
    } finally {
      if (--fetch.waiters === 0 && !fetch.ended) fetch.cancel.abort();
    }
  }

  #start(): Fetch {
    const cancel = new AbortController();
    const entries = this.#ngc.catalog(cancel.signal).then(
      (found) => {
        fetch.ended = { at: performance.now() };
        return found;
      },
      (error: unknown) => {
        // A failure is shared only for as long as NGC asked everyone to wait.
        const wait = error instanceof NgcUnavailableError ? error.retryAfterMs : undefined;
        fetch.ended = { at: performance.now(), holdMs: Math.min(wait ?? 0, MAX_RETRY_AFTER_MS) };
        throw error;
      },
    );
    const fetch: Fetch = { entries, cancel, waiters: 0 };
    return fetch;
  }
}
