// What becomes of a dispatched wrapper. Pure: all timers are derived from its status.
import type { AppWrapper, AppWrapperStatus, Requeuing } from "../api/appwrapper.js";
import { isEnding, type MachineGrant } from "../api/machine-grant.js";
import { type Cause, placementOf } from "../api/reasons.js";
import type { Condition } from "../kube/conditions.js";
import { isDeleting, type KubeObject } from "../kube/objects.js";
import { formatDuration } from "../support/duration.js";
import { dispatchedAt, STEPS, type Step, stopped, withCause, withPlacement, withStep } from "./status.js";
import type { PodFacts } from "./views.js";

export interface Observed {
  readonly wrapper: AppWrapper;
  readonly pods: ReadonlyArray<PodFacts & KubeObject>;
  /** How many pods the gang has. */
  readonly size: number;
  /** Every item that can finish has, and there is at least one. */
  readonly itemsFinished: boolean;
  readonly grant: MachineGrant | undefined;
  readonly autoscalerTimeoutMs: number;
  readonly now: number;
}

export interface Progress {
  readonly status: AppWrapperStatus;
  /** The items must go before the status is written. */
  readonly removeItems?: boolean;
  /** When time alone could change the outcome. */
  readonly dueAt?: number;
}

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

export function planProgress(observed: Observed): Progress {
  const { wrapper, pods, size, itemsFinished, grant, autoscalerTimeoutMs, now } = observed;
  const placement = placementOf(wrapper);
  let status = withPods(wrapper.status ?? {}, observed);
  const { pending = 0, running = 0, Succeeded = 0, numberOfRequeueings = 0 } = status;

  const finished = itemsFinished || status.state === "RunningHoldCompletion";
  if (finished && pending + running === 0) {
    const done = withCause(status, { reason: "Completed", message: "The wrapped work has ended." }, now);
    return { status: { ...withStep(done, STEPS.completed, now), state: "Completed", canrun: false } };
  }
  if (finished) status = { ...withStep(status, STEPS.holding, now), state: "RunningHoldCompletion" };
  else if (running > 0) status = withStep(status, STEPS.running, now);

  const fail = (step: Step, cause: Cause): Progress => ({
    status: stopped(status, { state: "Failed", step, cause }, now),
    removeItems: true,
  });
  const { release } = grant?.spec ?? {};
  if (release?.final && placement !== "Cluster") {
    return fail(STEPS.failed, { reason: "MachinesFailed", message: release.message });
  }
  // MCAD dispatched it, and did not label all pods: a count of them proves nothing.
  if (!placement) return { status };
  if (now >= deadlineOf(wrapper)) return fail(STEPS.pastDeadline, pastDeadline(wrapper));
  if (finished) return { status, dueAt: deadlineOf(wrapper) };
  if (placement === "Machines" && (!grant || isEnding(grant)))
    return requeue(status, "Its machines were released.", now);

  const { minAvailable = 0, requeuing } = wrapper.spec.schedulingSpec ?? {};
  const allowance = allowanceSeconds(requeuing, numberOfRequeueings);
  if (minAvailable > 0) status = { ...status, requeueingTimeInSeconds: allowance };
  const bound = pods.filter(({ node }) => node).length;
  if (placement === "Autoscaler" && bound >= size) status = withPlacement(status, "Cluster", now);

  const shortfall =
    placement === "Autoscaler" && bound < size
      ? { afterMs: autoscalerTimeoutMs, what: `Only ${bound} of ${size} pods had a node` }
      : running + Succeeded < minAvailable
        ? { afterMs: allowance * 1000, what: `Only ${running + Succeeded} of the ${minAvailable} required pods ran` }
        : undefined;
  const dueAt = dispatchedAt(wrapper) + (shortfall?.afterMs ?? Number.POSITIVE_INFINITY);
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
      member?.unschedulable ? { podname: metadata.name, conditions: [briefly(member.unschedulable)] } : [],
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

// The server drops a pod condition's other fields, and the status would then never look unchanged.
function briefly({ type, status, reason, message }: Condition): Condition {
  return { type, status, reason, message };
}

function positive(value: number | undefined): number | undefined {
  return value !== undefined && value > 0 ? value : undefined;
}
