// What holds a workload up. Reasons come from the Ray client, so that `ray up --wait` gives the same ones.

import { hasEnded, type Pod } from "../api/pod.js";
import { troubleOf } from "../api/pod-trouble.js";
import { RAY_CLUSTER_LABEL } from "../api/ray.js";
import { causeOf, lacksRoom, withoutMcadPrefix } from "../api/reasons.js";
import { findCondition, isConditionTrue } from "../kube/conditions.js";
import { admissionVerdict, describeRayJob, isV1beta2, kueueVerdict, type Verdict } from "../ray/client.js";
import type { Chain } from "./chains.js";
import type { Obstacle } from "./stages.js";

/** `ray` is the verdict on the chain's Ray cluster, if it has or awaits one. */
export function obstacleOf(chain: Chain, ray: Verdict | undefined, seesPods: boolean): Obstacle | undefined {
  const obstacle = firstObstacle(chain, ray, seesPods);
  return obstacle && { ...obstacle, pod: podWith(obstacle.reason, chain.pods) };
}

/** The name of a pod that is held up for this reason. */
export function podWith(reason: string, pods: readonly Pod[]): string | undefined {
  return pods.find((pod) => troubleOf(pod)?.reason === reason)?.metadata.name;
}

function firstObstacle(chain: Chain, ray: Verdict | undefined, seesPods: boolean): Obstacle | undefined {
  const { wrapper, workload, rayJob, cluster, pods, observed } = chain;
  if (rayJob) {
    const { state, message = "" } = describeRayJob(observed, { namespace: "", ...rayJob.metadata }) ?? {};
    if (state === "Failed" || state === "ValidationFailed") {
      return { stage: "job", reason: "JobFailed", message: message || "the job has failed", failed: true };
    }
  }
  const finished = findCondition(workload?.status?.conditions, "Finished");
  if (finished?.status === "True" && finished.reason === "Failed") {
    return { stage: "pods", reason: "JobFailed", message: finished.message ?? "", failed: true };
  }
  const cause = wrapper && !isV1beta2(wrapper) ? causeOf(wrapper) : undefined;
  if (cause?.reason === "ItemFailed" || cause?.reason === "ItemsDeleted" || cause?.reason === "Suspended") {
    return { stage: "pods", reason: cause.reason, message: cause.message, failed: cause.reason !== "Suspended" };
  }
  if (hasCompleted(chain)) return undefined;

  const queued =
    wrapper || rayJob || cluster
      ? admissionVerdict(rayJob ?? cluster, wrapper, observed.workloads)
      : workload && kueueVerdict(workload);
  if (queued) return asObstacle(queued);
  if (rayJob) return rayJobObstacle(chain, ray);
  if (ray) return clusterObstacle(ray);
  if (pods.length > 0 || !seesPods || !expectsPods(chain)) return podObstacle(pods);
  return { stage: "pods", reason: "NoPods", message: "it has been let through, but has no pods" };
}

/** Whether the workload should have pods that we can recognise as its own. */
function expectsPods({ wrapper, workload }: Chain): boolean {
  if (!wrapper) return workload?.metadata.ownerReferences?.some(({ kind }) => kind === "Job") ?? false;
  if (isV1beta2(wrapper) || wrapper.status?.state !== "Running") return false;
  const { totalcpu, totalmemory, totalgpu } = wrapper.status;
  return Boolean(totalcpu || totalmemory || totalgpu);
}

export function hasCompleted({ wrapper, workload, rayJob }: Chain): boolean {
  const state = wrapper && (isV1beta2(wrapper) ? wrapper.status?.phase : wrapper.status?.state);
  return (
    state === "Completed" ||
    state === "Succeeded" ||
    rayJob?.status?.jobDeploymentStatus === "Complete" ||
    isConditionTrue(workload?.status?.conditions, "Finished")
  );
}

function rayJobObstacle({ rayJob }: Chain, ray: Verdict | undefined): Obstacle | undefined {
  const state = rayJob?.status?.jobDeploymentStatus;
  if (state === "Running") return undefined;
  if (rayJob?.spec.suspend) return { stage: "pods", reason: "Suspended", message: "spec.suspend is set" };
  const shared = rayJob?.spec.clusterSelector?.[RAY_CLUSTER_LABEL];
  if (shared && state)
    return { stage: "job", reason: "AwaitingCluster", message: `it waits for Ray cluster ${shared}`, cluster: shared };
  // A job needs its cluster's pods, but not its Route or Ingress.
  if (ray?.stage === "pods") return asObstacle(ray);
  return state
    ? { stage: "job", reason: "JobStarting", message: rayJob?.status?.message || `the job is ${state}` }
    : { stage: "pods", reason: "AwaitingKubeRay", message: "KubeRay has not reported on the job yet" };
}

function clusterObstacle(ray: Verdict): Obstacle | undefined {
  if (ray.reason === "RouteRefused") return { ...asObstacle(ray), stage: "route", failed: true };
  return ray.stage === "ready" ? undefined : asObstacle(ray);
}

function podObstacle(pods: readonly Pod[]): Obstacle | undefined {
  const unready = pods.filter((pod) => !hasEnded(pod) && !isConditionTrue(pod.status?.conditions, "Ready"));
  const trouble = unready.map(troubleOf).find(Boolean);
  if (trouble) return asObstacle({ ...trouble, state: "Starting", stage: "pods" });
  if (unready.length > 0) {
    return { stage: "pods", reason: "PodsStarting", message: `${unready.length} of ${pods.length} pods are not ready` };
  }
  // A failed pod is ignored if another has replaced it.
  const [failed] = pods.every(({ status }) => status?.phase === "Failed") ? pods : [];
  if (!failed) return undefined;
  const { reason = "PodFailed", message = "it has failed" } = failed.status ?? {};
  return asObstacle({ state: "Starting", stage: "pods", reason, message: `pod ${failed.metadata.name}: ${message}` });
}

/** The Ray client's stages are coarser than ours: it counts nodes and zones as part of the queue or the pods. */
function asObstacle({ state, stage, reason, message }: Verdict): Obstacle {
  return {
    stage: finerStage(reason) ?? stage,
    reason,
    message: withoutMcadPrefix(message),
    failed: state === "Failed",
  };
}

function finerStage(reason: string): string | undefined {
  if (reason === "NoNumaZone" || reason === "TopologyAffinityError") return "numa";
  if (reason === "WaitingForMachines" || reason === "MachinesFailed") return "machines";
  return reason === "Unschedulable" || lacksRoom(reason) ? "nodes" : undefined;
}
