// What a key is good for. Personal and service keys start with "nvapi-"; all others are legacy keys.
import { mapConcurrently } from "../../support/async.js";
import type { NimModel } from "../model.js";
import type { CatalogEntry } from "./catalog.js";
import type { NgcClient } from "./client.js";
import { KeyRejectedError, ModelDeniedError, NgcUnavailableError } from "./errors.js";

/** After this many failures in a row NGC is down, and asking about the other models would only add to its load. */
const OUTAGE_AFTER = 8;

export function isLegacyKey(key: string): boolean {
  return !key.startsWith("nvapi-");
}

/** Resolves if the key is good. `catalog` is asked only for a legacy key, which is good if it can pull any model. */
export async function validateKey(
  ngc: NgcClient,
  key: string,
  catalog: () => Promise<readonly CatalogEntry[]>,
  signal?: AbortSignal,
  answers?: Answers<void>,
): Promise<void> {
  if (!/^[\x21-\x7e]{1,4096}$/.test(key))
    throw new KeyRejectedError("the key holds spaces or other characters that no NGC key has");
  if (!isLegacyKey(key)) return ngc.checkKey(key, signal);

  const entries = await catalog();
  const probe = withCircuitBreaker((entry) => ngc.probeManifest(key, entry, signal), answers);
  let doubt =
    entries.length === 0 ? new NgcUnavailableError("the catalog is empty, so the key cannot be tried") : undefined;
  for (const entry of entries) {
    const outcome = await probe(entry);
    if ("value" in outcome) return;
    if (outcome.error instanceof NgcUnavailableError) doubt = outcome.error;
  }
  throw doubt ?? new KeyRejectedError(`the key was rejected: it can pull none of the ${entries.length} models`);
}

export type ModelOutcome<T> = { readonly entry: CatalogEntry } & (
  | { readonly value: T }
  | { readonly error: ModelDeniedError | NgcUnavailableError }
);

/** The outcomes that NGC has given already, by `resourceId`. It is not asked about those models again. */
export type Answers<T> = Map<string, ModelOutcome<T>>;

export async function fetchModels(
  ngc: NgcClient,
  key: string,
  entries: readonly CatalogEntry[],
  signal?: AbortSignal,
  answers?: Answers<NimModel>,
): Promise<ModelOutcome<NimModel>[]> {
  const bearer = isLegacyKey(key) ? await ngc.exchangeKey(key, signal) : key;
  return mapConcurrently(
    entries,
    ngc.concurrency,
    withCircuitBreaker((entry) => ngc.modelInfo(bearer, entry, signal), answers),
  );
}

export function probeManifests(
  ngc: NgcClient,
  key: string,
  entries: readonly CatalogEntry[],
  signal?: AbortSignal,
): Promise<ModelOutcome<void>[]> {
  return mapConcurrently(
    entries,
    ngc.concurrency,
    withCircuitBreaker((entry) => ngc.probeManifest(key, entry, signal)),
  );
}

/** Turns one model's failure into an outcome, and stops asking once NGC says to wait or seems down. */
function withCircuitBreaker<T>(
  ask: (entry: CatalogEntry) => Promise<T>,
  answers?: Answers<T>,
): (entry: CatalogEntry) => Promise<ModelOutcome<T>> {
  let failuresInARow = 0;
  let stoppedBy: NgcUnavailableError | undefined;
  const settle = (outcome: ModelOutcome<T>): ModelOutcome<T> => {
    answers?.set(outcome.entry.resourceId, outcome);
    return outcome;
  };
  return async (entry) => {
    const settled = answers?.get(entry.resourceId);
    if (settled) return settled;
    if (stoppedBy) return { entry, error: stoppedBy };
    try {
      const value = await ask(entry);
      failuresInARow = 0;
      return settle({ entry, value });
    } catch (error) {
      if (error instanceof ModelDeniedError) return settle({ entry, error });
      if (!(error instanceof NgcUnavailableError)) throw error;
      if (++failuresInARow >= OUTAGE_AFTER || error.retryAfterMs !== undefined) stoppedBy = error;
      return { entry, error };
    }
  };
}
