import { type Kind, manifest } from "../../kube/kind.js";
import type { KubeObject, ObjectRef } from "../../kube/objects.js";
import { type JsonObject, valueAt } from "../../support/json.js";
import { idAt, type ObjectId } from "../apply/cluster.js";
import type { Wanted } from "../apply/ownership.js";
import type { ListEntry } from "./edits.js";

/** One thing that a feature does. Each has one way of being undone, so a feature needs no clean-up code of its own. */
export type Step =
  /** An object that the tracker owns. Clean-up deletes it. */
  | ({ readonly action: "create"; readonly renewAt?: number } & Wanted)
  /** An object that only one KfDef can hold. Clean-up deletes it. */
  | ({ readonly action: "claim"; readonly because: string } & Wanted)
  /** An entry of ours in a list in someone else's object. Clean-up removes the entry. */
  | ({ readonly action: "insert"; readonly value: JsonObject } & ListEntry)
  /** Fields of someone else's object. Clean-up leaves them as they are. */
  | { readonly action: "set"; readonly target: ObjectId; readonly fields: JsonObject };

export function create<T extends KubeObject>(
  kind: Kind<T>,
  object: NoInfer<T>,
  ifFound: Wanted["ifFound"] = "compare",
): Step & { action: "create" } {
  return { action: "create", object: manifest(kind, object), ifFound };
}

export function set(kind: Kind, ref: ObjectRef, fields: JsonObject): Step {
  return { action: "set", target: idAt(kind, ref), fields };
}

/** `key` is the path, within an entry, of the field that tells ours from the others. */
export function insert(target: ObjectId, list: ListEntry["list"], value: JsonObject, key = ["name"]): Step {
  return { action: "insert", target, list, key, name: String(valueAt(value, key)), value };
}
