import type { KubeClient } from "../../kube/client.js";
import { servedKinds } from "../../kube/discovery.js";
import { isNotFound, MissingApiError } from "../../kube/errors.js";
import { groupVersionPath, type Kind } from "../../kube/kind.js";
import { type KubeObject, keyOf, type Manifest, type ObjectRef, type Stored } from "../../kube/objects.js";
import type { ListOptions } from "../../kube/options.js";
import { getOrCreate } from "../../support/collections.js";
import { isRecord } from "../../support/json.js";

/** Names an object of any kind. Inventories and trackers store these. */
export interface ObjectId extends ObjectRef {
  readonly apiVersion: string;
  readonly kind: string;
}

export function idOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest): ObjectId {
  return { apiVersion, kind, namespace, name };
}

export function idAt({ apiVersion, kind }: Kind, { namespace, name }: ObjectRef): ObjectId {
  return { apiVersion, kind, namespace, name };
}

export function isObjectId(value: unknown): value is ObjectId {
  if (!isRecord(value)) return false;
  const words = [value.apiVersion, value.kind, value.name, value.namespace ?? "none"];
  return words.every((word) => typeof word === "string" && word !== "");
}

export function describe(id: ObjectId): string {
  return `${id.kind} ${keyOf(id)}`;
}

/** All that planning may do with a cluster. A kind that is not served reads as empty. */
export interface Reader {
  find<T extends KubeObject>(kind: Kind<T>, ref: ObjectRef): Promise<Stored<T> | undefined>;
  list<T extends KubeObject>(kind: Kind<T>, options: ListOptions): Promise<Stored<T>[]>;
}

export const EMPTY_CLUSTER: Reader = { find: async () => undefined, list: async () => [] };

/** Is told of each read before it is made, so that a later change to what was read starts another pass. */
export interface Observer {
  /** Without a name, the whole collection. Returns the object's version, if a watch knows it. */
  observe(kind: Kind, where: Partial<ObjectRef>): string | undefined;
}

export interface Address {
  readonly kind: Kind;
  readonly ref: ObjectRef;
}

/** The cluster as one pass sees it: live reads, with discovery asked once. */
export class Cluster implements Reader {
  readonly client: KubeClient;
  readonly #home: string;
  readonly #observer: Observer | undefined;
  readonly #served = new Map<string, Promise<Kind[]>>();

  /** `home` is the namespace of objects that name none. */
  constructor(client: KubeClient, home: string, observer?: Observer) {
    this.client = client;
    this.#home = home;
    this.#observer = observer;
  }

  observe(kind: Kind, where: Partial<ObjectRef> = {}): string | undefined {
    return this.#observer?.observe(kind, where);
  }

  async kindOf({ apiVersion, kind }: Pick<ObjectId, "apiVersion" | "kind">): Promise<Kind | undefined> {
    const kinds = await getOrCreate(this.#served, apiVersion, () => servedKinds(this.client, apiVersion));
    return kinds.find((candidate) => candidate.kind === kind);
  }

  /** Call after a write that may have added a kind. */
  forgetDiscovery(): void {
    this.#served.clear();
  }

  /**
   * Where an object is stored. Kustomize gives a namespace to every kind that it does not know, so discovery decides
   * whether it has one.
   */
  async addressOf(id: ObjectId): Promise<Address | undefined> {
    const kind = await this.kindOf(id);
    return (
      kind && { kind, ref: { name: id.name, namespace: kind.namespaced ? id.namespace || this.#home : undefined } }
    );
  }

  async requireAddress(id: ObjectId): Promise<Address> {
    const address = await this.addressOf(id);
    if (!address) throw new MissingApiError(`${id.kind} in ${id.apiVersion}`);
    return address;
  }

  /** Finds an object that was recorded long ago, even if its version is no longer served. */
  async findRecorded(id: ObjectId): Promise<{ kind: Kind; live: Stored<Manifest> } | undefined> {
    let address = await this.addressOf(id);
    for (const apiVersion of address ? [] : await this.#versionsBeside(id.apiVersion)) {
      address ??= await this.addressOf({ ...id, apiVersion });
    }
    const live = address && (await this.find(address.kind, address.ref));
    return address && live && { kind: address.kind, live };
  }

  async find<T extends KubeObject>(kind: Kind<T>, ref: ObjectRef): Promise<Stored<T> | undefined> {
    if (!(await this.kindOf(kind))) return undefined;
    this.observe(kind, ref);
    return this.client.find(kind, ref);
  }

  async list<T extends KubeObject>(kind: Kind<T>, options: ListOptions): Promise<Stored<T>[]> {
    if (!(await this.kindOf(kind))) return [];
    this.observe(kind, { namespace: options.namespace });
    return this.client.list(kind, options);
  }

  async #versionsBeside(apiVersion: string): Promise<string[]> {
    if (!apiVersion.includes("/")) return [];
    const path = groupVersionPath(apiVersion).replace(/\/[^/]*$/, "");
    try {
      const group = await this.client.request<{ versions: Array<{ groupVersion: string }> }>({ method: "GET", path });
      return group.versions.map(({ groupVersion }) => groupVersion);
    } catch (error) {
      if (isNotFound(error)) return [];
      throw error;
    }
  }
}
