import type { VNode } from "preact";
import type { LimitRow } from "../../capacity/client/limits.js";
import type { CostRow } from "../../capacity/usage/cost.js";
import { groupBy, sum } from "../../support/collections.js";
import { formatMoney } from "../../support/money.js";
import { COST_DAYS, type Tables } from "../protocol.js";
import { type Column, Menu, Table } from "./list.js";
import { usePlace } from "./location.js";
import { Figures, Pauses } from "./widgets.js";

const USES = ["used", "booting", "idle"] as const;
/** Namespaces beyond these share the last colour. */
const COLOURED_NAMESPACES = 5;

interface Team {
  readonly namespace: string;
  readonly days: readonly CostRow[];
  readonly budgets: readonly LimitRow[];
}

interface Series {
  readonly name: string;
  amountOf(row: CostRow): number;
}

function total(rows: readonly CostRow[], of: (row: CostRow) => number | null): number {
  return sum(rows.map((row) => of(row) ?? 0));
}

/** Formats a sum of money, and marks it if a price is missing from it. */
function money(rows: readonly CostRow[], of: (row: CostRow) => number | null, known = total(rows, of)): string {
  if (rows.every((row) => of(row) !== null)) return formatMoney(known);
  return known > 0 ? `${formatMoney(known)} + unknown` : "unknown";
}

function wholeCost(rows: readonly CostRow[]): string {
  return money(
    rows,
    ({ cost }) => cost,
    total(rows, ({ knownCost }) => knownCost),
  );
}

const COLUMNS: ReadonlyArray<Column<Team>> = [
  { title: "Namespace", cell: ({ namespace }) => <b>{namespace}</b>, sortBy: ({ namespace }) => namespace },
  {
    title: "Cost",
    class: "number",
    cell: ({ days }) => (
      <>
        <b>{wholeCost(days)}</b>
        <p class="muted">{formatMoney(total(days, ({ gpuHours }) => gpuHours))} GPU-hours</p>
      </>
    ),
    sortBy: ({ days }) => total(days, ({ knownCost }) => knownCost),
  },
  ...USES.map(
    (use): Column<Team> => ({
      title: use.replace(/^./, (first) => first.toUpperCase()),
      class: "number",
      cell: ({ days }) => (
        <>
          {money(days, (row) => row[`${use}Cost`])}
          <p class="muted">{formatMoney(total(days, (row) => row[`${use}Hours`]))} hours</p>
        </>
      ),
      sortBy: ({ days }) => total(days, (row) => row[`${use}Cost`]),
    }),
  ),
  {
    title: "Budget this month",
    class: "name",
    cell: ({ budgets }) => (budgets.length > 0 ? budgets.map((one) => <Budget key={one.measure} of={one} />) : "none"),
    sortBy: ({ budgets }) => Math.max(-1, ...budgets.map(shareOf)),
  },
];

export function Cost({ tables }: { tables: Tables }): VNode {
  const { namespace, period, colours } = usePlace().choices;
  const today = new Date();
  const length = { "7 days": 7, "This month": today.getUTCDate() }[period ?? ""] ?? COST_DAYS - 1;
  const days = Array.from({ length }, (_, at) =>
    new Date(Number(today) - (length - 1 - at) * 86_400_000).toISOString().slice(0, 10),
  );
  const inPeriod = Object.values(tables.costs).filter(({ day = "" }) => days.includes(day));
  const rows = inPeriod.filter((row) => row.namespace === (namespace ?? row.namespace));

  const limits = Object.values(tables.limits);
  const budgets = groupBy(
    limits.filter(({ measure }) => measure === "cost" || measure === "gpuHours"),
    ({ scope }) => scope.replace("namespace/", ""),
  );
  const spent = groupBy(inPeriod, (row) => row.namespace ?? "");
  const teams = [...new Set([...spent.keys(), ...budgets.keys()])]
    .map((name): Team => ({ namespace: name, days: spent.get(name) ?? [], budgets: budgets.get(name) ?? [] }))
    .sort((a, b) => total(b.days, ({ knownCost }) => knownCost) - total(a.days, ({ knownCost }) => knownCost));

  const idleGpuHours = total(rows, (row) => row.idleGpuHours);
  const csv = new URLSearchParams(location.search);
  csv.set("from", days[0] ?? "");
  if (namespace) csv.set("namespace", namespace);
  return (
    <div class="stack">
      <Pauses limits={limits} />
      <Figures
        figures={{
          Cost: wholeCost(rows),
          "Of that, booting": money(rows, ({ bootingCost }) => bootingCost),
          "Of that, idle": money(rows, ({ idleCost }) => idleCost),
          "GPU-hours not computing": idleGpuHours > 0 ? formatMoney(idleGpuHours) : "none measured",
        }}
      />
      <section class="card chart">
        <div class="toolbar">
          <h2>Cost per day</h2>
          <span class="count" />
          <Menu name="period" any="30 days" values={["7 days", "This month"]} />
          <Menu name="colours" any="By use" values={["By namespace"]} />
          <a href={`cost.csv?${csv}`} download="slipway-cost.csv">
            Export CSV
          </a>
        </div>
        <Chart days={days} rows={rows} series={colours ? byNamespace(teams) : BY_USE} />
      </section>
      <Table
        items={teams}
        noun="namespaces"
        columns={COLUMNS}
        keyOf={(team) => team.namespace}
        textOf={(team) => team.namespace}
        facets={{ namespace: (team) => team.namespace }}
      />
    </div>
  );
}

/**
 * If a day mixes known and unknown prices, its known cost is not split by use, so it is divided in proportion to the
 * hours.
 */
const BY_USE: readonly Series[] = USES.map((use) => ({
  name: use,
  amountOf: (row) =>
    row.cost === null ? (row.knownCost * row[`${use}Hours`]) / row.machineHours : (row[`${use}Cost`] ?? 0),
}));

function byNamespace(teams: readonly Team[]): Series[] {
  const named = teams.slice(0, COLOURED_NAMESPACES).map(({ namespace }) => namespace);
  const series = (name: string, counts: (namespace: string) => boolean): Series => {
    return { name, amountOf: ({ namespace = "", knownCost }) => (counts(namespace) ? knownCost : 0) };
  };
  const others = teams.length > named.length ? [series("all others", (one) => !named.includes(one))] : [];
  return [...named.map((name) => series(name, (one) => one === name)), ...others];
}

function Chart({ days, rows, series }: { days: string[]; rows: readonly CostRow[]; series: readonly Series[] }): VNode {
  const byDay = groupBy(rows, ({ day }) => day);
  const bars = days.map((day) => ({
    day,
    amounts: series.map(({ amountOf }) => total(byDay.get(day) ?? [], amountOf)),
  }));
  const peak = Math.max(...bars.map(({ amounts }) => sum(amounts)));
  return (
    <>
      <p class="muted">The dearest day cost {formatMoney(peak)}. Days are those of UTC.</p>
      <div class="bars" role="img" aria-label="Cost per day. The table below and the CSV file have the figures.">
        {bars.map(({ day, amounts }) => (
          <div
            key={day}
            title={[day, ...series.map(({ name }, at) => `${name}: ${formatMoney(amounts[at])}`)].join("\n")}
          >
            {series.map(({ name }, at) => (
              <i key={name} class={`series-${at}`} style={{ height: `${(100 * (amounts[at] ?? 0)) / (peak || 1)}%` }} />
            ))}
          </div>
        ))}
      </div>
      <div class="axis muted">
        <span>{days[0]}</span>
        <span>today</span>
      </div>
      <p class="legend muted">
        {series.map(({ name }, at) => (
          <span key={name}>
            <i class={`series-${at}`} /> {name}
          </span>
        ))}
      </p>
    </>
  );
}

function shareOf({ used, limit }: LimitRow): number {
  return limit ? (used ?? 0) / limit : 1;
}

function Budget({ of }: { of: LimitRow }): VNode {
  const share = shareOf(of);
  return (
    <div class={share >= 1 ? "failed" : share >= 0.8 ? "waiting" : "ready"}>
      <div class="track" aria-hidden="true">
        <i class="toned" style={{ width: `${100 * Math.min(1, share)}%` }} />
      </div>
      <p class="muted">{`${formatMoney(of.used)} of ${of.limit}${of.measure === "cost" ? "" : " GPU-hours"}`}</p>
    </div>
  );
}
