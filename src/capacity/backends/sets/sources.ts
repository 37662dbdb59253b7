// Describes a MachineSet or MachineDeployment as a source of machines, and finds the sets that InstaScale left.
import type { Taint } from "../../../api/core.js";
import { claimNameOf } from "../../../api/machine-claim.js";
import type { OwnerRef } from "../../../api/machine-grant.js";
import { isDeleting, keyOf, type Stored, type StringMap } from "../../../kube/objects.js";
import { tryParseQuantity } from "../../../kube/quantity.js";
import { digest } from "../../../support/json.js";
import { MiB } from "../../../support/streams.js";
import { INSTASCALE_CLONE_LABEL, instaScaleCountLabel } from "../../instascale.js";
import type { Leftover, Size, Source } from "../backend.js";
import type { Dialect, ScalableSet } from "./dialect.js";

/** Label or annotation on a set, `"true"`: Slipway takes no machines from it. */
const EXCLUDE_KEY = "slipway.dev/exclude";
/** Annotation on a set: what one of its machines costs in an hour. */
export const PRICE_ANNOTATION = "slipway.dev/price-per-hour";

/** Labels of a set whose replicas a ClusterClass or Hive decides. */
const MANAGED_LABELS = ["topology.cluster.x-k8s.io/owned", "hive.openshift.io/machine-pool"];

export function revisionOf({ spec }: ScalableSet): string {
  return digest(spec.template.spec ?? {});
}

/** The facts that need no knowledge of a provider. Undefined if the set is no source. */
export function describeSet(dialect: Dialect, set: ScalableSet): Omit<Source, "backend" | "market"> | undefined {
  const { name, labels = {}, annotations = {} } = set.metadata;
  const type = dialect.typeOf(set);
  const excluded = (labels[EXCLUDE_KEY] ?? annotations[EXCLUDE_KEY]) === "true";
  if (!type || excluded || isDeleting(set) || claimNameOf(labels) || labels[INSTASCALE_CLONE_LABEL]) return undefined;
  const autoscaled = Object.keys(annotations).some((key) => key.endsWith("cluster-api-autoscaler-node-group-max-size"));
  const paused = "cluster.x-k8s.io/paused" in annotations;
  const stated = (key: string): string => annotations[`capacity.cluster-autoscaler.kubernetes.io/${key}`] ?? "";
  const price = Number.parseFloat(annotations[PRICE_ANNOTATION] ?? "");
  return {
    source: keyOf(set),
    revision: revisionOf(set),
    type,
    removable: true,
    size: sizeOf(stated, annotations),
    labels: Object.fromEntries(entriesOf(stated("labels"))),
    taints: entriesOf(stated("taints")).map(([key, rest]): Taint => {
      const [value, effect = "NoSchedule"] = rest.split(":");
      return { key, value, effect };
    }),
    pricePerHour: price >= 0 ? price : undefined,
    set: { name, managed: autoscaled || paused || MANAGED_LABELS.some((key) => key in labels) },
  };
}

/** Reads `k=v,k=v`. */
function entriesOf(text: string): Array<[string, string]> {
  return text.split(",").flatMap((pair): Array<[string, string]> => {
    const [key, value] = pair.trim().split("=");
    return key && value !== undefined ? [[key, value]] : [];
  });
}

function sizeOf(stated: (key: string) => string, annotations: StringMap): Size {
  const newer = (key: string): number | undefined => tryParseQuantity(stated(key));
  const older = (key: string): number | undefined => tryParseQuantity(annotations[`machine.openshift.io/${key}`] ?? "");
  const memoryMb = older("memoryMb");
  return {
    cpu: newer("cpu") ?? older("vCPU"),
    memory: newer("memory") ?? (memoryMb && memoryMb * MiB),
    disk: newer("ephemeral-disk"),
    pods: newer("maxPods"),
    // By the autoscaler's convention, a set that states its size in the newer annotations states its GPUs too.
    gpus: newer("gpu-count") ?? older("GPU") ?? (newer("cpu") ? 0 : undefined),
    gpuResource: stated("gpu-type").includes("/") ? stated("gpu-type") : undefined,
  };
}

export function leftoverIn(
  dialect: Dialect,
  set: Stored<ScalableSet>,
  owner: OwnerRef,
): Omit<Leftover, "backend"> | undefined {
  const { name, labels = {}, creationTimestamp } = set.metadata;
  const found = { set: name, source: keyOf(set), type: dialect.typeOf(set) ?? "unknown", removable: true };
  // Wrapper "a-b" in namespace "c" gets the same label as "a" in "b-c". A copy that is older than this wrapper must
  // belong to the other.
  const isCopy =
    labels[INSTASCALE_CLONE_LABEL] === `${owner.name}-${owner.namespace}` && creationTimestamp >= owner.createdAt;
  if (isCopy && !claimNameOf(labels) && !isDeleting(set))
    return { ...found, strategy: "duplicate", count: set.spec.replicas ?? 1 };
  const count = Number(labels[instaScaleCountLabel(owner)]);
  return Number.isInteger(count) && count > 0 ? { ...found, strategy: "reuse", count } : undefined;
}
