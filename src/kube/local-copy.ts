import type { KubeClient } from "./client.js";
import type { Kind } from "./kind.js";
import { type KubeObject, keyOf, type Stored } from "./objects.js";
import type { ListOptions } from "./options.js";
import { reflect } from "./reflector.js";

export type CopyEvent<V> =
  /** `items` is the whole collection by key. It stays current until the next `LISTING`. */
  | { readonly type: "LISTED"; readonly items: ReadonlyMap<string, V> }
  /** What is kept of this key has changed, or it has gone. */
  | { readonly type: "CHANGED"; readonly items: ReadonlyMap<string, V>; readonly key: string }
  /** The watch has lost its place, so the earlier items may be out of date. */
  | { readonly type: "LISTING" }
  /** The watch is open. */
  | { readonly type: "BOOKMARK" }
  | { readonly type: "FAILED"; readonly error: unknown };

/** Keeps what `keep` makes of each object of a collection, until the client's signal aborts. It never gives up. */
export async function* localCopy<T extends KubeObject, V>(
  client: KubeClient,
  kind: Kind<T>,
  options: ListOptions,
  keep: (object: Stored<T>) => V,
): AsyncGenerator<CopyEvent<V>> {
  let items = new Map<string, V>();
  for await (const step of reflect(client, kind, options)) {
    switch (step.type) {
      case "LISTING":
        items = new Map();
        yield step;
        break;
      case "PAGE":
        for (const object of step.items) items.set(keyOf(object), keep(object));
        break;
      case "LISTED":
        yield { type: "LISTED", items };
        break;
      case "BOOKMARK":
        yield { type: "BOOKMARK" };
        break;
      case "FAILED":
        yield step;
        break;
      default: {
        const key = keyOf(step.object);
        const before = items.get(key);
        if (step.type === "DELETED") items.delete(key);
        else items.set(key, keep(step.object));
        if (items.get(key) !== before) yield { type: "CHANGED", items, key };
      }
    }
  }
}
