import { type AppWrapper, type GenericItem, WRAPPER_LABEL } from "../api/appwrapper.js";
import { Pods } from "../api/pod.js";
import { Deployments, Jobs } from "../api/workloads.js";
import type { Condition } from "../kube/conditions.js";
import { ifVisible } from "../kube/errors.js";
import { defineKind, type Kind } from "../kube/kind.js";
import { controllerOf, type KubeObject, type Manifest, type Stored } from "../kube/objects.js";
import { groupOf } from "../placement/templates.js";
import { type CacheReader, type View, view } from "../runtime/index.js";
import { isRecord, valueAt } from "../support/json.js";
import type { ItemAccess } from "./items.js";
import { PodView } from "./views.js";

/** What an item says about having finished. */
export interface Outcome {
  /** Types of its true conditions, in lower case. */
  readonly reached: readonly string[];
  /** It is a RayJob that has ended. */
  readonly rayJobEnded: boolean;
}

/** Items of these kinds are watched. Others with a `completionstatus` are read at intervals. */
export const WATCHED_KINDS: readonly Kind[] = [
  Pods,
  Jobs,
  Deployments,
  defineKind("ray.io/v1", "RayCluster", "rayclusters"),
  defineKind("ray.io/v1", "RayJob", "rayjobs"),
  defineKind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs"),
  defineKind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets"),
];

export const ItemViews: ReadonlyArray<View<Outcome & KubeObject>> = WATCHED_KINDS.map((kind) =>
  view(kind, {
    // Pods share the dispatcher's watch. To list by label, the server may have to read every pod in one request.
    ...(kind === Pods ? PodView.scope : { labels: { matchExpressions: [{ key: WRAPPER_LABEL, operator: "Exists" }] } }),
    keep: (item) => {
      const { labels, ownerReferences } = item.metadata;
      if (labels?.[WRAPPER_LABEL] === undefined) return undefined;
      if (kind === Pods && (controllerOf(item)?.kind ?? "AppWrapper") !== "AppWrapper") return undefined;
      return {
        metadata: { labels: { [WRAPPER_LABEL]: labels[WRAPPER_LABEL] }, ownerReferences },
        ...outcomeOf(item),
      };
    },
  }),
);

export function outcomeOf(item: KubeObject): Outcome {
  const conditions = valueAt(item, ["status", "conditions"]);
  const listed = (Array.isArray(conditions) ? conditions.filter(isRecord) : []) as Partial<Condition>[];
  const rayJobStatus = String(valueAt(item, ["status", "jobDeploymentStatus"]));
  return {
    reached: listed.filter(({ status }) => status === "True").map(({ type }) => String(type).toLowerCase()),
    rayJobEnded: ["Complete", "Failed", "ValidationFailed"].includes(rayJobStatus),
  };
}

export function hasItemFinished(item: GenericItem, { reached, rayJobEnded }: Outcome): boolean {
  return rayJobEnded || finishingTypes(item).some((type) => reached.includes(type));
}

function finishingTypes({ completionstatus = "" }: GenericItem): string[] {
  return completionstatus.split(",").flatMap((type) => type.trim().toLowerCase() || []);
}

/** Whether every item that can finish has. `polled` says that no watch will announce it. */
export async function observeCompletion(
  { client, kinds, cache }: ItemAccess & { cache: CacheReader },
  wrapper: Stored<AppWrapper>,
): Promise<{ finished: boolean; polled: boolean }> {
  let polled = false;
  const read = async (object: Manifest): Promise<(Outcome & KubeObject) | undefined> => {
    const target = { name: object.metadata.name, namespace: wrapper.metadata.namespace };
    const watched = ItemViews.find(({ group, kind }) => kind === object.kind && group === groupOf(object));
    if (watched && cache.serves(watched)) return cache.get(watched, target);
    polled = true;
    const kind = await kinds.find(client, object);
    const live = kind?.namespaced ? await ifVisible(client.get(kind, target)) : undefined;
    return live && { metadata: live.metadata, ...outcomeOf(live) };
  };

  const items = (wrapper.spec.resources.GenericItems ?? []).filter(
    (item) => item.generictemplate?.kind === "RayJob" || finishingTypes(item).length > 0,
  );
  for (const item of items) {
    const seen = item.generictemplate && (await read(item.generictemplate));
    // Early MCAD set no owner.
    const ours = seen && (controllerOf(seen)?.uid ?? wrapper.metadata.uid) === wrapper.metadata.uid;
    if (!ours || !hasItemFinished(item, seen)) return { finished: false, polled };
  }
  return { finished: items.length > 0, polled };
}
