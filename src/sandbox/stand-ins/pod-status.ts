import type { Container, ContainerStatus, Pod } from "../../api/pod.js";
import { type ConditionUpdate, mergeConditions } from "../../kube/conditions.js";
import { timestamp } from "../../kube/time.js";
import { LOOPBACK } from "../ports.js";

/** What a pod's containers are doing. `unready` ones run, but fail their readiness probe. */
export const POD_STATES = ["running", "unready", "creating", "image-pull-error", "succeeded", "failed"] as const;
export type PodState = (typeof POD_STATES)[number];

/** The status that a kubelet reports for a pod in this state. */
export function podStatus(pod: Pod, state: PodState, failureCode = 1): NonNullable<Pod["status"]> {
  const startTime = pod.status?.startTime ?? timestamp();
  const started = state !== "creating" && state !== "image-pull-error";
  const ended = state === "succeeded" || state === "failed";
  // A kubelet restarts a failed container unless the pod forbids it.
  const loops = state === "failed" && pod.spec.restartPolicy !== "Never" && !pod.metadata.deletionTimestamp;
  const exit = (exitCode: number): ContainerStatus["state"] => ({
    terminated: { exitCode, reason: exitCode ? "Error" : "Completed", startedAt: startTime, finishedAt: timestamp() },
  });
  const stateOf = ({ image }: Container): ContainerStatus["state"] => {
    if (state === "creating") return { waiting: { reason: "ContainerCreating" } };
    if (!started) return { waiting: { reason: "ImagePullBackOff", message: `Back-off pulling image "${image}"` } };
    if (loops) return { waiting: { reason: "CrashLoopBackOff", message: "back-off restarting failed container" } };
    return ended ? exit(state === "failed" ? failureCode : 0) : { running: { startedAt: startTime } };
  };
  const statusOf = (container: Container): ContainerStatus => ({
    name: container.name,
    image: container.image ?? "",
    imageID: "",
    ready: state === "running",
    started: started && !ended,
    restartCount: loops ? 1 : 0,
    state: stateOf(container),
  });
  const initStatusOf = (container: Container): ContainerStatus => {
    if (!started || container.restartPolicy === "Always") return statusOf(container);
    const done = pod.status?.initContainerStatuses?.find(({ name, ready }) => ready && name === container.name);
    return done ?? { ...statusOf(container), ready: true, started: false, restartCount: 0, state: exit(0) };
  };
  const condition = (type: string, holds: boolean, reason: string): ConditionUpdate =>
    holds ? { type, status: "True", reason: "" } : { type, status: "False", reason };
  const notReady = ended && !loops ? "PodCompleted" : "ContainersNotReady";
  const conditions = mergeConditions(pod.status?.conditions, [
    condition("Initialized", started || !pod.spec.initContainers?.length, "ContainersNotInitialized"),
    condition("ContainersReady", state === "running", notReady),
    condition("Ready", state === "running", notReady),
  ]);
  const endPhase = state === "failed" ? "Failed" : "Succeeded";
  return {
    ...pod.status,
    phase: !started ? "Pending" : ended && !loops ? endPhase : "Running",
    startTime,
    hostIP: LOOPBACK,
    podIP: LOOPBACK,
    // The server drops empty strings, which would then look like a change on every pass.
    conditions: conditions.map((c) => ({ ...c, reason: c.reason || undefined, message: c.message || undefined })),
    containerStatuses: pod.spec.containers.map(statusOf),
    initContainerStatuses: pod.spec.initContainers?.map(initStatusOf),
  };
}
