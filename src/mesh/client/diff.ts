import { type KfDef, MESH_FEATURES } from "../../api/kfdef.js";
import type { KubeClient } from "../../kube/client.js";
import type { Manifest, Stored } from "../../kube/objects.js";
import { getOrCreate } from "../../support/collections.js";
import { inventoryOf, wantedFrom } from "../apply/applications.js";
import { FIELD_MANAGER } from "../apply/applier.js";
import { Cluster, describe, idOf, type ObjectId } from "../apply/cluster.js";
import { Inventory, leftovers } from "../apply/inventory.js";
import { isOwnedBy, mayDelete, type Owner, planWrite, type Wanted } from "../apply/ownership.js";
import { generatedIds, secretRequests } from "../apply/secret-generator.js";
import { withEntry, withFields, withoutEntry } from "../features/edits.js";
import { stepsOf } from "../features/feature.js";
import { enabledFeatures, KEPT_WHEN_OFF } from "../features/list.js";
import { meshOf } from "../features/mesh.js";
import { discoverPlatform } from "../features/platform.js";
import type { Step } from "../features/steps.js";
import { findTracker, ledgerFor, ledgerOn } from "../features/tracker.js";
import { during } from "../outcomes.js";
import type { RenderOptions } from "../render/workspace.js";
import { type Definition, parseDefinition } from "../spec.js";
import { changedFields, type FieldChange } from "./fields.js";
import { renderOnce } from "./render.js";

export interface Difference extends ObjectId {
  readonly action: "create" | "update" | "delete";
  /** For an update. */
  readonly fields?: FieldChange[];
}

/** What applying this KfDef would change. Its only writes are server-side dry runs. */
export async function diffKfDef(client: KubeClient, kfdef: KfDef, options: RenderOptions): Promise<Difference[]> {
  const definition = parseDefinition(kfdef);
  const applications = await renderOnce(definition, options);
  const cluster = new Cluster(client, definition.namespace);
  const forecast = new Forecast(cluster);
  await forecastFeatures(forecast, cluster, definition, options);

  for (const { objects } of applications) {
    for (const object of objects) await forecast.ensure(wantedFrom(object), definition);
    for (const id of secretRequests(objects, definition.namespace).flatMap(generatedIds)) await forecast.expect(id);
  }
  const { objects: recorded } = await Inventory.of(cluster, kfdef.metadata);
  await forecast.removeAll(leftovers(recorded, inventoryOf(applications, definition.namespace)), definition);
  return forecast.differences();
}

async function forecastFeatures(
  forecast: Forecast,
  cluster: Cluster,
  definition: Definition,
  { settings }: RenderOptions,
): Promise<void> {
  const { plugin } = definition;
  const mesh =
    plugin &&
    meshOf(definition, plugin, await discoverPlatform(cluster, plugin, definition.namespace, settings), cluster);
  for (const name of MESH_FEATURES) {
    const feature = mesh && enabledFeatures(mesh).find((enabled) => enabled.name === name);
    if (mesh && !feature && KEPT_WHEN_OFF.includes(name)) continue;
    const found = await findTracker(cluster, definition, name);
    const owner = { ...definition, tracker: found };
    const steps = mesh && feature ? await stepsOf(feature, mesh) : [];
    for (const step of steps) await forecast.take(step, owner);

    const [before, now] = [ledgerOn(found && isOwnedBy(found, definition) ? found : undefined), ledgerFor(steps)];
    for (const entry of leftovers(before.entries, now.entries)) {
      await forecast.edit(entry.target, (object) => withoutEntry(object, entry));
    }
    await forecast.removeAll(leftovers(before.objects, now.objects), owner);
  }
}

/** Simulates the steps of a pass, and records how each object would end up. */
class Forecast {
  readonly #cluster: Cluster;
  readonly #created: ObjectId[] = [];
  /** The objects that will remain, by uid. */
  readonly #kept = new Map<string, { live: Stored<Manifest>; next: unknown }>();
  readonly #deleted = new Map<string, ObjectId>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  take(step: Step, owner: Owner): Promise<void> {
    if ("object" in step) return this.ensure(step, owner);
    return this.edit(step.target, (object) =>
      step.action === "set" ? withFields(object, step.fields) : withEntry(object, step, step.value),
    );
  }

  ensure({ object, ifFound }: Wanted, owner: Owner): Promise<void> {
    return during(describe(idOf(object)), "ApplyFailed", async () => {
      const state = await this.expect(idOf(object));
      if (!state) return;
      const namespaced = { ...object, metadata: { ...object.metadata, namespace: state.live.metadata.namespace } };
      const write = await planWrite(this.#cluster, { object: namespaced, ifFound }, state.live, owner, "ApplyFailed");
      if (!write) return;
      const { kind } = await this.#cluster.requireAddress(idOf(write));
      state.next = await this.#cluster.client.apply(kind, write, { fieldManager: FIELD_MANAGER, dryRun: true });
    });
  }

  /** Notes that the object will exist. Returns its state, if it does already. */
  async expect(id: ObjectId): Promise<{ live: Stored<Manifest>; next: unknown } | undefined> {
    const address = await this.#cluster.addressOf(id);
    const live = address && (await this.#cluster.find(address.kind, address.ref));
    if (live) return getOrCreate(this.#kept, live.metadata.uid, () => ({ live, next: live }));
    this.#created.push({ ...id, ...address?.ref });
    return undefined;
  }

  async edit(id: ObjectId, change: (object: unknown) => unknown): Promise<void> {
    const { live } = (await this.#cluster.findRecorded(id)) ?? {};
    if (!live) return;
    const state = getOrCreate(this.#kept, live.metadata.uid, () => ({ live, next: live }));
    state.next = change(state.next);
  }

  async removeAll(ids: readonly ObjectId[], owner: Owner): Promise<void> {
    for (const id of ids.toReversed()) {
      const { live } = (await this.#cluster.findRecorded(id)) ?? {};
      if (!live || this.#kept.has(live.metadata.uid)) continue;
      if (await mayDelete(this.#cluster, live, owner)) this.#deleted.set(live.metadata.uid, idOf(live));
    }
  }

  differences(): Difference[] {
    const updates = [...this.#kept.values()]
      .filter(({ live }) => !this.#deleted.has(live.metadata.uid))
      .map(({ live, next }): Difference => ({ action: "update", ...idOf(live), fields: changedFields(live, next) }));
    return [
      ...this.#created.map((id): Difference => ({ action: "create", ...id })),
      ...updates.filter(({ fields }) => fields?.length),
      ...[...this.#deleted.values()].map((id): Difference => ({ action: "delete", ...id })),
    ];
  }
}
