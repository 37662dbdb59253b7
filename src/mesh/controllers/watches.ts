import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import { localCopy } from "../../kube/local-copy.js";
import { keyOf, type ObjectRef, refOf } from "../../kube/objects.js";
import { openScope, type Scope } from "../../support/async.js";
import { getOrCreate } from "../../support/collections.js";
import type { Observer } from "../apply/cluster.js";

const ANY_NAME = "*";

/** A watch on the metadata of one kind in one namespace. */
interface Watch {
  readonly scope: Scope;
  /** By key. Undefined while the watch is down. */
  versions: ReadonlyMap<string, string> | undefined;
  /** The names that each KfDef has read, with the pass in which it last did. */
  readonly readers: Map<string, Map<string, number>>;
}

/**
 * Wakes a KfDef when anything that it has read changes. A KfDef can hold any kind, so these watches come and go with
 * their readers. They are how drift is corrected, and how a wait ends.
 */
export class Watches {
  readonly #client: KubeClient;
  readonly #wake: (key: string) => void;
  readonly #watches = new Map<string, Watch>();
  #passes = 0;

  /** The watches end with the client's signal. */
  constructor(client: KubeClient, wake: (key: string) => void) {
    this.#client = client;
    this.#wake = wake;
  }

  /** For one pass. After one that ran to its end, `complete` drops what only earlier passes read. */
  observerFor(key: string): Observer & { complete(): void } {
    const pass = ++this.#passes;
    return {
      observe: (kind, { namespace, name = ANY_NAME }: Partial<ObjectRef>) => {
        const scope = kind.namespaced ? namespace : undefined;
        const watch = this.#watch(kind, scope);
        getOrCreate(watch.readers, key, () => new Map()).set(name, pass);
        return watch.versions?.get(keyOf({ name, namespace: scope }));
      },
      complete: () => this.forget(key, pass),
    };
  }

  forget(key: string, beforePass: number = Number.POSITIVE_INFINITY): void {
    for (const [id, { readers, scope }] of this.#watches) {
      const names = readers.get(key) ?? new Map<string, number>();
      for (const [name, pass] of names) if (pass < beforePass) names.delete(name);
      if (names.size === 0) readers.delete(key);
      if (readers.size === 0 && this.#watches.delete(id)) scope.close();
    }
  }

  #watch(kind: Kind, namespace: string | undefined): Watch {
    return getOrCreate(this.#watches, `${kind.apiVersion} ${kind.plural} ${namespace}`, () => {
      const watch: Watch = { scope: openScope(this.#client.signal), versions: undefined, readers: new Map() };
      void this.#follow(watch, kind, namespace);
      return watch;
    });
  }

  async #follow(watch: Watch, kind: Kind, namespace: string | undefined): Promise<void> {
    const client = this.#client.with({ signal: watch.scope.signal });
    const options = { namespace, metadataOnly: true };
    for await (const event of localCopy(client, kind, options, ({ metadata }) => metadata.resourceVersion)) {
      if (event.type === "LISTING") watch.versions = undefined;
      if (!("items" in event)) continue;
      watch.versions = event.items;
      // After a list, anything may have changed since a reader read it.
      const changed = event.type === "CHANGED" ? refOf(event.key).name : undefined;
      for (const [key, names] of watch.readers) {
        if (changed === undefined || names.has(changed) || names.has(ANY_NAME)) this.#wake(key);
      }
    }
  }
}
