import { type Kind, sameKind } from "../../kube/kind.js";
import { type KubeObject, keyOf, type ObjectRef, type Stored } from "../../kube/objects.js";
import type { WriteObserver } from "../../kube/options.js";
import { getOrCreate } from "../../support/collections.js";
import { Feed, type FeedEnvironment, listOptionsOf } from "./feed.js";
import type { Store } from "./store.js";
import type { View } from "./view.js";

/** Every cache of the process: one watch for each kind and scope, one store for each view. */
export class Caches implements WriteObserver {
  readonly #feeds = new Map<string, Feed>();
  readonly #entries = new Map<View, { feed: Feed; store: Store }>();

  /** All views are named up front, because a store cannot join a watch that has already listed. */
  constructor(views: readonly View[], environment: FeedEnvironment) {
    for (const view of new Set(views)) {
      const scope = JSON.stringify([view.apiVersion, view.plural, listOptionsOf(view)]);
      const feed = getOrCreate(this.#feeds, scope, () => new Feed(view, environment));
      this.#entries.set(view, { feed, store: feed.addStore(view) });
    }
  }

  feedOf(view: View): Feed {
    return this.#entry(view).feed;
  }

  storeOf(view: View): Store {
    return this.#entry(view).store;
  }

  written(kind: Kind, object: Stored<KubeObject>): void {
    for (const feed of this.#feedsOf(kind)) feed.noteWritten(object);
  }

  deleted(kind: Kind, ref: ObjectRef, uid: string | undefined): void {
    // Without the uid, the cached object might already be a successor of the same name.
    if (uid) for (const feed of this.#feedsOf(kind)) feed.noteDeleted(keyOf(ref), uid);
  }

  #feedsOf(kind: Kind): Feed[] {
    return [...this.#feeds.values()].filter((feed) => sameKind(feed.view, kind));
  }

  #entry(view: View): { feed: Feed; store: Store } {
    const entry = this.#entries.get(view);
    if (!entry) throw new TypeError(`no controller declares this view of ${view.kind}`);
    return entry;
  }
}
