import { setMaxListeners } from "node:events";
import { openScope } from "../support/async.js";
import { SlipwayError } from "../support/errors.js";
import { ApiError, connectionErrorFrom, isNotFound, MissingApiError } from "./errors.js";
import { collectionPath, type Kind, manifest, objectPath, resourceName } from "./kind.js";
import { type Connection, type ConnectionOptions, loadConnection } from "./kubeconfig.js";
import type { KubeObject, ObjectRef, Stored } from "./objects.js";
import type {
  ClientDefaults,
  DeleteOptions,
  JsonPatch,
  ListOptions,
  Page,
  WriteObserver,
  WriteOptions,
} from "./options.js";
import { type ApiRequest, Transport, type TransportHooks } from "./transport.js";
import { decodeWatch, type WatchEvent } from "./watch-stream.js";

/** A name, or an object that has one. */
export type Target = ObjectRef | KubeObject;

const PAGE_SIZE = 500;
/** How long past the server's own end of a watch we wait: a half-open socket never reports an error. */
const WATCH_GRACE_MS = 5000;

/** Typed access to the Kubernetes API, in wire JSON: nothing is renamed, dropped or turned into a Date. */
export class KubeClient {
  readonly transport: Transport;
  readonly #defaults: ClientDefaults;
  readonly #observers: readonly WriteObserver[];

  constructor(transport: Transport, defaults: ClientDefaults = {}, observers: readonly WriteObserver[] = []) {
    this.transport = transport;
    this.#defaults = defaults;
    this.#observers = observers;
    // Every request in flight listens to it, and Node warns of a leak from the eleventh.
    if (defaults.signal) setMaxListeners(0, defaults.signal);
  }

  static async connect(options?: ConnectionOptions, hooks?: TransportHooks): Promise<KubeClient> {
    return new KubeClient(new Transport(await loadConnection(options), hooks));
  }

  get connection(): Connection {
    return this.transport.connection;
  }

  /** The namespace that the user asked for or the kubeconfig names. Methods never assume it. */
  get namespace(): string {
    return this.connection.namespace;
  }

  get signal(): AbortSignal | undefined {
    return this.#defaults.signal;
  }

  /** A client on the same connections with other defaults, such as `client.with({ signal })`. */
  with(defaults: ClientDefaults): KubeClient {
    const given = Object.entries(defaults).filter(([, value]) => value !== undefined);
    return new KubeClient(this.transport, { ...this.#defaults, ...Object.fromEntries(given) }, this.#observers);
  }

  /** A client that also tells `observer` of its writes. */
  observedBy(observer: WriteObserver): KubeClient {
    return new KubeClient(this.transport, this.#defaults, [...this.#observers, observer]);
  }

  async get<T extends KubeObject>(kind: Kind<T>, target: Target): Promise<Stored<T>> {
    return this.#call(kind, { method: "GET", path: pathOf(kind, target) });
  }

  /** Like `get`, but undefined if the object is absent. A kind that is not served is still an error. */
  async find<T extends KubeObject>(kind: Kind<T>, target: Target): Promise<Stored<T> | undefined> {
    return this.get(kind, target).catch((error: unknown) => {
      if (isNotFound(error) && !(error instanceof MissingApiError)) return undefined;
      throw error;
    });
  }

  async list<T extends KubeObject>(kind: Kind<T>, options: ListOptions = {}): Promise<Stored<T>[]> {
    const items: Stored<T>[] = [];
    for await (const page of this.pages(kind, options)) items.push(...page.items);
    return items;
  }

  /** One consistent snapshot, a page at a time. It fails with 410 if the snapshot expires on the way. */
  async *pages<T extends KubeObject>(kind: Kind<T>, options: ListOptions = {}): AsyncGenerator<Page<T>> {
    const { namespace, labelSelector, fieldSelector, metadataOnly, fromServerCache, pageSize = PAGE_SIZE } = options;
    let next: string | undefined;
    do {
      const resourceVersion = fromServerCache && !next ? "0" : undefined;
      const page = await this.#call<WireList<T>>(kind, {
        method: "GET",
        path: collectionPath(kind, namespace),
        query: { labelSelector, fieldSelector, resourceVersion, limit: pageSize, continue: next },
        accept: metadataOnly ? metadataAs("PartialObjectMetadataList") : undefined,
      });
      next = page.metadata.continue || undefined;
      const items = (page.items ?? []).map((item) => withTypeMeta(kind, item));
      yield { items, resourceVersion: page.metadata.resourceVersion };
    } while (next);
  }

  /** One watch request, which opens with a bookmark. To follow a collection through failures, use `reflect`. */
  async *watch<T extends KubeObject>(
    kind: Kind<T>,
    options: ListOptions & { resourceVersion: string; timeoutSeconds: number },
  ): AsyncGenerator<WatchEvent<T>> {
    const { namespace, labelSelector, fieldSelector, metadataOnly, resourceVersion, timeoutSeconds } = options;
    const ms = timeoutSeconds * 1000 + WATCH_GRACE_MS;
    const scope = openScope(this.signal, { ms, error: () => new Error("the watch went silent") });
    try {
      const stream = await this.transport.stream({
        method: "GET",
        path: collectionPath(kind, namespace),
        query: {
          watch: true,
          allowWatchBookmarks: true,
          labelSelector,
          fieldSelector,
          resourceVersion,
          timeoutSeconds,
        },
        accept: metadataOnly ? metadataAs("PartialObjectMetadata") : undefined,
        signal: scope.signal,
      });
      yield { type: "BOOKMARK", object: { metadata: { resourceVersion } } as Stored<T> };
      for await (const { type, object } of decodeWatch<T>(stream)) yield { type, object: withTypeMeta(kind, object) };
    } catch (error) {
      this.signal?.throwIfAborted();
      if (scope.signal.aborted) this.transport.dropQuietConnections();
      throw error instanceof SlipwayError ? explain(kind, error) : connectionErrorFrom(this.connection.server, error);
    } finally {
      scope.close();
    }
  }

  async create<T extends KubeObject>(
    kind: Kind<T>,
    object: NoInfer<T>,
    options: WriteOptions = {},
  ): Promise<Stored<T>> {
    const path = collectionPath(kind, object.metadata.namespace);
    return this.#write(kind, { method: "POST", path, body: manifest(kind, object) }, options);
  }

  /** Replaces the whole object, guarded by its resourceVersion. */
  async replace<T extends KubeObject>(
    kind: Kind<T>,
    object: NoInfer<T>,
    options: WriteOptions = {},
  ): Promise<Stored<T>> {
    const path = pathOf(kind, object, options.subresource);
    return this.#write(kind, { method: "PUT", path, body: manifest(kind, object) }, options);
  }

  /** Server-side apply, forced unless told otherwise. Send all that you intend, and never a fetched object. */
  async apply<T extends KubeObject>(
    kind: Kind<T>,
    object: NoInfer<T>,
    options: WriteOptions & { force?: boolean } = {},
  ): Promise<Stored<T>> {
    const path = pathOf(kind, object, options.subresource);
    const contentType = "application/apply-patch+yaml";
    const query = { force: options.force ?? true };
    return this.#write(kind, { method: "PATCH", path, contentType, query, body: manifest(kind, object) }, options);
  }

  /**
   * A JSON Patch if `patch` is a list, else a merge patch. A merge patch replaces lists whole, so guard one that
   * edits a list with `metadata.resourceVersion`.
   */
  async patch<T extends KubeObject>(
    kind: Kind<T>,
    target: Target,
    patch: object | JsonPatch,
    options: WriteOptions = {},
  ): Promise<Stored<T>> {
    const contentType = Array.isArray(patch) ? "application/json-patch+json" : "application/merge-patch+json";
    const path = pathOf(kind, target, options.subresource);
    return this.#write(kind, { method: "PATCH", path, contentType, body: patch }, options);
  }

  /** False if it was gone already. Given an object, it deletes only that one, never a successor of the same name. */
  async delete(kind: Kind, target: Target, options: DeleteOptions = {}): Promise<boolean> {
    const { propagationPolicy = "Background", gracePeriodSeconds, resourceVersion } = options;
    const uid = "metadata" in target ? target.metadata.uid : undefined;
    const dryRun = options.dryRun ? ["All"] : undefined;
    const body = { propagationPolicy, gracePeriodSeconds, dryRun, preconditions: { uid, resourceVersion } };
    const existed = await this.request({ method: "DELETE", path: pathOf(kind, target), body }).then(
      () => true,
      (error: unknown) => {
        const replaced = error instanceof ApiError && error.status === 409 && /\bUID\b/.test(error.message);
        if (isNotFound(error) || replaced) return false;
        throw error;
      },
    );
    if (!dryRun) for (const observer of this.#observers) observer.deleted?.(kind, refIn(target), uid);
    return existed;
  }

  /** Any other call, such as a subresource with a body of its own. */
  request<T>(request: ApiRequest): Promise<T> {
    const { signal, timeoutMs, beforeWrite } = this.#defaults;
    return this.transport.json({ signal, timeoutMs, ...request }, request.method === "GET" ? undefined : beforeWrite);
  }

  /** Closes the connections, which clients made by `with` share. */
  close(): void {
    this.transport.close();
  }

  async #write<T extends KubeObject>(kind: Kind<T>, request: ApiRequest, options: WriteOptions): Promise<Stored<T>> {
    const query = {
      ...request.query,
      fieldManager: options.fieldManager ?? this.#defaults.fieldManager ?? "slipway",
      fieldValidation: options.fieldValidation ?? this.#defaults.fieldValidation ?? defaultFieldValidation(),
      dryRun: options.dryRun ? "All" : undefined,
    };
    const written = await this.#call<Stored<T>>(kind, { ...request, query });
    if (!options.dryRun) for (const observer of this.#observers) observer.written(kind, written);
    return written;
  }

  #call<R>(kind: Kind, request: ApiRequest): Promise<R> {
    return this.request<R>(request).catch((error: unknown) => {
      throw explain(kind, error);
    });
  }
}

interface WireList<T extends KubeObject> {
  readonly metadata: { resourceVersion: string; continue?: string };
  readonly items: Stored<T>[] | null;
}

function pathOf(kind: Kind, target: Target, subresource?: string): string {
  return objectPath(kind, refIn(target), subresource);
}

function refIn(target: Target): ObjectRef {
  return "metadata" in target ? target.metadata : target;
}

function metadataAs(type: string): string {
  return `application/json;as=${type};g=meta.k8s.io;v=v1`;
}

// List items of built-in kinds, and metadata-only replies, do not say what they are.
function withTypeMeta<T extends KubeObject>({ apiVersion, kind }: Kind, object: Stored<T>): Stored<T> {
  return Object.assign(object, { apiVersion, kind });
}

// The server's 404 for a missing object names it. Its 404 for a missing API names nothing.
function explain(kind: Kind, error: unknown): unknown {
  if (!(error instanceof ApiError) || error.status !== 404 || error.message.includes('"')) return error;
  return new MissingApiError(`${resourceName(kind)} ${kind.version}`);
}

function defaultFieldValidation(): "Strict" | undefined {
  return process.env.SLIPWAY_FIELD_VALIDATION === "Strict" ? "Strict" : undefined;
}
