// Limits and budgets, with the use against each.
import { MachineReports } from "../../api/machine-catalog.js";
import type { KubeClient } from "../../kube/client.js";
import { BUDGET_MEASURES } from "../plan/budget.js";
import { spendingOf } from "../usage/cost.js";
import { plainReport, type Report, readCatalog, readPublished } from "./published.js";

/** One limit or budget, and how much of it is used. */
export interface LimitRow {
  /**
   * What it applies to: `cluster`, `namespace/NAME`, `limit/NAME` for an entry of `capacity.limits`, or `namespace/*`
   * for the default.
   */
  readonly scope: string;
  /**
   * What it counts. `machines` and `gpus` limit what is held at once. `cost` and `gpuHours` are budgets for the
   * calendar month, in UTC.
   */
  readonly measure: "machines" | "gpus" | "cost" | "gpuHours";
  /** The most that is allowed. Null for a scope that is listed only because it is paused. */
  readonly limit: number | null;
  /** How much is in use, or has been spent this month. Null if `limit` is. */
  readonly used: number | null;
  /** The admin's reason for pausing purchases in this scope, which may be empty. Null if they are not paused. */
  readonly paused: string | null;
}

export async function listLimits(client: KubeClient, namespace: string | undefined): Promise<LimitRow[]> {
  if (namespace !== undefined) {
    const { catalog, report } = await readPublished(client, namespace);
    return limitRows(catalog, new Map([[namespace, report]]), Date.now());
  }
  const [catalog, stored] = await Promise.all([readCatalog(client), client.list(MachineReports)]);
  const reports = new Map(stored.map(({ metadata, report }) => [metadata.namespace ?? "", report]));
  return limitRows(catalog, reports.set("*", plainReport(catalog, "*")), Date.now());
}

export function limitRows(
  catalog: Pick<Report, "limits" | "paused">,
  reports: ReadonlyMap<string, Report>,
  now: number,
): LimitRow[] {
  const rowsOf = (
    scope: string,
    { limits, paused }: typeof catalog,
    budgets: Array<Omit<LimitRow, "paused">>,
  ): LimitRow[] => {
    const rows = [...limits, ...budgets];
    if (paused !== undefined && !rows.some((row) => row.scope === scope))
      rows.push({ scope, measure: "machines", limit: null, used: null });
    return rows.map((row) => ({ ...row, paused: row.scope === scope ? (paused ?? null) : null }));
  };
  const own = [...reports].flatMap(([namespace, report]) => {
    const [scope, spending] = [`namespace/${namespace}`, spendingOf(report.usage, now)];
    const budgets = BUDGET_MEASURES.flatMap((measure) => {
      const limit = report.rules.budget?.[measure];
      return limit === undefined ? [] : { scope, measure, limit, used: spending[measure].spent };
    });
    return rowsOf(scope, report, budgets);
  });
  // A named limit appears in the report of every namespace that it covers, so repeated rows are dropped.
  return [
    ...new Map([...rowsOf("cluster", catalog, []), ...own].map((row) => [`${row.scope} ${row.measure}`, row])).values(),
  ];
}
