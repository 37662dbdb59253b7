// What a wrapped object says about its own work: whether that has ended, and how many pods it wants now.
import { type AppWrapper, WRAPPER_LABEL } from "../api/appwrapper.js";
import { Pods } from "../api/pod.js";
import { causeOf, identityOf, isTearingDown } from "../api/reasons.js";
import { Deployments, Jobs } from "../api/workloads.js";
import { defineKind, type Kind } from "../kube/kind.js";
import { controllerOf, isDeleting, type KubeObject, type Manifest, type ObjectRef } from "../kube/objects.js";
import { InvalidInputError } from "../support/errors.js";
import { isRecord, valueAt } from "../support/json.js";
import { groupOf, isKubeflowJob, isSuspended, templatesOf } from "./templates.js";

export interface ItemState {
  /** Types of its true conditions, in lower case. */
  readonly reached: readonly string[];
  /** How the item has ended. It is set once the item will make no more pods. */
  readonly ending?: "Succeeded" | "Failed" | "Deleted" | undefined;
  /** What it says about having failed. */
  readonly failure?: string | undefined;
  /** How many pods it wants now from each of its templates. Undefined if that cannot be read. */
  readonly sizes: readonly number[] | undefined;
}

/** Items of these kinds are watched. */
export const WATCHED_KINDS: readonly Kind[] = [
  Pods,
  Jobs,
  Deployments,
  defineKind("apps/v1", "StatefulSet", "statefulsets"),
  defineKind("ray.io/v1", "RayCluster", "rayclusters"),
  defineKind("ray.io/v1", "RayJob", "rayjobs"),
  defineKind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs"),
  defineKind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets"),
];

type ItemView = Kind<ItemState & KubeObject>;

/** The part of a controller's cache that is read here. */
interface ItemCache {
  serves(view: ItemView): boolean;
  get(view: ItemView, target: ObjectRef): (ItemState & KubeObject) | undefined;
}

/** Views for the runtime's caches. The queue and capacity share them. */
export const ItemViews: readonly ItemView[] = WATCHED_KINDS.map((kind) => ({
  ...(kind as ItemView),
  // Pods use the existing watch of all pods, because a list by label may make the server read every pod in one request.
  scope:
    kind === Pods ? { pageSize: 200 } : { labels: { matchExpressions: [{ key: WRAPPER_LABEL, operator: "Exists" }] } },
  keep(item: KubeObject): object | undefined {
    const { labels, ownerReferences } = item.metadata;
    if (labels?.[WRAPPER_LABEL] === undefined) return undefined;
    if (kind === Pods && (controllerOf(item)?.kind ?? "AppWrapper") !== "AppWrapper") return undefined;
    return {
      metadata: { labels: { [WRAPPER_LABEL]: labels[WRAPPER_LABEL] }, ownerReferences },
      ...stateOf({ ...item, apiVersion: kind.apiVersion, kind: kind.kind }),
    };
  },
}));

export const DELETED: ItemState = { reached: [], ending: "Deleted", sizes: [] };

export function stateOf(item: Manifest): ItemState {
  const listed = valueAt(item, ["status", "conditions"]);
  const conditions = (Array.isArray(listed) ? listed.filter(isRecord) : []).filter(({ status }) => status === "True");
  const reached = conditions.map(({ type }) => String(type).toLowerCase());
  const ending = endingOf(item, reached) ?? (isDeleting(item) ? "Deleted" : undefined);
  const said = conditions.find(({ type }) => type === "Failed")?.message ?? valueAt(item, ["status", "message"]);
  return {
    reached,
    ending,
    failure: ending === "Failed" && typeof said === "string" ? said.slice(0, 500) : undefined,
    sizes: ending || isSuspended(item) ? [] : sizesOf(item),
  };
}

function endingOf(item: Manifest, reached: readonly string[]): ItemState["ending"] {
  const status = (field: string): unknown => valueAt(item, ["status", field]);
  switch (isKubeflowJob(item) ? "Job" : item.kind) {
    case "Pod":
      return (["Succeeded", "Failed"] as const).find((phase) => phase === status("phase"));
    case "RayJob":
      if (!["Complete", "Failed", "ValidationFailed"].includes(String(status("jobDeploymentStatus")))) return undefined;
      return status("jobDeploymentStatus") === "Complete" && status("jobStatus") !== "FAILED" ? "Succeeded" : "Failed";
    case "Job":
    case "JobSet":
      if (reached.includes("failed")) return "Failed";
      return reached.some((type) => ["complete", "completed", "succeeded"].includes(type)) ? "Succeeded" : undefined;
    default:
      return undefined;
  }
}

function sizesOf(item: Manifest): number[] | undefined {
  // A Job that is near its end starts only as many pods as it still lacks completions.
  const [completions, succeeded = 0] = [valueAt(item, ["spec", "completions"]), valueAt(item, ["status", "succeeded"])];
  const left = item.kind === "Job" && typeof completions === "number" ? completions - Number(succeeded) : Infinity;
  try {
    return templatesOf(item).map(({ count }) => Math.max(0, Math.min(count, left)));
  } catch (error) {
    if (error instanceof InvalidInputError) return undefined;
    throw error;
  }
}

/** The view that holds items of this kind, if the cluster serves it. */
export function viewOfItem(cache: ItemCache, object: Manifest): ItemView | undefined {
  const watched = ItemViews.find(({ group, kind }) => kind === object.kind && group === groupOf(object));
  return watched && cache.serves(watched) ? watched : undefined;
}

/** Whether `item` was made for this wrapper. Early MCAD set no owner, and a restore from backup drops it. */
export function isItemOf(item: KubeObject, wrapper: AppWrapper): boolean {
  const owner = controllerOf(item)?.uid;
  return owner === undefined || owner === wrapper.metadata.uid || owner === identityOf(wrapper);
}

/** The state of one item of a dispatched wrapper. Undefined if its kind is not watched, or it has yet to be made. */
export function watchedState(cache: ItemCache, wrapper: AppWrapper, object: Manifest): ItemState | undefined {
  const watched = viewOfItem(cache, object);
  if (!watched || isTearingDown(wrapper)) return undefined;
  const item = cache.get(watched, { name: object.metadata.name, namespace: wrapper.metadata.namespace });
  if (item && isItemOf(item, wrapper)) return item;
  return haveItemsExisted(wrapper) ? DELETED : undefined;
}

/**
 * Whether all items have been created. Only then does a missing one mean that someone deleted it. This is unknown for
 * wrappers that MCAD dispatched.
 */
export function haveItemsExisted(wrapper: AppWrapper): boolean {
  return wrapper.status?.canrun === true && (causeOf(wrapper)?.reason ?? "CreatingItems") !== "CreatingItems";
}
