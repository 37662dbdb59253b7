// Decides the next status of a dispatched wrapper. Pure: all timers are derived from its status.
import type { AppWrapper, AppWrapperState, AppWrapperStatus, Requeuing } from "../../api/appwrapper.js";
import { isEnding, MACHINES_FINALIZER, type MachineGrant } from "../../api/machine-grant.js";
import { type Cause, causeOf, isTearingDown, placementOf, wrapperCondition } from "../../api/reasons.js";
import type { Condition } from "../../kube/conditions.js";
import { isDeleting, type KubeObject } from "../../kube/objects.js";
import { formatDuration } from "../../support/duration.js";
import type { Work } from "../controllers/completion.js";
import type { PodFacts } from "../controllers/views.js";
import {
  AVAILABILITY_CONDITION,
  dispatchedAt,
  RESULT_CONDITION,
  STEPS,
  type Step,
  stopped,
  withCause,
  withMark,
  withPlacement,
  withStep,
} from "../status.js";

export interface Observed {
  readonly wrapper: AppWrapper;
  readonly pods: ReadonlyArray<PodFacts & KubeObject>;
  /** How many pods the gang has. */
  readonly size: number;
  readonly work: Work;
  readonly grant: MachineGrant | undefined;
  readonly autoscalerTimeoutMs: number;
  readonly now: number;
}

export interface Progress {
  readonly status: AppWrapperStatus;
  /** The items must go before the status is written. */
  readonly removeItems?: boolean;
  /** What still runs must be scaled to zero before the status is written. */
  readonly stopItems?: boolean;
  /** The next time at which the outcome could change even if the cluster does not. */
  readonly dueAt?: number;
}

export const CREATED: Cause = { reason: "ItemsCreated", message: "The wrapped objects exist." };
const SUSPENDED: Cause = { reason: "Suspended", message: "The wrapped objects are suspended or scaled to zero." };
const MAX_LISTED_PODS = 20;
const MAX_ALLOWANCE_SECONDS = 2 ** 31 - 1;

/** Seconds allowed to reach `minAvailable`, after `requeues` requeues. */
export function allowanceSeconds(requeuing: Requeuing | undefined, requeues: number): number {
  const { timeInSeconds, initialTimeInSeconds, growthType = "exponential", maxTimeInSeconds } = requeuing ?? {};
  const base = positive(initialTimeInSeconds) ?? positive(timeInSeconds) ?? 300;
  const factor = growthType === "exponential" ? 2 ** requeues : growthType === "linear" ? requeues + 1 : 1;
  return Math.min(base * factor, positive(maxTimeInSeconds) ?? MAX_ALLOWANCE_SECONDS);
}

/** When the wrapper's time is up, in epoch milliseconds. */
export function deadlineOf({ spec, status }: AppWrapper): number {
  const limit = positive(spec.schedulingSpec?.dispatchDuration?.limit);
  const first = status?.controllerfirstdispatchtimestamp;
  return limit && first ? Date.parse(first) + limit * 1000 : Number.POSITIVE_INFINITY;
}

export function pastDeadline({ spec }: AppWrapper): Cause {
  const limit = formatDuration((spec.schedulingSpec?.dispatchDuration?.limit ?? 0) * 1000);
  return { reason: "DeadlineExceeded", message: `The dispatch duration limit of ${limit} has passed.` };
}

/** Whether the wrapper's pods are pinned to machines that it no longer has, and will not get again. */
export function isStranded(wrapper: AppWrapper, grant: MachineGrant | undefined): boolean {
  if (placementOf(wrapper) !== "Machines") return false;
  // A grant that was deleted by hand is rebuilt, for as long as the wrapper has the finalizer of its machines.
  return grant ? isEnding(grant) : !wrapper.metadata.finalizers?.includes(MACHINES_FINALIZER);
}

export function planProgress(observed: Observed): Progress {
  const { wrapper, work, grant, now } = observed;
  const placement = placementOf(wrapper);
  let status = withResult(withPods(wrapper.status ?? {}, observed), work, now);
  const { pending = 0, running = 0 } = status;

  const finished = work.finished || status.state === "RunningHoldCompletion";
  const stranded = isStranded(wrapper, grant);
  // Pods that a finished RayJob keeps making have nowhere to run once its machines are back.
  const machinesBack = stranded || (placement === "Machines" && grant?.status?.phase === "Released");
  const podsToCome = pending > 0 || (finished && work.wantsPods);
  if ((finished || work.exhausted) && running === 0 && (!podsToCome || machinesBack)) {
    return { status: ended(status, now), stopItems: pending > 0 };
  }
  if (finished) status = { ...withStep(status, STEPS.holding, now), state: "RunningHoldCompletion" };
  else status = withActivity(status, work, now);

  const fail = (step: Step, cause: Cause): Progress => ({
    status: stopped(status, { state: "Failed", step, cause }, now),
    removeItems: true,
  });
  const { release } = grant?.spec ?? {};
  if (release?.final && placement !== "Cluster") {
    return fail(STEPS.failed, { reason: "MachinesFailed", message: release.message });
  }
  if (now >= deadlineOf(wrapper)) return fail(STEPS.pastDeadline, pastDeadline(wrapper));
  // A wrapper with no placement was dispatched by MCAD, which did not label all pods, so they cannot be counted.
  if (finished || !placement) return { status, stopItems: stranded, dueAt: deadlineOf(wrapper) };
  if (stranded) return requeue(status, `Its machines were released. ${release?.message ?? ""}`.trim(), now);
  const progress = checkPods(status, observed);
  // A requeue that was cut short must be finished, even if enough pods run by now.
  return isTearingDown(wrapper) && !progress.removeItems ? requeue(status, "Too few of its pods ran.", now) : progress;
}

/** The final status of a wrapper whose work has ended by itself. Its items stay, for their logs and results. */
function ended(status: AppWrapperStatus, now: number): AppWrapperStatus {
  const { reason, message = "" } = wrapperCondition({ status }, RESULT_CONDITION) ?? {};
  const end = (state: AppWrapperState, step: Step, cause: Cause): AppWrapperStatus => {
    return { ...withStep(withCause(status, cause, now), step, now), state, canrun: false };
  };
  if (reason === "Failed") return end("Failed", STEPS.itemFailed, { reason: "ItemFailed", message });
  // An earlier release wrote no result, and held a wrapper in this state only if its work had succeeded.
  if (reason === "Succeeded" || (status.state === "RunningHoldCompletion" && !reason)) {
    return end("Completed", STEPS.completed, { reason: "Completed", message: "The wrapped work has ended." });
  }
  return end("Deleted", STEPS.itemsDeleted, {
    reason: "ItemsDeleted",
    message: "The wrapped objects were deleted before their work had ended.",
  });
}

function withResult(status: AppWrapperStatus, { failure, succeeded, finished }: Work, now: number): AppWrapperStatus {
  const known = wrapperCondition({ status }, RESULT_CONDITION)?.reason;
  const unknown = finished && !known && status.state !== "RunningHoldCompletion" ? "Deleted" : undefined;
  const reason = failure ? "Failed" : succeeded ? "Succeeded" : unknown;
  if (!reason || known === "Failed") return status;
  return withMark(status, { type: RESULT_CONDITION, status: "True", reason, message: failure }, now);
}

/** A suspended wrapper is Pending, but it stays dispatched, so that its owner can resume it. */
function withActivity(status: AppWrapperStatus, { scaledTo, exhausted }: Work, now: number): AppWrapperStatus {
  const active = status.running ? withStep(status, STEPS.running, now) : status;
  const reason = causeOf({ status })?.reason;
  const suspended =
    scaledTo === 0 && !exhausted && !status.Succeeded && !wrapperCondition({ status }, RESULT_CONDITION);
  if (!reason || reason === "CreatingItems") return active;
  if (suspended) return { ...withCause(active, SUSPENDED, now), state: "Pending" };
  const [refused] = status.pendingpodconditions ?? [];
  const message = `Pod ${refused?.podname} cannot be scheduled: ${refused?.conditions[0]?.message}`;
  return { ...withCause(active, refused ? { reason: "PodsUnschedulable", message } : CREATED, now), state: "Running" };
}

/** Requeues a wrapper that has had too few pods for too long. */
function checkPods(before: AppWrapperStatus, observed: Observed): Progress {
  const { wrapper, pods, size, work, grant, autoscalerTimeoutMs, now } = observed;
  const placement = placementOf(wrapper);
  const { running = 0, Succeeded = 0, numberOfRequeueings = 0 } = before;
  const { minAvailable = 0, requeuing } = wrapper.spec.schedulingSpec ?? {};
  const allowance = allowanceSeconds(requeuing, numberOfRequeueings);
  let status = minAvailable > 0 ? { ...before, requeueingTimeInSeconds: allowance } : before;
  const bound = pods.filter(({ node }) => node).length;
  if (placement === "Autoscaler" && bound >= size) status = withPlacement(status, "Cluster", now);

  const required = Math.min(minAvailable, (work.scaledTo ?? Number.POSITIVE_INFINITY) + Succeeded);
  const waitsForMachines = placement === "Machines" && grant?.status?.awaitingMachines;
  const reason = running + Succeeded >= required ? "Enough" : waitsForMachines ? "AwaitingMachines" : "TooFew";
  // The allowance runs from the dispatch, and starts again whenever a gang that was whole loses a pod.
  if (minAvailable > 0 && (reason !== "TooFew" || wrapperCondition({ status }, AVAILABILITY_CONDITION))) {
    status = withMark(status, { type: AVAILABILITY_CONDITION, status: "True", reason }, now);
  }
  const changedAt = wrapperCondition({ status }, AVAILABILITY_CONDITION)?.lastTransitionMicroTime;

  const shortfall =
    placement === "Autoscaler" && bound < size
      ? { since: undefined, afterMs: autoscalerTimeoutMs, what: `Only ${bound} of ${size} pods had a node` }
      : reason === "TooFew"
        ? {
            since: changedAt,
            afterMs: allowance * 1000,
            what: `Only ${running + Succeeded} of the ${required} required pods ran`,
          }
        : undefined;
  const since = shortfall?.since ? Date.parse(shortfall.since) : dispatchedAt(wrapper);
  const dueAt = since + (shortfall?.afterMs ?? Number.POSITIVE_INFINITY);
  if (!shortfall || now < dueAt) return { status, dueAt: Math.min(dueAt, deadlineOf(wrapper)) };

  const message = `${shortfall.what} after ${formatDuration(shortfall.afterMs)}.`;
  const step = status.pendingpodconditions ? STEPS.unschedulable : STEPS.tooFewPods;
  if (numberOfRequeueings < (positive(requeuing?.maxNumRequeuings) ?? Number.POSITIVE_INFINITY)) {
    return requeue(withStep(status, step, now, message), message, now);
  }
  const cause: Cause = { reason: "RequeuesSpent", message: `${message} No requeues are left.` };
  return { status: stopped(status, { state: "Deleted", step, cause }, now), removeItems: true };
}

function requeue(status: AppWrapperStatus, message: string, now: number): Progress {
  const numberOfRequeueings = (status.numberOfRequeueings ?? 0) + 1;
  const counted = { ...status, numberOfRequeueings, Succeeded: undefined, failed: undefined };
  const cause: Cause = { reason: "Requeued", message };
  return { status: stopped(counted, { state: "Pending", step: STEPS.preempted, cause }, now), removeItems: true };
}

function withPods(status: AppWrapperStatus, { pods }: Observed): AppWrapperStatus {
  const present = pods.filter((pod) => pod.ended || !isDeleting(pod));
  const count = (phase: string): number | undefined =>
    present.filter(({ member }) => member?.phase === phase).length || undefined;
  const unschedulable = present
    .flatMap(({ metadata, member }) =>
      member?.unschedulable ? { podname: metadata.name, conditions: [storedFieldsOf(member.unschedulable)] } : [],
    )
    .sort((a, b) => a.podname.localeCompare(b.podname))
    .slice(0, MAX_LISTED_PODS);
  return {
    ...status,
    pending: count("Pending"),
    running: count("Running"),
    Succeeded: count("Succeeded"),
    failed: count("Failed"),
    pendingpodconditions: unschedulable.length > 0 ? unschedulable : undefined,
  };
}

// Keeps only the fields that the CRD stores. The server would prune the others, and the status would always look
// changed.
function storedFieldsOf({ type, status, reason, message }: Condition): Condition {
  return { type, status, reason, message };
}

function positive(value: number | undefined): number | undefined {
  return value !== undefined && value > 0 ? value : undefined;
}
