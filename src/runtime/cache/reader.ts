import type { Kind } from "../../kube/kind.js";
import { controllerOf, type KubeObject, keyOf, type ObjectRef, type Stored } from "../../kube/objects.js";
import type { Caches } from "./caches.js";
import type { Store } from "./store.js";
import type { Index, View } from "./view.js";

const byNamespace = (object: KubeObject): (string | undefined)[] => [object.metadata.namespace];
const byController = (object: KubeObject): (string | undefined)[] => [controllerOf(object)?.uid];

/**
 * A controller's window on the caches. Objects are frozen and shared: copy before changing one.
 * It shows this process's own writes at once and others' after a lag, so read live before an irreversible step.
 */
export class CacheReader {
  readonly #caches: Caches;
  readonly #declared: ReadonlySet<View>;
  readonly #served: (kind: Kind) => boolean;

  constructor(caches: Caches, declared: readonly View[], served: (kind: Kind) => boolean) {
    this.#caches = caches;
    this.#declared = new Set(declared);
    this.#served = served;
  }

  /** Whether the cluster serves one of the controller's `optional` kinds. The view of one that is not reads as empty. */
  serves(kind: Kind): boolean {
    return this.#served(kind);
  }

  /** Whether the controller declared this view, and so may read it. */
  has(view: View): boolean {
    return this.#declared.has(view);
  }

  get<T extends KubeObject>(view: View<T>, target: string | ObjectRef | KubeObject): Stored<T> | undefined {
    return this.#store(view).get(typeof target === "string" ? target : keyOf(target)) as Stored<T> | undefined;
  }

  /** Whether the object exists but could not be read. `get` and `list` do not show it, yet it is not gone. */
  isSetAside(view: View, target: string | ObjectRef): boolean {
    return this.#store(view).isSetAside(typeof target === "string" ? target : keyOf(target));
  }

  list<T extends KubeObject>(view: View<T>, namespace?: string): Stored<T>[] {
    const store = this.#store(view);
    return (namespace === undefined ? store.values() : store.lookup(byNamespace, namespace)) as Stored<T>[];
  }

  lookup<T extends KubeObject>({ view, valuesOf }: Index<T>, value: string): Stored<T>[] {
    return this.#store(view).lookup(valuesOf, value) as Stored<T>[];
  }

  /** The objects that `owner` controls. A view with `keep` must keep `metadata.ownerReferences` for this. */
  ownedBy<T extends KubeObject>(owner: Stored<KubeObject>, view: View<T>): Stored<T>[] {
    return this.lookup({ view, valuesOf: byController }, owner.metadata.uid);
  }

  #store(view: View): Store {
    if (!this.has(view)) throw new TypeError(`this view of ${view.kind} is not among those the controller declares`);
    return this.#caches.storeOf(view);
  }
}
