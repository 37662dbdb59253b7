import { INSTANCE_ANNOTATION, MESH_FEATURES, type MeshFeatureName, OssmResourceTrackers } from "../../api/kfdef.js";
import { isAlreadyExists } from "../../kube/errors.js";
import { isDeleting, type KubeObject, keyOf } from "../../kube/objects.js";
import type { Applier } from "../apply/applier.js";
import { type Cluster, describe, idOf } from "../apply/cluster.js";
import { leftovers, withLeftovers } from "../apply/inventory.js";
import { isOwnedBy, type Owner, otherOwnerOf } from "../apply/ownership.js";
import { during, Failure, Waiting } from "../outcomes.js";
import { saveEdit, withEntry, withFields, withoutEntry } from "./edits.js";
import { type Feature, stepsOf } from "./feature.js";
import { enabledFeatures, KEPT_WHEN_OFF } from "./list.js";
import type { Mesh } from "./mesh.js";
import type { Step } from "./steps.js";
import { findTracker, type Ledger, ledgerFor, ledgerOn, saveTracker } from "./tracker.js";

/** Runs the enabled features in order, then cleans up after any other. Returns the times at which to run again. */
export async function installFeatures(applier: Applier, mesh: Mesh, owner: Owner): Promise<number[]> {
  const features = enabledFeatures(mesh);
  const steps: Step[] = [];
  for (const feature of features) {
    steps.push(
      ...(await during(`feature ${feature.name}`, "ApplyFailed", () => install(applier, feature, mesh, owner))),
    );
  }
  await removeFeatures(applier, owner, [...features.map(({ name }) => name), ...KEPT_WHEN_OFF]);
  return steps.flatMap((step) => (step.action === "create" && step.renewAt) || []);
}

/** Cleans up, last first, after each feature that ever began. */
export async function removeFeatures(applier: Applier, owner: Owner, except: MeshFeatureName[] = []): Promise<void> {
  const { cluster } = applier;
  for (const name of MESH_FEATURES.toReversed().filter((feature) => !except.includes(feature))) {
    await during(`feature ${name}`, "ApplyFailed", async () => {
      const tracker = await findTracker(cluster, owner, name);
      if (!tracker || !isOwnedBy(tracker, owner)) return;
      await undo(applier, ledgerOn(tracker), { ...owner, tracker });
      await cluster.client.delete(OssmResourceTrackers, tracker);
    });
  }
}

async function install(applier: Applier, feature: Feature, mesh: Mesh, kfdef: Owner): Promise<Step[]> {
  const { cluster } = applier;
  const { name, preconditions = [], postconditions = [] } = feature;
  const found = await findTracker(cluster, kfdef, name);
  if (found) await refuseRival(cluster, found, kfdef, "a namespace can have only one mesh plugin");
  if (found && isDeleting(found)) throw new Waiting("WaitingForObject", "its tracker is still being deleted");
  for (const check of preconditions) await check(mesh, cluster);

  const steps = await stepsOf(feature, mesh);
  const [before, now] = [ledgerOn(found), ledgerFor(steps)];
  const tracker = await saveTracker(cluster, { ...kfdef, tracker: found }, name, {
    objects: withLeftovers(before.objects, now.objects),
    entries: withLeftovers(before.entries, now.entries),
  });
  const owner = { ...kfdef, tracker };
  for (const step of steps) await take(applier, step, owner);
  const stale = { objects: leftovers(before.objects, now.objects), entries: leftovers(before.entries, now.entries) };
  await undo(applier, stale, owner);
  await saveTracker(cluster, owner, name, now);

  for (const check of postconditions) await check(mesh, cluster);
  return steps;
}

async function take(applier: Applier, step: Step, owner: Owner): Promise<void> {
  const { cluster } = applier;
  if (step.action === "claim") await claim(cluster, step, owner);
  if ("object" in step) return void (await applier.ensure(step, owner, "MeshConflict"));
  await during(describe(step.target), "ApplyFailed", async () => {
    const found = await cluster.findRecorded(step.target);
    if (!found) throw new Waiting("WaitingForMesh", "waiting for it to exist");
    const { kind, live } = found;
    const edited = step.action === "set" ? withFields(live, step.fields) : withEntry(live, step, step.value);
    await saveEdit(cluster, kind, live, edited);
  });
}

/** Uses create and not apply, because create succeeds for only one of two KfDefs that try at once. */
async function claim(cluster: Cluster, { object, because }: Step & { action: "claim" }, owner: Owner): Promise<void> {
  const { kind, ref } = await cluster.requireAddress(idOf(object));
  if (!(await cluster.find(kind, ref))) {
    const metadata = { ...object.metadata, annotations: { [INSTANCE_ANNOTATION]: owner.instance } };
    await cluster.client.create(kind, { ...object, metadata }).catch((error: unknown) => {
      if (!isAlreadyExists(error)) throw error;
    });
  }
  await refuseRival(cluster, await cluster.client.get(kind, ref), owner, because);
}

async function refuseRival(cluster: Cluster, live: KubeObject, owner: Owner, because: string): Promise<void> {
  const otherOwner = await otherOwnerOf(cluster, live, owner);
  if (otherOwner) throw new Failure("MeshConflict", `KfDef ${keyOf(otherOwner)} was here first, and ${because}`);
}

async function undo(applier: Applier, { objects, entries }: Ledger, owner: Owner): Promise<void> {
  for (const entry of entries.toReversed()) {
    const found = await applier.cluster.findRecorded(entry.target);
    if (found) await saveEdit(applier.cluster, found.kind, found.live, withoutEntry(found.live, entry));
  }
  await applier.removeAll(objects, owner);
}
