import type { StringMap } from "../kube/objects.js";
import { isRecord, tryParseJson } from "../support/json.js";

/** A model in NVIDIA's NIM catalog. */
export interface NimModel {
  /** The name to pass as `model` to `deploy`, `cache` and `profiles`. */
  readonly name: string;
  readonly displayName: string;
  readonly shortDescription: string;
  /** Its namespace in NVIDIA's registry, not in Kubernetes. The image is `nvcr.io/<namespace>/<name>:<tag>`. */
  readonly namespace: string;
  /** The tags of its image. */
  readonly tags: readonly string[];
  readonly latestTag: string;
  readonly updatedDate: string;
}

export const REGISTRY = "nvcr.io";

/**
 * Cuts NGC's reply, or a stored entry, down to a model, since whole replies would overflow the catalog's ConfigMap.
 * Returns undefined if the value is not a model.
 */
export function toModel(value: unknown): NimModel | undefined {
  if (!isRecord(value) || typeof value.name !== "string" || typeof value.namespace !== "string") return undefined;
  const text = (field: unknown): string => (typeof field === "string" ? field : "");
  return {
    name: value.name,
    displayName: text(value.displayName),
    shortDescription: text(value.shortDescription),
    namespace: value.namespace,
    tags: Array.isArray(value.tags) ? value.tags.filter((tag) => typeof tag === "string") : [],
    latestTag: text(value.latestTag),
    updatedDate: text(value.updatedDate),
  };
}

/** The models in a catalog ConfigMap, by name. An admin may have written it, so entries that are not models are skipped. */
export function modelsIn(data: StringMap = {}): NimModel[] {
  return Object.values(data)
    .flatMap((entry) => toModel(tryParseJson(entry)) ?? [])
    .sort((a, b) => a.name.localeCompare(b.name));
}
