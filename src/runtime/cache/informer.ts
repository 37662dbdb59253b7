import { EventEmitter, once } from "node:events";
import type { KubeClient } from "../../kube/client.js";
import { isExpired, isNotFound } from "../../kube/errors.js";
import { resourceName } from "../../kube/kind.js";
import { isDeleting, isNewerVersion, type KubeObject, keyOf, type Stored } from "../../kube/objects.js";
import type { ListOptions } from "../../kube/options.js";
import { type Reflection, type ReflectorTiming, reflect } from "../../kube/reflector.js";
import { formatFieldSelector, formatSelector, matchesFields, matchesSelector } from "../../kube/selector.js";
import { timestamp } from "../../kube/time.js";
import { messageOf } from "../../support/errors.js";
import type { EventRecorder } from "../events.js";
import { standard } from "../standard-metrics.js";
import type { Telemetry } from "../telemetry.js";
import { Store } from "./store.js";
import type { View } from "./view.js";

type Item = Stored<KubeObject>;

export interface InformerEnvironment extends Telemetry {
  readonly client: KubeClient;
  readonly events: Pick<EventRecorder, "warning">;
  readonly timing?: ReflectorTiming | undefined;
  /** Called when the server says that the kind is not served. */
  readonly onMissing: (view: View) => void;
}

export function listOptionsOf({ scope = {} }: View): ListOptions {
  return {
    namespace: scope.namespace,
    labelSelector: formatSelector(scope.labels ?? {}) || undefined,
    fieldSelector: formatFieldSelector(scope.fields ?? []) || undefined,
    metadataOnly: scope.metadataOnly || undefined,
    pageSize: scope.pageSize,
    fromServerCache: scope.fromServerCache,
  };
}

/**
 * One watch, feeding the stores of every view that shares its scope. It runs while anyone holds it.
 *
 * Our own writes go into the stores at once, and the older events that the watch still has in flight are skipped.
 * So a reconcile never sees the cluster as it was before this process's last write.
 */
export class Informer {
  readonly view: View;
  readonly #environment: InformerEnvironment;
  readonly #labels: { resource: string; selector: string };
  readonly #stores: Store[] = [];
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** Versions that we wrote and the watch has not yet delivered, by key. */
  readonly #ahead = new Map<string, string>();
  /** Objects that we deleted and the watch still shows alive: when, by uid. */
  readonly #deleted = new Map<string, string>();
  #listing = new Map<Store, Map<string, Item | undefined>>();
  #version: string | undefined;
  #holders = 0;
  #running: AbortController | undefined;

  constructor(view: View, environment: InformerEnvironment) {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = listOptionsOf(view);
    const selector = [namespace, labelSelector, fieldSelector, metadataOnly && "metadata"].filter(Boolean).join(" ");
    this.view = view;
    this.#environment = environment;
    this.#labels = { resource: resourceName(view), selector };
  }

  addStore(view: View): Store {
    const { log, metrics, events } = this.#environment;
    const { resource } = this.#labels;
    const store = new Store(view, (error, setAside) => {
      metrics.counter(standard.handlerErrors).inc({ resource });
      if (!setAside) return log.error({ error, resource }, "a watch handler failed");
      log.warn({ error, resource, key: keyOf(setAside) }, "an object cannot be read, and is set aside");
      const object = { ...setAside, apiVersion: view.apiVersion, kind: view.kind };
      events.warning(object, "SetAside", `Slipway leaves it alone, because it cannot be read: ${messageOf(error)}`);
    });
    this.#stores.push(store);
    return store;
  }

  get synced(): boolean {
    return this.#version !== undefined;
  }

  async whenSynced(signal: AbortSignal): Promise<void> {
    if (!this.synced) await once(this.#events, "synced", { signal });
  }

  hold(): void {
    if (this.#holders++ > 0) return;
    this.#running = new AbortController();
    const { signal } = this.#running;
    void this.#environment.health.supervise(`the watch on ${this.#labels.resource}`, this.#run(signal), signal);
  }

  release(): void {
    if (--this.#holders > 0) return;
    this.#running?.abort();
    this.#running = undefined;
    this.#clear();
    this.#environment.metrics.gauge(standard.watchUp).remove(this.#labels);
  }

  noteWritten(object: Item): void {
    const key = keyOf(object);
    const { resourceVersion } = object.metadata;
    if (!this.#running || !isNewerVersion(resourceVersion, this.#ahead.get(key) ?? this.#version ?? "0")) return;
    const inScope = this.#covers(object);
    if (!inScope && !this.#stores.some((store) => store.get(key))) return;
    this.#ahead.set(key, resourceVersion);
    const { apiVersion, kind, metadata } = object;
    const visible = this.view.scope?.metadataOnly ? { apiVersion, kind, metadata } : object;
    this.#set(key, inScope ? visible : undefined);
  }

  /** Marks the object as deleting. Whether it is gone or held by a finalizer, the watch will say. */
  noteDeleted(key: string, uid: string): void {
    for (const store of this.#stores) {
      const item = store.get(key);
      if (item?.metadata.uid !== uid || isDeleting(item)) continue;
      if (!this.#deleted.has(uid)) this.#deleted.set(uid, timestamp());
      store.set(key, this.#withDeletion(item));
    }
  }

  async #run(signal: AbortSignal): Promise<void> {
    const { client, timing } = this.#environment;
    for await (const step of reflect(client.with({ signal }), this.view, listOptionsOf(this.view), timing)) {
      if (signal.aborted) return;
      this.#advance(step);
    }
  }

  #advance(step: Reflection<KubeObject>): void {
    switch (step.type) {
      case "LISTING":
        this.#listing = new Map(this.#stores.map((store) => [store, new Map()]));
        break;
      case "PAGE":
        for (const object of step.items.map((item) => this.#prepare(item))) {
          const key = keyOf(object);
          for (const [store, items] of this.#listing) {
            const kept = store.project(object);
            if (kept || store.isSetAside(key)) items.set(key, kept);
          }
        }
        break;
      case "LISTED":
        this.#swapIn(step.resourceVersion);
        break;
      case "FAILED":
        this.#failed(step.error);
        break;
      case "BOOKMARK":
        this.#version = step.object.metadata.resourceVersion;
        this.#environment.metrics.gauge(standard.watchUp).set(this.#labels, 1);
        break;
      default:
        this.#changed(step.object, step.type === "DELETED");
    }
  }

  #changed(object: Item, deleted: boolean): void {
    const key = keyOf(object);
    this.#version = object.metadata.resourceVersion;
    if (deleted) this.#deleted.delete(object.metadata.uid);
    if (isNewerVersion(this.#ahead.get(key) ?? "", this.#version)) return;
    this.#ahead.delete(key);
    this.#set(key, deleted ? undefined : object);
  }

  #swapIn(version: string): void {
    for (const [key, written] of this.#ahead) {
      if (!isNewerVersion(written, version)) this.#ahead.delete(key);
      else for (const [store, items] of this.#listing) items.set(key, store.get(key));
    }
    this.#version = version;
    this.#deleted.clear();
    for (const [store, items] of this.#listing) store.replace(items);
    this.#listing = new Map();
    this.#events.emit("synced");
  }

  #failed(error: unknown): void {
    const { log, metrics, onMissing } = this.#environment;
    const { resource } = this.#labels;
    metrics.gauge(standard.watchUp).set(this.#labels, 0);
    metrics.counter(standard.watchFailures).inc({ resource });
    log[isExpired(error) || isNotFound(error) ? "debug" : "warn"]({ error, resource }, "watch failed; retrying");
    if (!isNotFound(error)) return;
    this.#clear();
    onMissing(this.view);
  }

  #set(key: string, object: Item | undefined): void {
    const prepared = object && this.#prepare(object);
    for (const store of this.#stores) {
      if (!prepared) store.forgetSetAside((other) => other === key);
      store.set(key, prepared && store.project(prepared));
    }
  }

  #prepare(object: Item): Item {
    const { managedFields: _bulk, ...metadata } = object.metadata;
    return this.#withDeletion({ ...object, metadata });
  }

  #withDeletion(object: Item): Item {
    const deletionTimestamp = this.#deleted.get(object.metadata.uid);
    if (!deletionTimestamp || isDeleting(object)) return object;
    return { ...object, metadata: { ...object.metadata, deletionTimestamp } };
  }

  #covers(object: Item): boolean {
    const { namespace, labels = {}, fields = [] } = this.view.scope ?? {};
    const inNamespace = namespace === undefined || namespace === object.metadata.namespace;
    return inNamespace && matchesSelector(labels, object.metadata.labels) && matchesFields(fields, object);
  }

  #clear(): void {
    this.#version = undefined;
    this.#ahead.clear();
    this.#deleted.clear();
    this.#listing = new Map();
    for (const store of this.#stores) store.replace(new Map());
  }
}
