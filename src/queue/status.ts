// A wrapper's status, in the form that readers of MCAD's expect. Every function here is pure.
import {
  type AppWrapper,
  type AppWrapperCondition,
  type AppWrapperState,
  type AppWrapperStatus,
  hasFinished,
} from "../api/appwrapper.js";
import {
  CAUSE_CONDITION,
  type Cause,
  causeOf,
  IDENTITY_CONDITION,
  PLACEMENT_CONDITION,
  type Placement,
  TEARDOWN_CONDITION,
} from "../api/reasons.js";
import { microTimestamp } from "../kube/time.js";
import { type Amounts, gpusIn, UNIT } from "../placement/amounts.js";

const MAX_INT32 = 2 ** 31 - 1;
const MAX_MESSAGE_LENGTH = 4096;

/** MCAD's conditions. The trailing dots are part of the reasons. */
export const STEPS = {
  init: { type: "Init" },
  queueing: { type: "Queueing", reason: "AwaitingHeadOfLine" },
  headOfLine: { type: "HeadOfLine", reason: "FrontOfQueue." },
  backoff: { type: "Backoff", reason: "AppWrapperNotRunnable." },
  preempted: { type: "Backoff", reason: "PreemptionTriggered" },
  dispatched: { type: "Dispatched", reason: "AppWrapperRunnable" },
  running: { type: "Running", reason: "PodsRunning" },
  tooFewPods: { type: "PreemptCandidate", reason: "MinPodsNotRunning" },
  unschedulable: { type: "PreemptCandidate", reason: "PodsFailedScheduling" },
  pastDeadline: { type: "PreemptCandidate", reason: "DispatchDeadlineExceeded" },
  holding: { type: "RunningHoldCompletion", reason: "SomeItemsCompleted" },
  completed: { type: "Completed", reason: "PodsCompleted" },
  failed: { type: "Failed", reason: "ItemCreationFailure." },
  itemFailed: { type: "Failed", reason: "ItemFailed" },
  itemsDeleted: { type: "Deleted", reason: "ItemsDeleted" },
} as const;

/** A condition whose reason says whether `minAvailable` pods run: `Enough`, `TooFew` or `AwaitingMachines`. */
export const AVAILABILITY_CONDITION = "Availability";
/** A condition whose reason is `Failed` or `Succeeded`. It keeps what an item said, which a TTL may soon remove. */
export const RESULT_CONDITION = "Result";
/** True while every pod that the wrapper has made is running. */
const READY_CONDITION = "Ready";
/** True once the wrapper is in a final state, which is its reason. */
const FINISHED_CONDITION = "Finished";
const WHILE_WAITING = ["Queueing", "HeadOfLine", "Backoff"];
const OF_ONE_DISPATCH = [PLACEMENT_CONDITION, AVAILABILITY_CONDITION, RESULT_CONDITION, TEARDOWN_CONDITION];

export interface Step {
  readonly type: string;
  readonly reason?: string;
}

/** Makes `step` the latest entry of the history, which keeps one entry for each type and reason. */
export function withStep(status: AppWrapperStatus, step: Step, now: number, text?: string): AppWrapperStatus {
  const conditions = status.conditions ?? [];
  const isSame = ({ type, reason }: AppWrapperCondition): boolean => type === step.type && reason === step.reason;
  const last = conditions.at(-1);
  const entry = stamped({ ...step, status: "True", message: text }, last && isSame(last) ? last : undefined, now);
  return { ...status, queuejobstate: step.type, conditions: [...conditions.filter((old) => !isSame(old)), entry] };
}

export function withCause(status: AppWrapperStatus, { reason, message }: Cause, now: number): AppWrapperStatus {
  const marked = withMark(status, { type: CAUSE_CONDITION, status: "True", reason, message }, now);
  return { ...marked, message: message.slice(0, MAX_MESSAGE_LENGTH) };
}

export function withPlacement(status: AppWrapperStatus, placement: Placement, now: number): AppWrapperStatus {
  return withMark(status, { type: PLACEMENT_CONDITION, status: "True", reason: placement }, now);
}

/** Records the wrapper's uid once, so that its pods and machines are found again after a restore from backup. */
export function withIdentity(status: AppWrapperStatus, uid: string | undefined, now: number): AppWrapperStatus {
  if (status.conditions?.some(({ type }) => type === IDENTITY_CONDITION)) return status;
  return withMark(status, { type: IDENTITY_CONDITION, status: "True", reason: "Recorded", message: uid }, now);
}

export function tearingDown(status: AppWrapperStatus, now: number): AppWrapperStatus {
  return withMark(status, { type: TEARDOWN_CONDITION, status: "True", reason: "DeletingItems" }, now);
}

// Sets one of Slipway's own conditions. These go at the front of the list, because MCAD's readers take the last
// condition to be the state.
export function withMark(status: AppWrapperStatus, mark: AppWrapperCondition, now: number): AppWrapperStatus {
  const conditions = status.conditions ?? [];
  const before = conditions.find(({ type }) => type === mark.type);
  const entry = stamped(mark, before?.reason === mark.reason ? before : undefined, now);
  return {
    ...status,
    conditions: before ? conditions.map((old) => (old === before ? entry : old)) : [entry, ...conditions],
  };
}

function stamped(
  entry: AppWrapperCondition,
  before: AppWrapperCondition | undefined,
  now: number,
): AppWrapperCondition {
  const message = entry.message?.slice(0, MAX_MESSAGE_LENGTH);
  if (before && before.message === message && before.status === entry.status) return before;
  const time = microTimestamp(now);
  return {
    ...entry,
    message,
    lastUpdateMicroTime: time,
    lastTransitionMicroTime: before?.lastTransitionMicroTime ?? time,
  };
}

/** Fills in what MCAD writes when it first considers a wrapper: its priority and its totals. */
export function considered(
  { status = {}, metadata }: AppWrapper,
  { priority, total }: { priority: number; total: Amounts },
  now: number,
): AppWrapperStatus {
  const int32 = (amount: number): number => Math.min(MAX_INT32, Math.ceil(amount));
  return {
    ...withIdentity(status, metadata.uid, now),
    controllerfirsttimestamp: status.controllerfirsttimestamp ?? microTimestamp(now),
    systempriority: priority,
    totalcpu: int32(total.cpu ?? 0),
    totalmemory: int32((total.memory ?? 0) / UNIT),
    totalgpu: int32(gpusIn(total)),
  };
}

/**
 * Begins the history of a new wrapper that does not start at once. One that does start goes without these steps, since
 * the API server's time for each write grows with the status.
 */
export function queued(status: AppWrapperStatus, now: number): AppWrapperStatus {
  const steps = status.queuejobstate ? [] : [STEPS.init, STEPS.queueing, STEPS.headOfLine];
  return steps.reduce((past: AppWrapperStatus, step) => withStep(past, step, now), status);
}

export function dispatched(status: AppWrapperStatus, placement: Placement, now: number): AppWrapperStatus {
  const cause: Cause = { reason: "CreatingItems", message: "Creating the wrapped objects." };
  return {
    ...withStep(withPlacement(withCause(status, cause, now), placement, now), STEPS.dispatched, now),
    state: "Running",
    canrun: true,
    controllerfirstdispatchtimestamp: status.controllerfirstdispatchtimestamp ?? microTimestamp(now),
  };
}

/** The status of a wrapper that has no items. `canrun` is written even when false: the CodeFlare SDK needs the key. */
export function stopped(
  status: AppWrapperStatus,
  { state, step, cause }: { state: AppWrapperState; step: Step; cause: Cause },
  now: number,
): AppWrapperStatus {
  const conditions = status.conditions?.filter(({ type }) => !OF_ONE_DISPATCH.includes(type));
  return {
    ...withStep(withCause({ ...status, conditions }, cause, now), step, now, cause.message),
    state,
    canrun: false,
    pending: undefined,
    running: undefined,
    pendingpodconditions: undefined,
  };
}

/** When the wrapper was last dispatched, in epoch milliseconds. */
export function dispatchedAt({ status, metadata }: AppWrapper): number {
  const entry = status?.conditions?.find(({ type }) => type === STEPS.dispatched.type);
  return Date.parse(entry?.lastTransitionMicroTime ?? metadata.creationTimestamp ?? "");
}

/** When the wrapper was last sent back to the queue, if ever. */
export function requeuedAt({ status }: AppWrapper): number | undefined {
  const time = status?.conditions?.find(({ reason }) => reason === STEPS.preempted.reason)?.lastTransitionMicroTime;
  return time === undefined ? undefined : Date.parse(time);
}

export function queuedAt(wrapper: AppWrapper): number {
  return requeuedAt(wrapper) ?? Date.parse(wrapper.metadata.creationTimestamp ?? "");
}

/**
 * Adds the conditions that `kubectl wait` and health checks read, and sets the waiting conditions to False once the
 * wrapper no longer waits. Readers of MCAD's history use only type and reason, which do not change.
 */
export function withHealth(status: AppWrapperStatus, now: number): AppWrapperStatus {
  const { reason, message } = causeOf({ status }) ?? {};
  const hasPods = Boolean(status.running) || !(status.totalcpu || status.totalmemory || status.totalgpu);
  const ready =
    status.state === "Running" && (reason ?? "ItemsCreated") === "ItemsCreated" && hasPods && !status.pending;
  const marks = [
    { type: READY_CONDITION, status: ready ? "True" : "False", reason: ready ? "PodsRunning" : status.state },
    { type: FINISHED_CONDITION, status: hasFinished({ status }) ? "True" : "False", reason: status.state },
  ].map((mark) => (hasFinished({ status }) ? { ...mark, message } : mark));
  const waits = status.state === "Pending" && !status.canrun;
  const conditions = status.conditions?.map((entry) =>
    WHILE_WAITING.includes(entry.type) && !waits && entry !== status.conditions?.at(-1)
      ? { ...entry, status: "False" }
      : entry,
  );
  return marks.reduce((marked: AppWrapperStatus, mark) => withMark(marked, mark, now), { ...status, conditions });
}
