import type { KubeClient } from "../kube/client.js";
import { firstServed } from "../kube/discovery.js";
import { isExpired } from "../kube/errors.js";
import type { Kind } from "../kube/kind.js";
import { type KubeObject, keyOf } from "../kube/objects.js";
import { reflect } from "../kube/reflector.js";
import { Bell, pause } from "../support/async.js";
import { messageOf } from "../support/errors.js";
import { type Gap, gapFrom, type Source, type Sources, type World } from "./world.js";

/** How soon to ask again for what is hidden or not served, or may be listed but not watched. */
const RETRY_MS = 10_000;
const RECONNECT_MS = 2000;

/** A `World` that watches keep current until the client's signal aborts. No failure ends it. */
export class Mirror {
  /** Rings after each change. */
  readonly changed = new Bell();
  readonly #client: KubeClient;
  readonly #size: number;
  readonly #collections = new Map<string, Map<string, KubeObject> | Gap>();
  readonly #outages = new Map<string, string>();

  constructor(client: KubeClient, sources: Sources) {
    this.#client = client;
    this.#size = Object.keys(sources).length;
    for (const [name, source] of Object.entries(sources)) void this.#keep(name, source);
  }

  /** Whether every collection has been answered for, if only by a refusal. */
  get loaded(): boolean {
    return this.#collections.size === this.#size;
  }

  /** Why the world may be out of date, while it may. */
  get outage(): string | undefined {
    return [...this.#outages.values()][0];
  }

  world(): World {
    const entries = [...this.#collections];
    const listed = entries.flatMap(([name, held]) => (held instanceof Map ? [[name, [...held.values()]]] : []));
    return {
      ...Object.fromEntries(listed),
      gaps: Object.fromEntries(entries.filter(([, held]) => !(held instanceof Map))),
    };
  }

  async #keep(name: string, source: Source): Promise<void> {
    const { signal } = this.#client;
    while (!signal?.aborted) {
      try {
        const kind = await firstServed(this.#client, source.kinds);
        const gap = kind ? await this.#follow(name, kind, source) : "missing";
        if (gap) this.#collections.set(name, gap);
        this.#outages.delete(name);
      } catch (error) {
        this.#outages.set(name, messageOf(error));
      }
      this.changed.ring();
      await pause(this.#outages.has(name) ? RECONNECT_MS : RETRY_MS, signal);
    }
  }

  /** Ends at a refusal. That is no gap if the list went through, as only the watch was refused. */
  async #follow(name: string, kind: Kind, { options }: Source): Promise<Gap | undefined> {
    let items = new Map<string, KubeObject>();
    const put = (object: KubeObject): void => {
      items.set(keyOf(object), { ...object, metadata: { ...object.metadata, managedFields: undefined } });
    };
    for await (const step of reflect(this.#client, kind, options)) {
      if (step.type === "FAILED") {
        const gap = gapFrom(step.error);
        if (gap) return this.#collections.get(name) === items ? undefined : gap;
        if (!isExpired(step.error)) this.#outages.set(name, messageOf(step.error));
      } else if (step.type === "LISTING") items = new Map();
      else if (step.type === "PAGE") step.items.forEach(put);
      else if (step.type === "LISTED") this.#collections.set(name, items);
      else if (step.type === "BOOKMARK") this.#outages.delete(name);
      else if (step.type === "DELETED") items.delete(keyOf(step.object));
      else put(step.object);
      this.changed.ring();
    }
    return undefined;
  }
}
