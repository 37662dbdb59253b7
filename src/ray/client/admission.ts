// Pure: why a RayCluster or RayJob has not been let through its queue.
import type { AppWrapper, AppWrapperV1beta2 } from "../../api/appwrapper.js";
import { grantSummary, unmetGrant } from "../../api/grant-summary.js";
import { QUEUE_NAME_LABEL, type Workload } from "../../api/kueue.js";
import { causeOf } from "../../api/reasons.js";
import { findCondition, isConditionTrue } from "../../kube/conditions.js";
import type { KubeObject } from "../../kube/objects.js";
import { isV1beta2, type Wrapper } from "../wrapped.js";
import { isOwnedBy } from "./observe.js";
import type { RayClusterStatus } from "./types.js";

export type Verdict = Pick<RayClusterStatus, "state" | "stage" | "reason" | "message">;

/** Undefined once nothing holds it back. */
export function admissionVerdict(
  live: (KubeObject & { spec: { suspend?: boolean } }) | undefined,
  wrapper: Wrapper | undefined,
  workloads: readonly Workload[] | undefined,
): Verdict | undefined {
  if (wrapper && !isV1beta2(wrapper)) return dispatchVerdict(wrapper);
  const holder = wrapper ?? live;
  const workload = holder && workloads?.find((candidate) => isOwnedBy(candidate, holder));
  const waiting = workload && kueueVerdict(workload);
  if (wrapper) return waiting && wrapper.status?.phase !== "Failed" ? waiting : phaseVerdict(wrapper);
  const queue = live?.metadata.labels?.[QUEUE_NAME_LABEL];
  if (workload || !queue || !live.spec.suspend) return waiting;
  return { state: "Queued", stage: "queue", reason: "AwaitingKueue", message: `waiting in queue ${queue}` };
}

function dispatchVerdict(wrapper: AppWrapper): Verdict | undefined {
  const { state, queuejobstate, conditions, message } = wrapper.status ?? {};
  if (wrapper.status?.canrun || state === "Running" || state === "RunningHoldCompletion") return undefined;
  const latest = conditions
    ?.filter(({ type }) => type === queuejobstate)
    .sort((a, b) => (a.lastUpdateMicroTime ?? "").localeCompare(b.lastUpdateMicroTime ?? ""))
    .at(-1);
  const cause = {
    stage: "queue",
    reason: causeOf(wrapper)?.reason || latest?.reason?.replace(/\.$/, "") || (state ?? "AwaitingDispatcher"),
    message: latest?.message || message || `the AppWrapper is ${state ?? "waiting for the dispatcher to see it"}`,
  } as const;
  if (!state) return { state: "Queueing", ...cause };
  if (state !== "Pending") return { state: "Failed", ...cause };
  // Machines that have just joined may not accept pods yet, so that wait is shown at the stage `machines`.
  const stage = grantSummary(wrapper)?.phase === "Ready" ? "machines" : "queue";
  return machinesVerdict(wrapper) ?? { state: "Queued", ...cause, stage };
}

function machinesVerdict(owner: KubeObject): Verdict | undefined {
  const grant = unmetGrant(owner);
  if (!grant) return undefined;
  const { phase, reason, message } = grant;
  return { state: phase === "Failed" ? "Failed" : "Queued", stage: "machines", reason, message };
}

export function kueueVerdict(workload: Workload): Verdict | undefined {
  const { admission, conditions, admissionChecks = [] } = workload.status ?? {};
  if (isConditionTrue(conditions, "Finished")) return undefined;
  const check = admissionChecks.find(({ state }) => state !== "Ready");
  if (workload.spec.active === false) {
    const machines = machinesVerdict(workload);
    if (machines?.state === "Failed") return machines;
    const message = findCondition(conditions, "Evicted")?.message || "its Kueue Workload is deactivated";
    return { state: "Suspended", stage: "queue", reason: "Deactivated", message };
  }
  if (!admission) {
    const message = findCondition(conditions, "QuotaReserved")?.message || "Kueue has not reserved quota yet";
    return { state: "Queued", stage: "queue", reason: "AwaitingQuota", message };
  }
  if (!check) return undefined;
  const message = `admission check ${check.name} is ${check.state}${check.message && `: ${check.message}`}`;
  return machinesVerdict(workload) ?? { state: "Queued", stage: "queue", reason: "AwaitingAdmissionCheck", message };
}

function phaseVerdict({ status }: AppWrapperV1beta2): Verdict | undefined {
  const phase = status?.phase;
  const cause = {
    stage: "queue",
    reason: phase ?? "AwaitingController",
    message: `the AppWrapper is ${phase ?? "new"}`,
  } as const;
  if (!phase || phase === "Suspending") return { state: "Queueing", ...cause };
  if (phase === "Suspended") return { state: "Queued", ...cause };
  const unhealthy = findCondition(status?.conditions, "Unhealthy");
  if (phase === "Resetting") {
    const why = unhealthy?.message || unhealthy?.reason;
    const message = `the AppWrapper has deleted its pods and will try again${why ? `: ${why}` : ""}`;
    return { state: "Starting", ...cause, stage: "pods", message };
  }
  if (phase !== "Failed") return undefined;
  return {
    state: "Failed",
    ...cause,
    message: unhealthy?.message || cause.message,
  };
}
