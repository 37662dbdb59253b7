import { type ConfigMap, ConfigMaps } from "../../api/core.js";
import { INVENTORY_FINALIZER } from "../../api/kfdef.js";
import type { KubeClient } from "../../kube/client.js";
import { fitName } from "../../kube/names.js";
import type { ObjectRef, Stored } from "../../kube/objects.js";
import { digest, isRecord, tryParseJson, valueAt } from "../../support/json.js";
import type { Checksums } from "../repo/source.js";
import { type Cluster, isObjectId, type ObjectId } from "./cluster.js";

/** The recorded entries that are no longer wanted, followed by `wanted`. */
export function withLeftovers<T>(recorded: readonly T[], wanted: readonly T[]): T[] {
  return [...leftovers(recorded, wanted), ...wanted];
}

export function leftovers<T>(recorded: readonly T[], wanted: readonly T[]): T[] {
  const kept = new Set(wanted.map((item) => digest(item)));
  return recorded.filter((item) => !kept.has(digest(item)));
}

function refFor({ name, namespace }: ObjectRef): ObjectRef {
  return { name: fitName(`slipway-inventory-${name}`, 253), namespace };
}

/** What a KfDef's applications may have made, in order. An object is listed before it is applied. */
export class Inventory {
  readonly #client: KubeClient;
  readonly #ref: ObjectRef;
  #stored: Stored<ConfigMap> | undefined;

  private constructor(client: KubeClient, ref: ObjectRef, stored: Stored<ConfigMap> | undefined) {
    this.#client = client;
    this.#ref = ref;
    this.#stored = stored;
  }

  static async of(cluster: Cluster, kfdef: ObjectRef): Promise<Inventory> {
    return new Inventory(cluster.client, refFor(kfdef), await cluster.find(ConfigMaps, refFor(kfdef)));
  }

  get objects(): ObjectId[] {
    return (this.#stored?.data?.objects ?? "").split("\n").map(tryParseJson).filter(isObjectId);
  }

  async record(ids: readonly ObjectId[]): Promise<void> {
    const lines = ids.map(({ apiVersion, kind, namespace, name }) =>
      JSON.stringify({ apiVersion, kind, namespace, name }),
    );
    await this.#save("objects", lines.join("\n"));
  }

  /** The checksum that each repository had when it was first fetched for this revision of the spec. */
  checksums(revision: string): Checksums {
    const stored = valueAt(tryParseJson(this.#stored?.data?.checksums ?? ""), [revision]);
    return isRecord(stored) ? (stored as Checksums) : {};
  }

  async recordChecksums(revision: string, checksums: Checksums): Promise<void> {
    await this.#save("checksums", Object.keys(checksums).length > 0 ? JSON.stringify({ [revision]: checksums }) : "");
  }

  async discard(): Promise<void> {
    if (!this.#stored?.metadata.finalizers?.includes(INVENTORY_FINALIZER)) return;
    const { finalizers, resourceVersion } = this.#stored.metadata;
    const metadata = { resourceVersion, finalizers: finalizers.filter((name) => name !== INVENTORY_FINALIZER) };
    await this.#client.delete(ConfigMaps, await this.#client.patch(ConfigMaps, this.#ref, { metadata }));
  }

  async #save(key: "objects" | "checksums", value: string): Promise<void> {
    if (value === (this.#stored?.data?.[key] ?? "")) return;
    const data = { ...this.#stored?.data, [key]: value };
    this.#stored = await this.#client.apply(ConfigMaps, {
      metadata: { ...this.#ref, finalizers: [INVENTORY_FINALIZER] },
      data,
    });
  }
}
