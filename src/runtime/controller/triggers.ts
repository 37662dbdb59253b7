import type { Kind } from "../../kube/kind.js";
import { controllerOf, type KubeObject, keyOf, type ObjectRef, type Stored } from "../../kube/objects.js";
import type { CacheReader } from "../cache/reader.js";
import type { View } from "../cache/view.js";

/** Says which keys a change in one view concerns. */
export interface Trigger {
  readonly view: View;
  keys(before: Stored<KubeObject> | undefined, after: Stored<KubeObject> | undefined, cache: CacheReader): string[];
}

type Concerned = string | ObjectRef | KubeObject | undefined;

/** Maps a changed object to keys, names or objects of the root kind. It is asked about both the old and the new. */
export function watch<T extends KubeObject>(
  view: View<T>,
  concerned: (object: Stored<T>, cache: CacheReader) => readonly Concerned[],
): Trigger {
  return {
    view,
    keys: (before, after, cache) =>
      [before, after]
        .flatMap((object) => (object ? concerned(object as Stored<T>, cache) : []))
        .flatMap((target) => (target === undefined ? [] : typeof target === "string" ? target : keyOf(target))),
  };
}

/** Wakes the root object that has the same namespace and name. */
export function bySameName(view: View): Trigger {
  return watch(view, (object) => [object]);
}

/** Wakes the root object that controls the changed one. */
export function byOwner(view: View, root: Kind): Trigger {
  return watch(view, (object) => {
    const owner = controllerOf(object);
    if (owner?.kind !== root.kind || groupOf(owner.apiVersion) !== root.group) return [];
    return [{ name: owner.name, namespace: root.namespaced ? object.metadata.namespace : undefined }];
  });
}

function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}
