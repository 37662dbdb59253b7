// Reads from a pod whether it is doing work.

import { ITEM_LABEL } from "../api/appwrapper.js";
import { OWNER_LABEL, POOL_LABEL } from "../api/machine-grant.js";
import { type ContainerStatus, hasEnded, type Pod } from "../api/pod.js";
import { STARTING_REASONS } from "../api/pod-trouble.js";
import { findCondition } from "../kube/conditions.js";
import { controllerOf, isDeleting } from "../kube/objects.js";
import { groupFrom } from "../placement/demand.js";
import { sharedRequests } from "../placement/pod-request.js";
import { digest } from "../support/json.js";
import type { PodState } from "./plan/snapshot.js";

const PULL_ERRORS = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
/** The kubelet forgets a container's crashes once it has run this long. */
const STEADY_MS = 10 * 60_000;
const MAX_MESSAGE_LENGTH = 500;

/** Undefined for a pod that neither takes room on a Node nor waits for a holder's. */
export function podState(pod: Pod): PodState | undefined {
  const { metadata, spec } = pod;
  const owner = spec.nodeSelector?.[OWNER_LABEL];
  if (!owner && (!spec.nodeName || hasEnded(pod))) return undefined;
  const controller = controllerOf(pod);
  const { problem, ...activity } = activityOf(pod);
  const state: PodState = {
    namespace: metadata.namespace ?? "",
    node: spec.nodeName,
    requests: sharedRequests(spec),
    terminating: isDeleting(pod),
    daemon: controller?.kind === "DaemonSet" || controller?.kind === "Node" ? controller.uid : undefined,
    ...activity,
    problem: problem && {
      ...problem,
      message: `Pod ${metadata.name}: ${problem.message}`.slice(0, MAX_MESSAGE_LENGTH),
    },
  };
  if (!owner) return state;
  const group =
    state.activity === "unschedulable"
      ? groupFrom({ name: metadata.name, count: 1, template: pod, field: "" })
      : undefined;
  const pin = {
    owner,
    pool: spec.nodeSelector?.[POOL_LABEL],
    item: metadata.labels?.[ITEM_LABEL],
    template: templateOf(pod),
    group,
  };
  return { ...state, pin };
}

function activityOf({ metadata, spec, status }: Pod): Pick<PodState, "activity" | "at" | "problem"> {
  if (status?.phase === "Succeeded") return { activity: "succeeded" };
  if (status?.phase === "Failed") return { activity: "failed" };
  const scheduled = findCondition(status?.conditions, "PodScheduled");
  if (!spec.nodeName) {
    if (scheduled?.reason !== "Unschedulable") return { activity: "unbound" };
    return { activity: "unschedulable", problem: { pull: false, message: scheduled.message ?? "it cannot be bound" } };
  }
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const running = containers.filter(({ state }) => state?.running).map(steadyAt);
  if (running.length > 0)
    return { activity: "running", at: running.includes(undefined) ? undefined : Math.min(...(running as number[])) };
  for (const { state, restartCount } of containers) {
    const { reason, message = "" } = state?.waiting ?? {};
    if (reason && !STARTING_REASONS.includes(reason)) {
      return { activity: "stuck", problem: { pull: PULL_ERRORS.includes(reason), message: `${reason}: ${message}` } };
    }
    if (state?.terminated && restartCount > 0) {
      return {
        activity: "stuck",
        problem: { pull: false, message: `it keeps exiting with code ${state.terminated.exitCode}` },
      };
    }
  }
  if (status?.phase === "Running" && containers.length === 0) return { activity: "running" };
  return { activity: "starting", at: Date.parse(scheduled?.lastTransitionTime ?? metadata.creationTimestamp ?? "") };
}

/**
 * When a container that has crashed counts as working again: once it has outlasted its last run. In a crash loop it
 * runs for a moment every few minutes.
 */
function steadyAt({ restartCount, state, lastState }: ContainerStatus): number | undefined {
  const { startedAt = "", finishedAt = "" } = lastState?.terminated ?? {};
  const lastRun = Date.parse(finishedAt) - Date.parse(startedAt);
  if (restartCount < 2 || !(lastRun < STEADY_MS)) return undefined;
  return Date.parse(state?.running?.startedAt ?? finishedAt) + Math.max(10_000, 2 * lastRun);
}

function templateOf({ spec }: Pod): string {
  const containers = [...(spec.initContainers ?? []), ...spec.containers];
  return digest([
    containers.map(({ image, command, args, env, resources }) => [image, command, args, env, resources]),
    [spec.nodeSelector, spec.affinity, spec.imagePullSecrets],
    spec.volumes?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []),
  ]);
}
