// Pure: the fleet, its cost and its limits, from the cluster's own record. A tenant's come from their namespace's report.
import { PAUSE_ANNOTATION } from "../api/machine-catalog.js";
import { isGone } from "../api/machine-claim.js";
import { type MachineUsage, USAGE_STATES, type UsageState } from "../api/machine-usage.js";
import { limitRows } from "../capacity/client/limits.js";
import { plainReport } from "../capacity/client/published.js";
import { typesOf } from "../capacity/client/types.js";
import { usageIn } from "../capacity/client/usage.js";
import { fleetOf, type MachinePhase } from "../capacity/fleet.js";
import { costRows } from "../capacity/usage/cost.js";
import { claimId, dayOf, rollUp, type Usage } from "../capacity/usage/rows.js";
import type { Snapshot } from "../explain/snapshot.js";
import { COST_DAYS, type MachineRow, type Rows } from "./protocol.js";

type MoneyRows = { [Name in "machines" | "types" | "costs" | "limits"]: Array<Rows[Name]> };

const PHASES: Readonly<Record<UsageState, MachinePhase>> = {
  idle: "Idle",
  gpusIdle: "GpusIdle",
  booting: "Booting",
  used: "Busy",
};

export function moneyRows(snapshot: Snapshot, only: string | undefined, now: number): MoneyRows {
  const isShown = (namespace: string): boolean => namespace === (only ?? namespace);
  const { catalog, metadata } = snapshot.machineCatalogs?.[0] ?? {};
  const reports = new Map((snapshot.machineReports ?? []).map((one) => [one.metadata.namespace ?? "", one.report]));
  if (catalog && only !== undefined && !reports.has(only)) reports.set(only, plainReport(catalog, only));
  const usage = (
    recordedUsage(snapshot) ??
    [...reports].flatMap(([namespace, report]) => report.usage.map((row) => ({ ...row, namespace })))
  ).filter(({ namespace }) => isShown(namespace));
  const machines = snapshot.claims
    ? fleetOf(snapshot.claims, catalog?.timeouts).map((machine): MachineRow => {
        return {
          ...machine,
          holder: `${machine.owner.kind.toLowerCase()}/${machine.owner.name}`,
          namespace: machine.owner.namespace,
          count: 1,
        };
      })
    : usage.flatMap(machinesIn);
  const { allowedTypes } = (only !== undefined && reports.get(only)?.rules) || {};
  const paused = metadata?.annotations?.[PAUSE_ANNOTATION];
  return {
    machines: machines.filter(({ namespace }) => isShown(namespace)),
    types: typesOf((catalog?.offers ?? []).filter(({ type }) => allowedTypes?.includes(type) ?? true)),
    costs: costRows(usage, "day", { from: dayOf(now - (COST_DAYS - 1) * 86_400_000).from, to: now }),
    limits: limitRows({ limits: catalog?.limits ?? [], paused }, reports, now),
  };
}

const dailyPages = new WeakMap<MachineUsage, MachineUsage>();

/** Undefined if the caller may not read the record itself. Each page is summed once, however often the snapshot changes. */
function recordedUsage({ claims, usagePages }: Snapshot): Usage[] | undefined {
  if (!claims || !usagePages) return undefined;
  const daily = usagePages.map((page) => {
    const { spec } = page;
    const summed = dailyPages.get(page) ?? {
      ...page,
      spec: { ...spec, rows: spec.page ? rollUp(spec.rows, dayOf) : spec.rows },
    };
    dailyPages.set(page, summed);
    return summed;
  });
  // The sums do not name their claims, so a claim that is on a page already is left out here, or it would count twice.
  const open = claims.filter((claim) => {
    const [id, ended] = [claimId(claim), claim.spec.machines.every((_, index) => isGone(claim, index))];
    return !ended || !usagePages.some(({ spec }) => spec.rows.some((row) => row.claim === id));
  });
  return usageIn(open, daily);
}

/** What a report says of machines that exist. It names no Node. */
function machinesIn({ accruing = {}, namespace, workload = "", claim = "", from, to, ...row }: Usage): MachineRow[] {
  const { type, market, gpus, pricePerHour = null } = row;
  return USAGE_STATES.flatMap((state): MachineRow[] => {
    const count = accruing[state];
    const goesBecause = state === "idle" ? "It goes back unless a pod runs on it." : "It goes back when its work ends.";
    const facts = { node: null, zone: null, goesAt: null, heldSince: from, phaseSince: to, phase: PHASES[state] };
    return count
      ? [{ ...facts, claim, namespace, holder: workload, count, type, market, gpus, pricePerHour, goesBecause }]
      : [];
  });
}
