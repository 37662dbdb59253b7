// Turns rows of usage into hours and money. Pure.
import type { ByState, UsageRow } from "../../api/machine-usage.js";
import { timestamp } from "../../kube/time.js";
import { groupBy, sum } from "../../support/collections.js";
import { accrued, dayOf, monthOf, type Period, periodsOf, totalOf, type Usage, within } from "./rows.js";

export type CostGrouping = "namespace" | "workload" | "type" | "day";

/**
 * Machine hours and what they cost. Amounts are in the currency of the configured prices, and are null if any machine's
 * price was not known.
 */
export interface Cost {
  /** All hours: the sum of `bootingHours`, `usedHours` and `idleHours`. */
  readonly machineHours: number;
  readonly gpuHours: number;
  readonly cost: number | null;
  /** Hours from the order until the Node was ready. */
  readonly bootingHours: number;
  readonly bootingCost: number | null;
  /** Hours in which pods of the workload ran. */
  readonly usedHours: number;
  readonly usedCost: number | null;
  /** Hours in which the machine was ready or being removed, and ran no pod of the workload. */
  readonly idleHours: number;
  readonly idleCost: number | null;
  /** GPU-hours in which pods ran, but their GPUs were measured to do nothing. */
  readonly idleGpuHours: number;
  /** The cost of the machines whose price was known. Unlike `cost`, it is never null. */
  readonly knownCost: number;
  /** The hours of the machines whose price was not known. */
  readonly unpricedHours: number;
}

/** One row of `machines.cost`: the totals of one namespace, workload, instance type or day. */
export interface CostRow extends Cost {
  /** Set unless the rows are grouped by type. */
  readonly namespace?: string;
  /** In rows by workload: its `kind/name`. Null for work so old that only totals are left. */
  readonly workload?: string | null;
  /** In rows by type: the instance type. */
  readonly type?: string;
  /** In rows by day: the date in UTC, such as `2030-01-31`. */
  readonly day?: string;
}

/** What a namespace has spent this month, and how much more each hour brings while its machines stay. */
export interface Spending {
  readonly cost: { readonly spent: number; readonly perHour: number };
  readonly gpuHours: { readonly spent: number; readonly perHour: number };
}

/**
 * Sums usage within a period that ends now. Rows by day come in order of time, and all others with the highest cost
 * first.
 */
export function costRows(usage: readonly Usage[], by: CostGrouping, period: Period): CostRow[] {
  const rows = usage
    .flatMap((row) => within(accrued(row, period.to), period) ?? [])
    .flatMap((row) => (by === "day" ? periodsOf(row, dayOf).flatMap((day) => within(row, day) ?? []) : row));
  const labelsOf = ({ namespace, workload, type, from }: Usage): Omit<CostRow, keyof Cost> =>
    ({
      namespace: { namespace },
      workload: { namespace, workload: workload ?? null },
      type: { type },
      day: { day: timestamp(dayOf(Date.parse(from)).from).slice(0, 10), namespace },
    })[by];
  const totals = [...groupBy(rows, (row) => JSON.stringify(labelsOf(row))).values()].map(
    (alike): CostRow => ({ ...labelsOf(alike[0] as Usage), ...costOf(alike) }),
  );
  return totals.sort(
    (a, b) => (a.day ?? "").localeCompare(b.day ?? "") || b.knownCost - a.knownCost || b.machineHours - a.machineHours,
  );
}

export function costOf(rows: readonly UsageRow[]): Cost {
  const total = (pick: (seconds: ByState) => number, weight: (row: UsageRow) => number): number =>
    Math.round(sum(rows.map((row) => (pick(row.seconds) * weight(row)) / 3600)) * 1e6) / 1e6;
  const hours = (pick: (seconds: ByState) => number): number => total(pick, () => 1);
  const known = (pick: (seconds: ByState) => number): number => total(pick, ({ pricePerHour = 0 }) => pricePerHour);
  const unpriced = (pick: (seconds: ByState) => number): number =>
    total(pick, ({ pricePerHour }) => Number(pricePerHour === undefined));
  const money = (pick: (seconds: ByState) => number): number | null => (unpriced(pick) > 0 ? null : known(pick));
  const booting = (seconds: ByState): number => seconds.booting ?? 0;
  const gpusIdle = (seconds: ByState): number => seconds.gpusIdle ?? 0;
  const used = (seconds: ByState): number => (seconds.used ?? 0) + gpusIdle(seconds);
  const idle = (seconds: ByState): number => seconds.idle ?? 0;
  return {
    machineHours: hours(totalOf),
    gpuHours: total(totalOf, ({ gpus }) => gpus),
    cost: money(totalOf),
    bootingHours: hours(booting),
    bootingCost: money(booting),
    usedHours: hours(used),
    usedCost: money(used),
    idleHours: hours(idle),
    idleCost: money(idle),
    idleGpuHours: total(gpusIdle, ({ gpus }) => gpus),
    knownCost: known(totalOf),
    unpricedHours: unpriced(totalOf),
  };
}

export function spendingOf(rows: readonly UsageRow[], now: number): Spending {
  const month = monthOf(now);
  const { knownCost, gpuHours } = costOf(rows.flatMap((row) => within(accrued(row, now), month) ?? []));
  const rate = (weight: (row: UsageRow) => number): number =>
    sum(rows.map((row) => totalOf(row.accruing ?? {}) * weight(row)));
  return {
    cost: { spent: knownCost, perHour: rate(({ pricePerHour = 0 }) => pricePerHour) },
    gpuHours: { spent: gpuHours, perHour: rate(({ gpus }) => gpus) },
  };
}
