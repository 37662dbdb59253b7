import { QUEUE_NAME_LABEL } from "../../api/kueue.js";
import { type RayCluster, RayClusters, type WorkerGroupSpec } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import type { JsonPatch } from "../../kube/options.js";
import { InvalidInputError } from "../../support/errors.js";
import { commandFor } from "./errors.js";
import type { RaySize } from "./types.js";

export const SCALE_MANAGER = "slipway-scale";
/** Annotation on a job whose size Kueue lets change after its admission. */
const ELASTIC_ANNOTATION = "kueue.x-k8s.io/elastic-job";

export type Replicas = Pick<WorkerGroupSpec, "groupName" | "replicas" | "minReplicas" | "maxReplicas">;

/** Pure: the counts that give one group of the cluster this size. */
export function replicasFor({ metadata, spec }: RayCluster, size: RaySize): Replicas {
  const groups = spec.workerGroupSpecs ?? [];
  const group =
    size.group === undefined && groups.length === 1
      ? groups[0]
      : groups.find(({ groupName }) => groupName === size.group);
  if (!group) {
    const names = groups.map(({ groupName }) => groupName).join(", ") || "none";
    throw new InvalidInputError(`group: name one of the worker groups of "${metadata.name}": ${names}`);
  }
  const { groupName } = group;
  const { workers, minWorkers = group.minReplicas ?? 0, maxWorkers = group.maxReplicas ?? 0 } = size;
  if (
    ![workers ?? 0, minWorkers, maxWorkers].every((count) => Number.isInteger(count) && count >= 0 && count < 2 ** 31)
  ) {
    throw new InvalidInputError("workers: give a whole number, 0 or more");
  }
  const asksForRange = (size.minWorkers ?? size.maxWorkers) !== undefined;
  if (!spec.enableInTreeAutoscaling) {
    if (workers === undefined || asksForRange)
      throw new InvalidInputError(`"${metadata.name}" has no autoscaler, so give only --workers`);
    return { groupName, replicas: workers, minReplicas: workers, maxReplicas: workers };
  }
  if (workers !== undefined || !asksForRange) {
    throw new InvalidInputError(
      `the autoscaler sets the size of "${metadata.name}", so give --min-workers or --max-workers`,
    );
  }
  if (maxWorkers < minWorkers)
    throw new InvalidInputError(`maxWorkers: ${maxWorkers} is less than minWorkers, ${minWorkers}`);
  const replicas = Math.min(Math.max(group.replicas ?? 0, minWorkers), maxWorkers);
  return { groupName, replicas, minReplicas: minWorkers, maxReplicas: maxWorkers };
}

/** Changes only the counts, so that pods keep the machines that their templates are pinned to. */
export async function setReplicas(
  client: KubeClient,
  { live, holder }: { live: Stored<RayCluster>; holder: KubeObject },
  wanted: readonly Replicas[],
  dryRun?: boolean,
): Promise<void> {
  const { name, namespace = "", annotations } = live.metadata;
  const queue = holder.metadata.labels?.[QUEUE_NAME_LABEL];
  if (holder.apiVersion?.endsWith("/v1beta2") || (queue && annotations?.[ELASTIC_ANNOTATION] !== "true")) {
    throw new InvalidInputError(`${queue ? `queue ${queue}` : "its AppWrapper"} admitted "${name}" at one fixed size`, {
      hint: `Take it down, and ask for it again at the new size: ${commandFor("ray down", { name, namespace })}`,
    });
  }
  const patch = wanted.flatMap(({ groupName, replicas, minReplicas, maxReplicas }): JsonPatch => {
    const at = `/spec/workerGroupSpecs/${live.spec.workerGroupSpecs?.findIndex((it) => it.groupName === groupName)}`;
    const counts = Object.entries({ replicas, minReplicas, maxReplicas });
    return [
      { op: "test", path: `${at}/groupName`, value: groupName },
      ...counts.map(([field, value]) => ({ op: "add", path: `${at}/${field}`, value }) as const),
    ];
  });
  await client.patch(RayClusters, live, patch, { fieldManager: SCALE_MANAGER, dryRun });
}
