// Decides who owns an object, and so what a KfDef may do to it. The controller and `mesh diff` both use this.
import { CustomResourceDefinitions } from "../../api/crd.js";
import { INSTANCE_ANNOTATION, type KfDefFailure, KfDefs, OssmResourceTrackers } from "../../api/kfdef.js";
import { APPLIED_ANNOTATION } from "../../api/labels.js";
import { defineKind } from "../../kube/kind.js";
import { isDnsLabel, isDnsSubdomain } from "../../kube/names.js";
import { type KubeObject, keyOf, type Manifest, type ObjectRef, type Stored } from "../../kube/objects.js";
import { containsJson, digest } from "../../support/json.js";
import { Failure } from "../outcomes.js";
import type { Cluster } from "./cluster.js";
import { holdsOnlyOwnObjects } from "./namespace-contents.js";

const CONFIGURABLE_LABEL = "opendatahub.io/configurable";
const FORCE_UPDATE_LABEL = "opendatahub.io/force-update";
/** On an object that was there before its KfDef, which therefore never deletes it. */
const ADOPTED_ANNOTATION = "slipway.dev/adopted";
/** These hold data, which outlives the KfDef that made them. */
const STORAGE_KINDS = ["PersistentVolumeClaim", "PersistentVolume"];

export interface Wanted {
  readonly object: Manifest;
  /**
   * What to do if the object exists and has no owner. `adopt` manages it as ours, `update` only updates it, `leave`
   * leaves it as it is, and `compare` accepts it only if it already matches. In no case is it ever deleted.
   */
  readonly ifFound: "adopt" | "update" | "leave" | "compare";
}

export interface Owner {
  readonly instance: string;
  readonly namespace: string;
  /** The tracker that owns the objects, if they belong to a feature. */
  readonly tracker?: Stored<KubeObject> | undefined;
}

export function isOwnedBy({ metadata }: KubeObject, { instance, tracker }: Owner): boolean {
  const annotated = metadata.annotations?.[INSTANCE_ANNOTATION];
  // The operator that Slipway replaces marked a feature's objects by owner reference alone.
  const tracked = tracker && metadata.ownerReferences?.some(({ uid }) => uid === tracker.metadata.uid);
  return annotated === undefined ? Boolean(tracked) : annotated === instance;
}

function isAdopted({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[ADOPTED_ANNOTATION] !== undefined;
}

function isMadeBy(object: KubeObject, owner: Owner): boolean {
  return isOwnedBy(object, owner) && !isAdopted(object);
}

/** The other KfDef that an object belongs to, if that still exists. */
export async function otherOwnerOf(cluster: Cluster, live: KubeObject, owner: Owner): Promise<ObjectRef | undefined> {
  const instance = live.metadata.annotations?.[INSTANCE_ANNOTATION] ?? owner.instance;
  const [, name = "", namespace = ""] = /^(.+)\.([^.]+)$/.exec(instance) ?? [];
  if (instance === owner.instance || !isDnsSubdomain(name) || !isDnsLabel(namespace)) return undefined;
  return (await cluster.find(KfDefs, { name, namespace }))?.metadata;
}

/** What to apply, or undefined to leave `live` alone. */
export async function planWrite(
  cluster: Cluster,
  { object, ifFound }: Wanted,
  live: KubeObject | undefined,
  owner: Owner,
  clash: KfDefFailure,
): Promise<Manifest | undefined> {
  if (!live) return stamp(object, owner);
  const isConfigurable = object.metadata.labels?.[CONFIGURABLE_LABEL] === "true";
  if (isConfigurable && live.metadata.labels?.[FORCE_UPDATE_LABEL] !== "true") return undefined;
  if (isOwnedBy(live, owner)) return stamp(object, owner, isAdopted(live));
  if (ifFound === "leave") return undefined;

  const otherOwner = await otherOwnerOf(cluster, live, owner);
  if (!otherOwner && ifFound === "adopt") return stamp(object, owner, true);
  if (containsJson(live, object)) return undefined;
  if (!otherOwner && ifFound === "update") return object;
  // Two writers would undo each other without end.
  throw new Failure(
    clash,
    `it exists, differs, and belongs to ${otherOwner ? `KfDef ${keyOf(otherOwner)}` : "someone else"}`,
  );
}

/** Whether `live` is the owner's to delete, and would take nothing of others' with it. */
export async function mayDelete(cluster: Cluster, live: Stored<Manifest>, owner: Owner): Promise<boolean> {
  if (!isMadeBy(live, owner) || STORAGE_KINDS.includes(live.kind)) return false;
  if (live.kind === "Namespace") {
    const { name } = live.metadata;
    return name !== owner.namespace && holdsOnlyOwnObjects(cluster.client, name, (object) => isMadeBy(object, owner));
  }
  if (live.kind !== CustomResourceDefinitions.kind) return true;

  const { group, names, versions, scope } = (await cluster.client.get(CustomResourceDefinitions, live)).spec;
  const version = versions.find(({ served }) => served)?.name;
  const kind = defineKind(`${group}/${version}`, names.kind, names.plural, scope);
  if (!version || !(await cluster.kindOf(kind))) return version !== undefined;
  const instances = await cluster.client.list(kind, { metadataOnly: true });
  return instances.every((instance) => isMadeBy(instance, owner));
}

/** The merge patch that removes our ownership, so that the object is not garbage-collected with its tracker. */
export function disowning({ metadata }: Stored<Manifest>, { tracker }: Owner): object {
  const { resourceVersion } = metadata;
  const annotations = { [INSTANCE_ANNOTATION]: null, [ADOPTED_ANNOTATION]: null };
  const ownerReferences = metadata.ownerReferences?.filter(({ uid }) => uid !== tracker?.metadata.uid);
  return { metadata: { resourceVersion, annotations, ownerReferences } };
}

function stamp(object: Manifest, { instance, tracker }: Owner, adopted = false): Manifest {
  const { apiVersion, kind } = OssmResourceTrackers;
  // An adopted object or a Namespace gets no owner reference, because the garbage collector would delete it without our
  // checks.
  const isCollectable = !adopted && object.kind !== "Namespace";
  const ownerReferences =
    tracker && isCollectable
      ? [{ apiVersion, kind, name: tracker.metadata.name, uid: tracker.metadata.uid }]
      : object.metadata.ownerReferences;
  // The digest shows when a field has been dropped from the manifest. It leaves out string values, since a secret could
  // be guessed from it.
  const shape = JSON.parse(JSON.stringify(object, (_key, value) => (typeof value === "string" ? "" : value)));
  const annotations = {
    ...object.metadata.annotations,
    [INSTANCE_ANNOTATION]: instance,
    [APPLIED_ANNOTATION]: digest(shape),
    ...(adopted && { [ADOPTED_ANNOTATION]: "true" }),
  };
  return { ...object, metadata: { ...object.metadata, annotations, ownerReferences } };
}
