// Changes to objects that are someone else's. Each returns the changed copy.
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { containsJson, isRecord, type JsonObject, mergePatch, sameJson, valueAt } from "../../support/json.js";
import { FIELD_MANAGER } from "../apply/applier.js";
import type { Cluster, ObjectId } from "../apply/cluster.js";

/** Says which entry of which list is ours. */
export interface ListEntry {
  readonly target: ObjectId;
  /** The path to the list. Within a list, a step is an item's `name`. */
  readonly list: readonly string[];
  readonly key: readonly string[];
  readonly name: string;
}

export function withFields<T>(object: T, fields: JsonObject): T {
  const before: JsonObject = isRecord(object) ? object : {};
  const merged = Object.entries(fields).map(([key, value]) => [
    key,
    isRecord(value) ? withFields(before[key], value) : value,
  ]);
  return { ...before, ...Object.fromEntries(merged) };
}

export function withEntry<T>(object: T, entry: ListEntry, value: JsonObject): T {
  return update(object, entry.list, (found) => {
    const items: unknown[] = Array.isArray(found) ? found : [];
    const index = items.findIndex((item) => valueAt(item, entry.key) === entry.name);
    if (index < 0) return [...items, value];
    // The server may have added defaults.
    return containsJson(items[index], value) ? items : items.with(index, value);
  }) as T;
}

export function withoutEntry<T>(object: T, { list, key, name }: ListEntry): T {
  const items = list.reduce<unknown>(child, object);
  if (!Array.isArray(items)) return object;
  return update(object, list, () => items.filter((item) => valueAt(item, key) !== name)) as T;
}

/** A merge patch replaces a whole list, so the write names the version that it read, to protect others' entries. */
export async function saveEdit(cluster: Cluster, kind: Kind, live: Stored<KubeObject>, edited: unknown): Promise<void> {
  if (sameJson(live, edited)) return;
  const { resourceVersion } = live.metadata;
  const patch = withFields(mergePatch(live, edited) as JsonObject, { metadata: { resourceVersion } });
  await cluster.client.patch(kind, live, patch, { fieldManager: FIELD_MANAGER });
}

function child(value: unknown, step: string): unknown {
  return Array.isArray(value) ? value.find((item) => valueAt(item, ["name"]) === step) : valueAt(value, [step]);
}

function update(value: unknown, [step, ...rest]: readonly string[], change: (found: unknown) => unknown): unknown {
  if (step === undefined) return change(value);
  const next = child(value, step);
  if (!Array.isArray(value)) return { ...(isRecord(value) && value), [step]: update(next, rest, change) };
  if (!next) throw new SlipwayError(`it has nothing named ${step}`);
  return value.map((item) => (item === next ? update(item, rest, change) : item));
}
