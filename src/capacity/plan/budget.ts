// A namespace's monthly budget: what is left of it, and what it forbids.
import type { NamespaceRules } from "../../api/machine-catalog.js";
import type { Spending } from "../usage/cost.js";
import { monthOf } from "../usage/rows.js";
import type { Clock } from "./clock.js";

export type Budget = NonNullable<NamespaceRules["budget"]>;

/** The share of a budget at which its namespace is warned. */
export const WARNING_SHARE = 0.8;
export const BUDGET_MEASURES = ["cost", "gpuHours"] as const;

/** Returns a message if at least `share` of the budget is spent, and otherwise undefined. */
export function budgetReached(
  namespace: string,
  budget: Budget | undefined,
  spending: Spending | undefined,
  share: number,
  clock: Clock,
): string | undefined {
  for (const measure of BUDGET_MEASURES) {
    const limit = budget?.[measure];
    if (limit === undefined) continue;
    const { spent = 0, perHour = 0 } = spending?.[measure] ?? {};
    const left = share * limit - spent;
    if (!clock.passed(left <= 0 ? clock.now : clock.now + Math.ceil((left / perHour) * 3_600_000))) continue;
    // Schedules a pass for the start of the next month, when the budget is whole again.
    clock.passed(monthOf(clock.now).to);
    const what = `this month's budget of ${limit}${measure === "gpuHours" ? " GPU-hours" : ""}`;
    return `Namespace ${namespace} has spent ${share < 1 ? `${share * 100}% of ` : ""}${what}.`;
  }
  return undefined;
}
