// A Kueue Workload that waits for Slipway's admission check.
import { NODE_TYPE_LABEL } from "../../api/core.js";
import type { GrantSummary } from "../../api/grant-summary.js";
import type { AdmissionCheckState, KueueKinds, ResourceFlavor, Workload } from "../../api/kueue.js";
import { isEnding, isReady, type MachineGrant } from "../../api/machine-grant.js";
import { findCondition, isConditionTrue } from "../../kube/conditions.js";
import { isDeleting, keyOf, type Stored } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import { groupFrom } from "../../placement/demand.js";
import { pinFor } from "../../placement/pinning.js";
import type { Context } from "../../runtime/index.js";
import { digest, sameJson } from "../../support/json.js";
import type { Need } from "../shopping.js";
import { type Owner, ownerRef, type Stage } from "./owner.js";

type Answer = Pick<AdmissionCheckState, "state" | "message" | "podSetUpdates" | "requeueAfterSeconds">;

export interface KueueFacts {
  /** Names of the AdmissionChecks that are Slipway's. */
  readonly checks: ReadonlySet<string>;
  readonly flavor: (name: string) => ResourceFlavor | undefined;
}

export function workloadOwner(
  kinds: KueueKinds,
  workload: Stored<Workload>,
  grant: MachineGrant | undefined,
  facts: KueueFacts,
): Owner {
  const { spec, status, metadata } = workload;
  const assignments = status?.admission?.podSetAssignments?.map(({ name, count, flavors }) => [name, count, flavors]);
  return {
    kind: kinds.Workloads,
    object: workload,
    ref: ownerRef(workload),
    rank: { priority: spec.priority ?? 0, createdAt: Date.parse(metadata.creationTimestamp), key: keyOf(workload) },
    stage: stageOf(workload, grant, facts),
    started: isConditionTrue(status?.conditions, "PodsReady") || undefined,
    demand: digest([spec.podSets.map(({ name, count }) => [name, count]), assignments]),
    needs: () => workloadNeeds(workload, facts),
    async answer({ cache, client }: Context, latest, summary): Promise<void> {
      const current = cache.get(kinds.Workloads, workload);
      // The answer is about the reservation that this pass saw.
      if (!current || !sameJson(current.status, status)) return;
      const entries = answered(current, facts.checks, answerFor(current, latest, summary, Date.now()));
      if (sameJson(entries, status?.admissionChecks)) return;
      const patch = {
        metadata: { resourceVersion: current.metadata.resourceVersion },
        status: { admissionChecks: entries },
      };
      await client.patch(kinds.Workloads, current, patch, { subresource: "status" });
    },
  };
}

function holdsQuota({ spec, status, metadata }: Workload): boolean {
  const is = (type: string): boolean => isConditionTrue(status?.conditions, type);
  return (
    is("QuotaReserved") && !is("Evicted") && !is("Finished") && spec.active !== false && !metadata.deletionTimestamp
  );
}

/** The attempt failed during this very reservation, so Kueue has yet to hear of it. */
function owesRetry({ status }: Workload, grant: MachineGrant | undefined): boolean {
  const { retryAt, at = "" } = grant?.spec.release ?? {};
  const reservedAt = findCondition(status?.conditions, "QuotaReserved")?.lastTransitionTime ?? "";
  return retryAt !== undefined && Date.parse(reservedAt) <= Date.parse(at);
}

function stageOf(workload: Workload, grant: MachineGrant | undefined, { checks }: KueueFacts): Stage {
  const { spec, status } = workload;
  if (isDeleting(workload) || spec.active === false || isConditionTrue(status?.conditions, "Finished")) return "ended";
  if (!holdsQuota(workload)) return "content";
  const states = (status?.admissionChecks ?? []).filter(({ name }) => checks.has(name)).map(({ state }) => state);
  // Whatever has become of the check, pods may be running on the machines.
  if (isConditionTrue(status?.conditions, "Admitted") || states.includes("Ready")) return "using";
  return states.includes("Pending") && !owesRetry(workload, grant) ? "wanting" : "content";
}

function workloadNeeds({ spec, status }: Workload, { flavor }: KueueFacts): Need[] {
  return spec.podSets.map(({ name, count, template }, index) => {
    const assigned = status?.admission?.podSetAssignments.find((entry) => entry.name === name);
    const flavors = Object.values(assigned?.flavors ?? {}).flatMap((one) => flavor(one)?.spec ?? []);
    const field = `spec.podSets[${index}].template`;
    const group = groupFrom({ name: `pod set ${name}`, count: assigned?.count ?? count, template, field });
    const type = [group.nodeSelector, ...flavors.map(({ nodeLabels }) => nodeLabels)]
      .map((labels) => labels?.[NODE_TYPE_LABEL])
      .find(Boolean);
    const tolerations = [...group.tolerations, ...flavors.flatMap((one) => one.tolerations ?? [])];
    return { index, type, pack: true, group: { ...group, tolerations } };
  });
}

/** Undefined when nothing may be written: `Retry` on an evicted Workload would strand it. */
function answerFor(
  workload: Workload,
  grant: MachineGrant | undefined,
  summary: GrantSummary | undefined,
  now: number,
): Answer | undefined {
  if (!holdsQuota(workload)) return undefined;
  const { message = "" } = summary ?? {};
  const release = grant?.spec.release;
  if (summary?.phase === "Failed") return { state: "Rejected", message };
  if (release?.retryAt && owesRetry(workload, grant)) {
    const requeueAfterSeconds = Math.max(1, Math.ceil((Date.parse(release.retryAt) - now) / 1000));
    return { state: "Retry", message: release.message, requeueAfterSeconds };
  }
  if (grant && isReady(grant) && summary?.phase === "Ready") {
    const podSetUpdates = workload.spec.podSets.flatMap(({ name }, index) => {
      const pin = pinFor(grant.spec, [index]);
      return pin ? { name, ...pin } : [];
    });
    return { state: "Ready", message: "All machines have joined.", podSetUpdates };
  }
  // It was admitted before the check was added to its queue, or has no pods.
  const needless =
    isConditionTrue(workload.status?.conditions, "Admitted") || workload.spec.podSets.every(({ count }) => count === 0);
  if (needless && (!grant || isEnding(grant))) return { state: "Ready", message: "It needs no machines." };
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
      // Kueue has frozen the pods' selectors. If their machines are gone, only a new admission can mend that.
      if (answer.podSetUpdates || !entry.podSetUpdates?.length) return entry;
      next = { state: "Retry", message: "Its machines were released." };
    }
    const lastTransitionTime = next.state === entry.state ? entry.lastTransitionTime : timestamp();
    return { name: entry.name, retryCount: entry.retryCount, lastTransitionTime, ...next };
  });
}
