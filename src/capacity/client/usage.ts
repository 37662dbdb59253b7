// Reads the cost record. An admin reads the claims and usage pages, and a tenant reads their namespace's report.
import { MACHINE_REPORT_NAME, MachineReports } from "../../api/machine-catalog.js";
import { type MachineClaim, MachineClaims } from "../../api/machine-claim.js";
import { type MachineUsage, MachineUsages, USAGE_NAMESPACE_LABEL } from "../../api/machine-usage.js";
import type { KubeClient } from "../../kube/client.js";
import { isForbidden } from "../../kube/errors.js";
import { withLabels } from "../../kube/selector.js";
import { groupBy } from "../../support/collections.js";
import { currentPages, type Usage, usageOf } from "../usage/rows.js";

export async function readUsage(client: KubeClient, only: string | undefined): Promise<Usage[]> {
  try {
    // A claim's usage is copied to a page before the claim is deleted, so reading claims first misses none.
    const claims = await client.list(MachineClaims);
    const labelSelector = only === undefined ? undefined : withLabels({ [USAGE_NAMESPACE_LABEL]: only });
    const usage = usageIn(claims, await client.list(MachineUsages, { labelSelector }));
    return usage.filter(({ namespace }) => namespace === (only ?? namespace));
  } catch (error) {
    if (only === undefined || !isForbidden(error)) throw error;
    const stored = await client.find(MachineReports, { name: MACHINE_REPORT_NAME, namespace: only });
    return (stored?.report.usage ?? []).map((row) => ({ ...row, namespace: only }));
  }
}

/** Every row of the record, once. */
export function usageIn(claims: readonly MachineClaim[], pages: readonly MachineUsage[]): Usage[] {
  const byNamespace = groupBy(
    pages.map(({ spec }) => spec),
    ({ namespace }) => namespace,
  );
  const recorded = [...byNamespace.values()]
    .flatMap(currentPages)
    .flatMap(({ namespace, rows }) => rows.map((row) => ({ ...row, namespace })));
  const keyOf = ({ namespace, claim }: Usage): string => `${namespace} ${claim}`;
  const known = new Set(recorded.map(keyOf));
  return [...recorded, ...claims.flatMap(usageOf).filter((row) => !known.has(keyOf(row)))];
}
