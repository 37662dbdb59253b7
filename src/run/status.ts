// Derives the status of a run from its wrapper, its Job and its pods. Pure.

import { type AppWrapper, hasFinished } from "../api/appwrapper.js";
import { grantSummary } from "../api/grant-summary.js";
import { hasStarted, jobIndexOf } from "../api/job-log.js";
import type { Pod } from "../api/pod.js";
import { troubleOf } from "../api/pod-trouble.js";
import { type Job, Jobs } from "../api/workloads.js";
import type { Condition } from "../kube/conditions.js";
import { isDeleting, type KubeObject } from "../kube/objects.js";
import { queueEntry } from "../queue/client.js";
import { isOwnedBy } from "../ray/client/observe.js";
import { wrappedObjects } from "../ray/client.js";
import type { RunStatus } from "./types.js";

export interface RunObjects {
  readonly wrappers?: readonly AppWrapper[];
  readonly jobs?: readonly Job[];
  readonly pods?: readonly Pod[];
}

type Verdict = Pick<RunStatus, "state" | "reason" | "message" | "exitCode" | "failedRank">;

export function describeRun(wrapper: AppWrapper, objects: RunObjects): RunStatus {
  const { name, namespace = "", creationTimestamp: createdAt } = wrapper.metadata;
  const nodes = wrappedObjects(wrapper, Jobs)[0]?.spec?.completions ?? 1;
  const verdict = verdictOf(wrapper, nodes, objects);
  const ended = verdict.state === "Succeeded" || verdict.state === "Failed";
  return { name, namespace, ...verdict, ended, nodes, createdAt };
}

export function hasRankStarted(wrapper: AppWrapper, rank: number, objects: RunObjects): boolean {
  return podsOf(jobOf(wrapper, objects), objects).some((pod) => jobIndexOf(pod) === rank && hasStarted(pod));
}

function jobOf(wrapper: KubeObject, { jobs }: RunObjects): Job | undefined {
  return jobs?.find((job) => isOwnedBy(job, wrapper));
}

function podsOf(job: Job | undefined, { pods = [] }: RunObjects): Pod[] {
  return pods.filter((pod) => job && isOwnedBy(pod, job));
}

function verdictOf(wrapper: AppWrapper, nodes: number, objects: RunObjects): Verdict {
  if (isDeleting(wrapper)) return { state: "Stopping", reason: "Deleting", message: "it is being deleted" };
  const job = jobOf(wrapper, objects);
  const holds = (type: string): Condition | undefined =>
    job?.status?.conditions?.find((condition) => condition.type === type && condition.status === "True");
  const failure = holds("Failed");
  if (failure) return failureOf(failure);
  if (holds("Complete") || wrapper.status?.state === "Completed") {
    return { state: "Succeeded", reason: "Completed", message: "every pod has ended well", exitCode: 0 };
  }
  const { reason = "AwaitingDispatcher", message = "the queue has not seen it yet" } = queueEntry(wrapper, []);
  const isDispatched = wrapper.status?.canrun && wrapper.status.state !== "Pending";
  if (hasFinished(wrapper) || (!isDispatched && grantSummary(wrapper)?.phase === "Failed")) {
    return { state: "Failed", reason, message };
  }
  if (!isDispatched) return { state: "Queued", reason, message };

  const pods = podsOf(job, objects);
  if (pods.filter(hasStarted).length >= nodes || holds("FailureTarget")) {
    return { state: "Running", reason: "Running", message: "every pod has started" };
  }
  const trouble = pods.map(troubleOf).find(Boolean);
  return { state: "Starting", reason: "PodsStarting", message: "its pods are starting", ...trouble };
}

/** Kubernetes words it as "Container main for pod ns/train-1-x7k2p failed with exit code 3 matching FailJob rule". */
function failureOf({ reason = "Failed", message = "" }: Condition): Verdict {
  const [, container, rank, code] =
    /^Container (\S+) for pod \S+-(\d+)-\w+ failed with exit code (\d+)/.exec(message) ?? [];
  if (!code) {
    const lost = reason === "BackoffLimitExceeded" ? "one of its pods was deleted or has lost its node" : message;
    return { state: "Failed", reason, message: lost };
  }
  const what = container === "main" ? `rank ${rank}` : `the step ${container} of rank ${rank}`;
  const result = { exitCode: Number(code), failedRank: Number(rank) };
  return { state: "Failed", reason: "PodFailed", message: `${what} exited with code ${code}`, ...result };
}
