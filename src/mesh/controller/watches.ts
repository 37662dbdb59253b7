import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import type { ObjectRef } from "../../kube/objects.js";
import { reflect } from "../../kube/reflector.js";
import { openScope, type Scope } from "../../support/async.js";
import { getOrCreate } from "../../support/collections.js";
import type { Observer } from "../apply/cluster.js";

const ANY_NAME = "*";

/** A watch on the metadata of one kind in one namespace. */
interface Feed {
  readonly scope: Scope;
  /** By object name. Undefined while the watch is down. */
  versions: Map<string, string> | undefined;
  /** The names that each KfDef has read, with the pass in which it last did. */
  readonly readers: Map<string, Map<string, number>>;
}

/**
 * Wakes a KfDef when anything that it has read changes. A KfDef can hold any kind, so these watches come and go
 * with their readers. This one mechanism restores drift and ends waits.
 */
export class Watches {
  readonly #client: KubeClient;
  readonly #wake: (key: string) => void;
  readonly #feeds = new Map<string, Feed>();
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
        const feed = this.#feed(kind, kind.namespaced ? namespace : undefined);
        getOrCreate(feed.readers, key, () => new Map()).set(name, pass);
        return feed.versions?.get(name);
      },
      complete: () => this.forget(key, pass),
    };
  }

  forget(key: string, beforePass: number = Number.POSITIVE_INFINITY): void {
    for (const [id, { readers, scope }] of this.#feeds) {
      const names = readers.get(key) ?? new Map<string, number>();
      for (const [name, pass] of names) if (pass < beforePass) names.delete(name);
      if (names.size === 0) readers.delete(key);
      if (readers.size === 0 && this.#feeds.delete(id)) scope.close();
    }
  }

  #feed(kind: Kind, namespace: string | undefined): Feed {
    return getOrCreate(this.#feeds, `${kind.apiVersion} ${kind.plural} ${namespace}`, () => {
      const feed: Feed = { scope: openScope(this.#client.signal), versions: undefined, readers: new Map() };
      void this.#follow(feed, kind, namespace);
      return feed;
    });
  }

  async #follow(feed: Feed, kind: Kind, namespace: string | undefined): Promise<void> {
    const client = this.#client.with({ signal: feed.scope.signal });
    let listing = new Map<string, string>();
    for await (const step of reflect(client, kind, { namespace, metadataOnly: true })) {
      switch (step.type) {
        case "BOOKMARK":
        case "FAILED":
          break;
        case "LISTING":
          listing = new Map();
          feed.versions = undefined;
          break;
        case "PAGE":
          for (const { metadata } of step.items) listing.set(metadata.name, metadata.resourceVersion);
          break;
        case "LISTED":
          feed.versions = listing;
          // Anything may have changed between a reader's read and this list.
          for (const key of feed.readers.keys()) this.#wake(key);
          break;
        default: {
          const { name, resourceVersion } = step.object.metadata;
          if (step.type === "DELETED") listing.delete(name);
          else listing.set(name, resourceVersion);
          for (const [key, names] of feed.readers) if (names.has(name) || names.has(ANY_NAME)) this.#wake(key);
        }
      }
    }
  }
}
