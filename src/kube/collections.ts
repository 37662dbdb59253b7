// Reads or watches several collections at once, for a caller who may not see them all.
import { Notifier, openScope, pause } from "../support/async.js";
import type { KubeClient } from "./client.js";
import { serves } from "./discovery.js";
import { ApiError, isExpired, isForbidden, isNotFound, isTransient } from "./errors.js";
import { type Kind, resourceName } from "./kind.js";
import { localCopy } from "./local-copy.js";
import type { KubeObject } from "./objects.js";
import type { ListOptions } from "./options.js";

/** One collection, in the first of `kinds` that the caller can list. */
export interface Source {
  readonly kinds: readonly Kind[];
  readonly options: ListOptions;
  /** A refusal is an error, where it would otherwise be a gap. */
  readonly required?: boolean;
  /** An outage of its API counts as its absence. */
  readonly dispensable?: boolean;
}

/** `C` has a list of objects under the name of each collection. */
export type Sources<C> = Partial<Record<keyof C, Source>>;

/** Why a collection is absent. */
export type Gap = "forbidden" | "missing";

export type Collections<C> = Partial<C> & { readonly gaps: Partial<Record<keyof C, Gap>> };

/** How soon to ask again for what is hidden or not served. */
const GAP_RETRY_MS = 10_000;
/** How soon to list again after an error, or where the caller may list but not watch. */
const POLL_MS = 2000;

export function gapFrom(error: unknown): Gap | undefined {
  if (isForbidden(error)) return "forbidden";
  return isNotFound(error) ? "missing" : undefined;
}

export async function readCollections<C>(client: KubeClient, sources: Sources<C>): Promise<Collections<C>> {
  const reads = entriesOf(sources).map(async ([name, source]): Promise<Entry> => {
    return [name, await firstReadable(client, source, (kind) => client.list(kind, source.options))];
  });
  return collect(await Promise.all(reads));
}

/** Yields the collections now, after each change, and whenever `changed` is notified. It ends only by a throw. */
export async function* followCollections<C>(
  parent: KubeClient,
  sources: Sources<C>,
  changed = new Notifier(),
): AsyncGenerator<Collections<C>> {
  const { signal, close } = openScope(parent.signal);
  const watched = new WatchedCollections(parent.with({ signal }), sources, changed);
  try {
    for (;;) {
      await changed.wait(signal);
      signal.throwIfAborted();
      const { loaded, failure } = watched;
      if (failure && !(loaded && isTransient(failure))) throw failure;
      if (loaded) yield watched.current();
    }
  } finally {
    close();
  }
}

/** Collections that watches keep current until the client's signal aborts. No failure ends them. */
export class WatchedCollections<C> {
  readonly changed: Notifier;
  readonly #client: KubeClient;
  readonly #size: number;
  readonly #collections = new Map<string, ReadonlyMap<string, KubeObject> | Gap>();
  readonly #failures = new Map<string, unknown>();

  constructor(client: KubeClient, sources: Sources<C>, changed = new Notifier()) {
    this.changed = changed;
    this.#client = client;
    this.#size = entriesOf(sources).length;
    for (const [name, source] of entriesOf(sources)) void this.#keepCurrent(name, source);
  }

  /** Whether every collection has been answered for, if only by a refusal. */
  get loaded(): boolean {
    return this.#collections.size === this.#size;
  }

  /** Why the collections may be out of date, while they may. */
  get failure(): unknown {
    return [...this.#failures.values()][0];
  }

  current(): Collections<C> {
    return collect(
      [...this.#collections].map(([name, held]) => [name, typeof held === "string" ? held : [...held.values()]]),
    );
  }

  async #keepCurrent(name: string, source: Source): Promise<void> {
    const { signal } = this.#client;
    while (!signal?.aborted) {
      let gap: Gap | undefined;
      try {
        gap = await firstReadable(this.#client, source, (kind) => this.#watch(name, kind, source.options));
        if (gap) this.#collections.set(name, gap);
        this.#failures.delete(name);
      } catch (error) {
        this.#failures.set(name, error);
      }
      this.changed.notify();
      await pause(gap ? GAP_RETRY_MS : POLL_MS, signal);
    }
  }

  /** Throws if the list fails, and returns if only the watch is refused. */
  async #watch(name: string, kind: Kind, options: ListOptions): Promise<undefined> {
    let listed = false;
    for await (const event of localCopy(this.#client, kind, options, withoutManagedFields)) {
      if (event.type === "FAILED") {
        if (!listed) throw event.error;
        if (gapFrom(event.error)) return;
        if (!isExpired(event.error)) this.#failures.set(name, event.error);
      } else if (event.type === "LISTED") {
        listed = true;
        this.#collections.set(name, event.items);
      } else if (event.type === "LISTING" || (event.type === "BOOKMARK" && !this.#failures.delete(name))) continue;
      this.changed.notify();
    }
  }
}

type Entry = readonly [name: string, content: readonly KubeObject[] | Gap];

function entriesOf<C>(sources: Sources<C>): Array<[string, Source]> {
  return Object.entries<Source | undefined>(sources).filter((entry): entry is [string, Source] => Boolean(entry[1]));
}

function collect<C>(entries: readonly Entry[]): Collections<C> {
  return {
    ...Object.fromEntries(entries.filter(([, content]) => typeof content !== "string")),
    gaps: Object.fromEntries(entries.filter(([, content]) => typeof content === "string")),
  } as Collections<C>;
}

async function firstReadable<T>(
  client: KubeClient,
  source: Source,
  read: (kind: Kind) => Promise<T>,
): Promise<T | Gap> {
  let gap: Gap = "missing";
  for (const kind of source.kinds) {
    try {
      return await read(kind);
    } catch (error) {
      if (error instanceof ApiError && error.status >= 500) {
        if (source.dispensable) continue;
        throw new ApiError(error.status, error.reason, `cannot list ${resourceName(kind)}: ${error.message}`);
      }
      if (source.required || !gapFrom(error)) throw error;
      // The API server checks rights first, so it also forbids a kind that it does not serve.
      if (isForbidden(error) && (await serves(client, kind).catch(() => true))) gap = "forbidden";
    }
  }
  return gap;
}

function withoutManagedFields(object: KubeObject): KubeObject {
  return { ...object, metadata: { ...object.metadata, managedFields: undefined } };
}
