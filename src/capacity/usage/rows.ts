// Rows of usage: how claims become rows, and rows become totals. Pure.
import type { MachineClaim } from "../../api/machine-claim.js";
import { type ByState, type MachineUsage, USAGE_STATES, type UsageRow } from "../../api/machine-usage.js";
import { timestamp } from "../../kube/time.js";
import { groupBy, sum } from "../../support/collections.js";
import { chargedNow, chargedSeconds, lastChangeOf } from "./instances.js";
import { readMeter } from "./meter.js";

export type Usage = UsageRow & { readonly namespace: string };

/** A span of time in epoch milliseconds. `to` is not part of it. */
export interface Period {
  readonly from: number;
  readonly to: number;
}

const DAY_MS = 86_400_000;

/** An id that tells a claim from a later one of the same name. Unlike a uid, it survives a restore from backup. */
export function claimId({ metadata, spec }: MachineClaim): string {
  return `${metadata.name}@${Date.parse(spec.orderedAt) / 1000}`;
}

/** What a claim's machines have been used for. Machines that came and went within the same hours share a row. */
export function usageOf(claim: MachineClaim): Usage[] {
  const { type, market, gpus, price } = claim.spec.offer;
  const facts = { claim: claimId(claim), type, market, gpus, pricePerHour: price?.perHour };
  const rows = claim.spec.machines.flatMap(({ meter: stored, node }, index): Usage[] => {
    const observed = claim.status?.machines[index] ?? {};
    const { goneAt, launched, instances } = observed;
    // A cloud charges nothing for a machine that it refused. A list of instances is more exact, if there is one.
    if (!stored || (goneAt && !instances && !launched && node === undefined)) return [];
    // The meter is read up to the last change in its instances, so that the row can go on accruing from there.
    const readAt = lastChangeOf(observed);
    const { state, since, terms } = readAt ? readMeter(stored, readAt) : stored;
    return terms.map((term, at) => {
      const next = terms[at + 1];
      const period = { ...term, to: next?.from ?? since };
      const accruing = next ? undefined : chargedNow(state, observed);
      return { ...facts, ...period, seconds: chargedSeconds(period, observed), accruing };
    });
  });
  const hourOf = (time: string): string => time.slice(0, 13);
  const alike = groupBy(rows, ({ namespace, workload, from, to, accruing }) =>
    [namespace, workload, hourOf(from), accruing ? "" : hourOf(to)].join(" "),
  );
  return [...alike.values()].map(combined).filter(({ seconds, accruing }) => accruing || totalOf(seconds) > 0);
}

/** The row with the time up to `now` added, assuming that its machines have not changed state. */
export function accrued<Row extends UsageRow>(row: Row, now: number): Row {
  const passed = (now - Date.parse(row.to)) / 1000;
  if (!row.accruing || passed <= 0) return row;
  return { ...row, to: timestamp(now), seconds: added([row.seconds, scaled(row.accruing, passed)]) };
}

/** The part of a row that falls in the period. A row's time is taken to be spread evenly over its span. */
export function within<Row extends UsageRow>(row: Row, period: Period): Row | undefined {
  const [start, end] = [Date.parse(row.from), Date.parse(row.to)];
  const [from, to] = [Math.max(start, period.from), Math.min(end, period.to)];
  if (to <= from) return undefined;
  if (from === start && to === end) return row;
  return {
    ...row,
    from: timestamp(from),
    to: timestamp(to),
    seconds: scaled(row.seconds, (to - from) / (end - start)),
  };
}

/** Totals of ended rows for each type and price, by day or by month. They name no workload. */
export function rollUp(rows: readonly UsageRow[], periodOf: (time: number) => Period): UsageRow[] {
  const pieces = rows.flatMap(({ type, market, gpus, pricePerHour, from, to, seconds }) => {
    const row: UsageRow = { type, market, gpus, pricePerHour, from, to, seconds };
    return periodsOf(row, periodOf).flatMap((period) => within(row, period) ?? []);
  });
  const alike = groupBy(pieces, ({ type, market, gpus, pricePerHour, from }) =>
    [periodOf(Date.parse(from)).from, type, market, gpus, pricePerHour].join(" "),
  );
  return [...alike.values()].map(combined);
}

export function periodsOf({ from, to }: UsageRow, periodOf: (time: number) => Period): Period[] {
  const periods = [periodOf(Date.parse(from))];
  for (let last = periods[0] as Period; last.to < Date.parse(to); periods.push(last)) last = periodOf(last.to);
  return periods;
}

/** Days and months are those of UTC. */
export function dayOf(time: number): Period {
  const from = time - (time % DAY_MS);
  return { from, to: from + DAY_MS };
}

export function monthOf(time: number): Period {
  const date = new Date(time);
  const [year, month] = [date.getUTCFullYear(), date.getUTCMonth()];
  return { from: Date.UTC(year, month), to: Date.UTC(year, month + 1) };
}

/** One namespace's pages in order, without those that its totals include but that have not been deleted yet. */
export function currentPages<P extends Pick<MachineUsage["spec"], "page" | "through">>(pages: readonly P[]): P[] {
  const through = pages.find(({ page }) => page === 0)?.through ?? 0;
  return pages.filter(({ page }) => page === 0 || page > through).sort((a, b) => a.page - b.page);
}

export function totalOf(amounts: ByState): number {
  return sum(USAGE_STATES.map((state) => amounts[state] ?? 0));
}

function combined<Row extends UsageRow>(alike: readonly Row[]): Row {
  const first = alike.reduce((a, b) => (b.from < a.from ? b : a));
  const { to } = alike.reduce((a, b) => (b.to > a.to ? b : a));
  const rows = alike.map((row) => accrued(row, Date.parse(to)));
  const accruing = first.accruing && added(rows.map((row) => row.accruing ?? {}));
  return { ...first, to, seconds: added(rows.map(({ seconds }) => seconds)), accruing };
}

function added(all: readonly ByState[]): ByState {
  const totals = USAGE_STATES.map((state) => [state, sum(all.map((one) => one[state] ?? 0))] as const);
  return Object.fromEntries(totals.filter(([, total]) => total > 0));
}

function scaled(amounts: ByState, factor: number): ByState {
  return Object.fromEntries(Object.entries(amounts).map(([state, amount = 0]) => [state, amount * factor]));
}
