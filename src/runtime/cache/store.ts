import { type KubeObject, keyOf, type Stored } from "../../kube/objects.js";
import { getOrCreate } from "../../support/collections.js";
import { deepFreeze, sameJson } from "../../support/json.js";
import type { View } from "./view.js";

type Item = Stored<KubeObject>;
type Indexer = (object: never) => readonly (string | undefined)[];

/** `before` is undefined for an addition, `after` for a deletion. */
export type Listener = (before: Item | undefined, after: Item | undefined) => void;

/** The objects of one view, frozen, with their indexes. */
export class Store {
  readonly #view: View;
  readonly #onError: (error: unknown, setAside?: Item) => void;
  #items = new Map<string, Item>();
  readonly #indexes = new Map<Indexer, Map<string, Set<string>>>();
  readonly #listeners = new Set<Listener>();
  readonly #setAside = new Set<string>();

  /** `onError` hears of exceptions, which must not stop the watch, and of the object that one has set aside. */
  constructor(view: View, onError: (error: unknown, setAside?: Item) => void) {
    this.#view = view;
    this.#onError = onError;
  }

  /** Whether an object of this key exists that could not be read. It is unknown, which is not the same as absent. */
  isSetAside(key: string): boolean {
    return this.#setAside.has(key);
  }

  get(key: string): Item | undefined {
    return this.#items.get(key);
  }

  keys(): string[] {
    return [...this.#items.keys()];
  }

  values(): Item[] {
    return [...this.#items.values()];
  }

  lookup(indexer: Indexer, value: string): Item[] {
    const entries = getOrCreate(this.#indexes, indexer, () => {
      const built = new Map<string, Set<string>>();
      for (const [key, item] of this.#items) this.#reindex(built, indexer, key, undefined, item);
      return built;
    });
    return [...(entries.get(value) ?? [])].flatMap((key) => this.#items.get(key) ?? []);
  }

  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Cuts an object from the server down to what this view keeps. One that cannot be read is set aside. */
  project(object: Item): Item | undefined {
    try {
      const kept = this.#cut(object);
      if (this.#setAside.size > 0) this.#setAside.delete(keyOf(object));
      return kept;
    } catch (error) {
      if (!this.#setAside.has(keyOf(object))) this.#onError(error, object);
      this.#setAside.add(keyOf(object));
      return undefined;
    }
  }

  /** Forgets objects that were set aside and no longer exist. */
  forgetSetAside(isGone: (key: string) => boolean): void {
    for (const key of this.#setAside) if (isGone(key)) this.#setAside.delete(key);
  }

  #cut(object: Item): Item | undefined {
    const { keep } = this.#view;
    if (!keep) return deepFreeze(object);
    const kept = keep(object as never);
    if (!kept) return undefined;
    const { name, namespace, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp } = object.metadata;
    const identity = { name, namespace, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp };
    const { apiVersion, kind } = this.#view;
    return deepFreeze({ apiVersion, kind, ...kept, metadata: Object.assign(identity, kept.metadata) });
  }

  /** Stores a projected object, or removes the key. */
  set(key: string, item: Item | undefined): void {
    for (const [before, after] of this.#put(key, item)) this.#notify(before, after);
  }

  /** Takes over a fresh list. Listeners hear only of differences, and only once all of it is in. */
  replace(items: Map<string, Item | undefined>): void {
    this.forgetSetAside((key) => !items.has(key));
    if (this.#listeners.size === 0) {
      // At a start or a stop nobody listens, and comparing 50,000 pods would hold the event loop for 100 ms.
      for (const [key, item] of items) if (!item) items.delete(key);
      this.#items = items as Map<string, Item>;
      this.#indexes.clear();
      return;
    }
    const changes = this.keys().flatMap((key) => (items.has(key) ? [] : this.#put(key, undefined)));
    for (const [key, item] of items) changes.push(...this.#put(key, item));
    for (const [before, after] of changes) this.#notify(before, after);
  }

  #put(key: string, after: Item | undefined): Parameters<Listener>[] {
    const before = this.#items.get(key);
    if (before === after || (before && after && sameRevision(before, after))) return [];
    if (after) this.#items.set(key, after);
    else this.#items.delete(key);
    for (const [indexer, entries] of this.#indexes) this.#reindex(entries, indexer, key, before, after);

    if (!before || !after) return [[before, after]];
    if (before.metadata.uid !== after.metadata.uid) {
      return [
        [before, undefined],
        [undefined, after],
      ];
    }
    return this.#view.keep && sameJson(unversioned(before), unversioned(after)) ? [] : [[before, after]];
  }

  #reindex(entries: Map<string, Set<string>>, indexer: Indexer, key: string, before?: Item, after?: Item): void {
    for (const value of this.#valuesOf(indexer, before)) {
      if (value !== undefined && entries.get(value)?.delete(key) && entries.get(value)?.size === 0)
        entries.delete(value);
    }
    for (const value of this.#valuesOf(indexer, after)) {
      if (value !== undefined) getOrCreate(entries, value, () => new Set()).add(key);
    }
  }

  #valuesOf(indexer: Indexer, item: Item | undefined): ReturnType<Indexer> {
    return (item && this.#guarded(() => indexer(item as never))) ?? [];
  }

  #notify(before: Item | undefined, after: Item | undefined): void {
    for (const listener of this.#listeners) this.#guarded(() => listener(before, after));
  }

  #guarded<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      this.#onError(error);
      return undefined;
    }
  }
}

function sameRevision({ metadata: a }: Item, { metadata: b }: Item): boolean {
  return a.resourceVersion === b.resourceVersion && a.uid === b.uid && a.deletionTimestamp === b.deletionTimestamp;
}

function unversioned(item: Item): KubeObject {
  return { ...item, metadata: { ...item.metadata, resourceVersion: undefined } };
}
