import { type Kind, sameKind } from "../../kube/kind.js";
import { type KubeObject, keyOf, type ObjectRef, type Stored } from "../../kube/objects.js";
import type { WriteObserver } from "../../kube/options.js";
import { getOrCreate } from "../../support/collections.js";
import { Informer, type InformerEnvironment, listOptionsOf } from "./informer.js";
import type { Store } from "./store.js";
import type { View } from "./view.js";

/** Every cache of the process: one watch for each kind and scope, one store for each view. */
export class Caches implements WriteObserver {
  readonly #informers = new Map<string, Informer>();
  readonly #entries = new Map<View, { informer: Informer; store: Store }>();

  /** All views are named up front, because a store cannot join a watch that has already listed. */
  constructor(views: readonly View[], environment: InformerEnvironment) {
    for (const view of new Set(views)) {
      const scope = JSON.stringify([view.apiVersion, view.plural, listOptionsOf(view)]);
      const informer = getOrCreate(this.#informers, scope, () => new Informer(view, environment));
      this.#entries.set(view, { informer, store: informer.addStore(view) });
    }
  }

  informerOf(view: View): Informer {
    return this.#entry(view).informer;
  }

  storeOf(view: View): Store {
    return this.#entry(view).store;
  }

  written(kind: Kind, object: Stored<KubeObject>): void {
    for (const informer of this.#informersOf(kind)) informer.noteWritten(object);
  }

  deleted(kind: Kind, ref: ObjectRef, uid: string | undefined): void {
    // Without the uid, the cached object might already be a successor of the same name.
    if (uid) for (const informer of this.#informersOf(kind)) informer.noteDeleted(keyOf(ref), uid);
  }

  #informersOf(kind: Kind): Informer[] {
    return [...this.#informers.values()].filter((informer) => sameKind(informer.view, kind));
  }

  #entry(view: View): { informer: Informer; store: Store } {
    const entry = this.#entries.get(view);
    if (!entry) throw new TypeError(`no controller declares this view of ${view.kind}`);
    return entry;
  }
}
