// What goes into an Account's catalog ConfigMap.
import type { ConfigMap } from "../../api/core.js";
import { keyOf, type ObjectRef, type StringMap } from "../../kube/objects.js";
import { sum } from "../../support/collections.js";
import { InvalidInputError } from "../../support/errors.js";
import { digest, tryParseJson } from "../../support/json.js";
import { formatBytes, MiB } from "../../support/streams.js";
import { type NimModel, toModel } from "../model.js";
import { NgcUnavailableError } from "../ngc/errors.js";
import type { ModelOutcome } from "../ngc/key.js";

/** On the ConfigMap: a digest of the model list and the data, by which a change to either is noticed. */
export const SEAL_ANNOTATION = "slipway.dev/nim-catalog";

export function sealOf(wanted: readonly string[], data: StringMap | undefined): string {
  return digest([wanted.toSorted(), data ?? {}]);
}

/**
 * The names of the models to keep; an empty list keeps all. A list that cannot be read throws, so that it never opens
 * the whole catalog.
 */
export function parseModelList(ref: ObjectRef, configMap: ConfigMap | undefined): string[] {
  if (!configMap) throw new InvalidInputError(`The model list ConfigMap ${keyOf(ref)} does not exist`);
  const names = tryParseJson(configMap.data?.models?.trim() ?? "");
  if (Array.isArray(names) && names.every((name) => typeof name === "string")) return names.map((name) => name.trim());
  throw new InvalidInputError(`The field "models" of ConfigMap ${keyOf(ref)} is not a JSON list of names`);
}

export interface CatalogData {
  readonly data: StringMap;
  /** Set if NVIDIA failed on a model for which there is no old entry either, or asked us to wait. */
  readonly gap: NgcUnavailableError | undefined;
}

/** A denied model is left out. One that could not be fetched keeps its old entry. Throws if nothing can be stored. */
export function assembleCatalog(outcomes: readonly ModelOutcome<NimModel>[], old: StringMap = {}): CatalogData {
  const failures = outcomes.flatMap((outcome) =>
    "error" in outcome && outcome.error instanceof NgcUnavailableError ? [{ ...outcome, error: outcome.error }] : [],
  );
  const fetched = outcomes.flatMap((outcome) => ("value" in outcome ? [outcome] : []));
  if (fetched.length === 0) {
    const reason =
      outcomes.length === 0 ? "none in NVIDIA's catalog matches the model list" : "NVIDIA denies this key every one";
    throw failures[0]?.error ?? new InvalidInputError(`No model is available: ${reason}`);
  }
  const kept = failures.map(({ entry, error }) => ({
    entry,
    error,
    value: toModel(tryParseJson(old[entry.name] ?? "")),
  }));
  const entries = [...kept, ...fetched].flatMap(({ entry, value }) =>
    value ? [[entry.name, JSON.stringify(value)] as const] : [],
  );

  const limit = failures.find(({ error }) => error.retryAfterMs !== undefined)?.error;
  const bytes = sum(entries.map(([name, json]) => name.length + Buffer.byteLength(json)));
  if (bytes > MiB) {
    throw new InvalidInputError(
      `The catalog takes ${formatBytes(bytes)} and a ConfigMap holds 1 MiB. Narrow it with spec.modelListConfig`,
    );
  }
  return { data: Object.fromEntries(entries), gap: limit ?? kept.find(({ value }) => !value)?.error };
}
