// Slipway's side of Kueue's admission check protocol.
import { type AdmissionCheckState, CAPACITY_CONTROLLER_NAME, type KueueKinds, type Workload } from "../../api/kueue.js";
import type { GrantSpec } from "../../api/machine-grant.js";
import { findCondition, isConditionTrue } from "../../kube/conditions.js";
import type { Kind } from "../../kube/kind.js";
import type { Stored } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import { podCount } from "../../placement/demand.js";
import { pinFor } from "../../placement/pinning.js";
import { type Context, type Controller, defineController } from "../../runtime/index.js";
import { sameJson } from "../../support/json.js";
import type { Outcome } from "../plan/outcome.js";
import type { Need } from "../plan/snapshot.js";

type Answer = Pick<AdmissionCheckState, "state" | "message" | "podSetUpdates" | "requeueAfterSeconds">;

interface Question {
  readonly kind: Kind<Workload>;
  readonly workload: Stored<Workload>;
  /** Names of the AdmissionChecks that are Slipway's. */
  readonly checks: ReadonlySet<string>;
  readonly need: Need;
  readonly outcome: Outcome;
}

/** Marks Slipway's AdmissionChecks as active, without which their ClusterQueues admit nothing. */
export function activationController(
  { AdmissionChecks }: KueueKinds,
  when: Pick<Controller, "requires" | "unless">,
): Controller {
  return defineController(AdmissionChecks, {
    ...when,
    name: `admission-check-${AdmissionChecks.version}`,
    async reconcile({ spec }, { report }) {
      if (spec.controllerName !== CAPACITY_CONTROLLER_NAME) return;
      const message = "Slipway gets machines for the Workloads that wait for this check.";
      await report({ conditions: [{ type: "Active", status: "True", reason: "Active", message }] });
    },
  });
}

export async function answerCheck(question: Question, { cache, client, now }: Context): Promise<void> {
  const { kind, workload, checks } = question;
  const current = cache.get(kind, workload);
  // The answer is for the quota reservation that this pass saw, so it is dropped if the status has changed since.
  if (!current || !sameJson(current.status, workload.status)) return;
  const entries = answered(current, checks, answerFor(question, now()));
  if (sameJson(entries, workload.status?.admissionChecks)) return;
  const patch = {
    metadata: { resourceVersion: current.metadata.resourceVersion },
    status: { admissionChecks: entries },
  };
  await client.patch(kind, current, patch, { subresource: "status" });
}

export function holdsQuota({ spec, status, metadata }: Workload): boolean {
  const is = (type: string): boolean => isConditionTrue(status?.conditions, type);
  return (
    is("QuotaReserved") && !is("Evicted") && !is("Finished") && spec.active !== false && !metadata.deletionTimestamp
  );
}

/** True if the attempt failed during the current quota reservation, so that Kueue has not been told yet. */
export function owesRetry({ status }: Workload, grant: GrantSpec | undefined): boolean {
  const { retryAt, at = "" } = grant?.release ?? {};
  const reservedAt = findCondition(status?.conditions, "QuotaReserved")?.lastTransitionTime ?? "";
  return retryAt !== undefined && Date.parse(reservedAt) <= Date.parse(at);
}

/**
 * The state to give our admission check. Undefined if nothing may be written: `Retry` on an evicted Workload would
 * leave it stuck.
 */
function answerFor({ workload, need, outcome: { grant, summary } }: Question, now: number): Answer | undefined {
  if (!holdsQuota(workload)) return undefined;
  const { message = "" } = summary ?? {};
  const release = grant?.release;
  // Once the workload has started, the check stays Ready even while it has no machines, since those follow its pods.
  if (grant?.readyAt && !release) {
    const podSetUpdates = workload.spec.podSets.flatMap(({ name }, index) => {
      const pin = pinFor(grant, [index]);
      return pin ? { name, ...pin } : [];
    });
    return { state: "Ready", message: "All machines have joined.", podSetUpdates };
  }
  if (summary?.phase === "Failed") return { state: "Rejected", message };
  if (release?.retryAt && owesRetry(workload, grant)) {
    const requeueAfterSeconds = Math.max(1, Math.ceil((Date.parse(release.retryAt) - now) / 1000));
    return { state: "Retry", message: release.message, requeueAfterSeconds };
  }
  // The Workload needs no machines if it was admitted before the check was added to its queue, or has no pods on the
  // flavors that the check is for.
  const needless =
    isConditionTrue(workload.status?.conditions, "Admitted") || (!need.denial && podCount(need.groups) === 0);
  if (needless && (!grant || release)) return { state: "Ready", message: "It needs no machines." };
  return { state: "Pending", message };
}

/** The Workload's entries, with `answer` in those that are Slipway's and still open. */
function answered(
  { status }: Workload,
  checks: ReadonlySet<string>,
  answer: Answer | undefined,
): AdmissionCheckState[] | undefined {
  return status?.admissionChecks?.map((entry) => {
    if (!answer || !checks.has(entry.name) || entry.state === "Retry" || entry.state === "Rejected") return entry;
    let next = answer;
    if (entry.state === "Ready" && (answer.state === "Ready" || answer.state === "Pending")) {
      // Kueue fixes the pods' selectors at admission. If their machines are gone, only a new admission can change them.
      if (answer.podSetUpdates || !entry.podSetUpdates?.length) return entry;
      next = { state: "Retry", message: "Its machines were released." };
    }
    const lastTransitionTime = next.state === entry.state ? entry.lastTransitionTime : timestamp();
    return { name: entry.name, retryCount: entry.retryCount, lastTransitionTime, ...next };
  });
}
