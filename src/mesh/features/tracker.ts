import { FEATURE_LABEL, INSTANCE_ANNOTATION, type MeshFeatureName, OssmResourceTrackers } from "../../api/kfdef.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import { isRecord, sameJson, tryParseJson } from "../../support/json.js";
import { type Cluster, idOf, isObjectId, type ObjectId } from "../apply/cluster.js";
import type { Owner } from "../apply/ownership.js";
import type { ListEntry } from "./edits.js";
import type { Step } from "./steps.js";

const LEDGER_ANNOTATION = "slipway.dev/mesh-ledger";

/**
 * What a feature has to undo. It is stored before the steps are taken, so clean-up works without the spec, and after a
 * failure.
 */
export interface Ledger {
  readonly objects: readonly ObjectId[];
  readonly entries: readonly ListEntry[];
}

export function ledgerFor(steps: readonly Step[]): Ledger {
  return {
    objects: steps.flatMap((step) => ("object" in step ? idOf(step.object) : [])),
    entries: steps.flatMap((step) =>
      step.action === "insert" ? { target: step.target, list: step.list, key: step.key, name: step.name } : [],
    ),
  };
}

export function ledgerOn(tracker: KubeObject | undefined): Ledger {
  const stored = tryParseJson(tracker?.metadata.annotations?.[LEDGER_ANNOTATION] ?? "");
  const { objects, entries } = isRecord(stored) ? stored : {};
  return {
    objects: Array.isArray(objects) ? objects.filter(isObjectId) : [],
    entries: Array.isArray(entries) ? entries.filter(isListEntry) : [],
  };
}

function isListEntry(value: unknown): value is ListEntry {
  return isRecord(value) && isObjectId(value.target) && Array.isArray(value.list) && Array.isArray(value.key);
}

function trackerName({ namespace }: Owner, feature: MeshFeatureName): string {
  return `${namespace}-${feature}`;
}

export function findTracker(
  cluster: Cluster,
  owner: Owner,
  feature: MeshFeatureName,
): Promise<Stored<KubeObject> | undefined> {
  return cluster.find(OssmResourceTrackers, { name: trackerName(owner, feature) });
}

/** Creates or updates the tracker. Of two KfDefs that try at once, one fails. */
export async function saveTracker(
  { client }: Cluster,
  owner: Owner,
  feature: MeshFeatureName,
  ledger: Ledger,
): Promise<Stored<KubeObject>> {
  const { tracker, instance } = owner;
  const isSigned = tracker?.metadata.annotations?.[INSTANCE_ANNOTATION] === instance;
  if (tracker && isSigned && sameJson(ledgerOn(tracker), ledger)) return tracker;
  const metadata = {
    name: trackerName(owner, feature),
    resourceVersion: tracker?.metadata.resourceVersion,
    labels: { [FEATURE_LABEL]: feature },
    annotations: { [INSTANCE_ANNOTATION]: instance, [LEDGER_ANNOTATION]: JSON.stringify(ledger) },
  };
  return tracker
    ? client.patch(OssmResourceTrackers, tracker, { metadata })
    : client.create(OssmResourceTrackers, { metadata });
}
