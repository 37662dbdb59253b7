import type { ResourceQuota } from "../api/quota.js";
import type { Cause } from "../api/reasons.js";
import { parseMilli } from "../kube/quantity.js";
import { meetsRequirement } from "../kube/selector.js";
import { sum } from "../support/collections.js";
import { formatAmount } from "./amounts.js";
import type { PodGroup } from "./demand.js";

/** The first quota that cannot hold the whole gang beside `assumed`: pods that are dispatched but do not exist yet. */
export function quotaShortfall(
  groups: readonly PodGroup[],
  quotas: readonly ResourceQuota[],
  assumed: readonly PodGroup[],
): Cause | undefined {
  for (const quota of quotas) {
    for (const [key, hard] of Object.entries(quota.spec?.hard ?? {})) {
      const charge = (charged: readonly PodGroup[]): number =>
        sum(charged.map((group) => (covers(quota, group) ? chargeOf(group, key) * group.count : 0)));
      const wanted = charge(groups);
      if (wanted === 0) continue;
      const left = parseMilli(hard) - parseMilli(quota.status?.used?.[key] ?? 0) - charge(assumed);
      if (wanted <= left) continue;
      const figures = `the pods want ${formatAmount(wanted)} ${key}, and ${formatAmount(left)} of ${hard} is left`;
      return { reason: "QuotaExceeded", message: `ResourceQuota ${quota.metadata.name} is too small: ${figures}.` };
    }
  }
  return undefined;
}

function chargeOf({ requests, limits }: PodGroup, key: string): number {
  const amounts = key.startsWith("limits.") ? limits : requests;
  const name = key === "count/pods" ? "pods" : key.replace(/^(requests|limits)\./, "");
  return Object.hasOwn(amounts, name) ? (amounts[name] ?? 0) : 0;
}

function covers({ spec }: ResourceQuota, { requests, spec: pod }: PodGroup): boolean {
  const named = (spec?.scopes ?? []).map((scopeName) => ({ scopeName, operator: "Exists", values: [] }));
  const bestEffort = !requests.cpu && !requests.memory;
  const terminating = pod.activeDeadlineSeconds !== undefined;
  const traits = {
    [bestEffort ? "BestEffort" : "NotBestEffort"]: "",
    [terminating ? "Terminating" : "NotTerminating"]: "",
    ...(typeof pod.priorityClassName === "string" && { PriorityClass: pod.priorityClassName }),
  };
  return [...named, ...(spec?.scopeSelector?.matchExpressions ?? [])].every(({ scopeName, operator, values }) =>
    meetsRequirement({ key: scopeName, operator, values }, traits),
  );
}
