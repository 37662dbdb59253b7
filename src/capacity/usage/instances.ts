// A machine's meter assumes one instance from the order to the end, and the cloud charges for the instances that exist.
// This records the differences. In a gap there is none: before the launch, as during a stock-out, between a lost instance
// and its replacement, and after the last has gone. In an overlap there are two, because the old one still drains. Pure.
import type { MachineClaim, ObservedMachine, Span } from "../../api/machine-claim.js";
import type { ByState } from "../../api/machine-usage.js";
import { sum } from "../../support/collections.js";
import type { FleetMachine } from "../backends/backend.js";

/** Keeps a claim small when its machines are replaced again and again. From then on, one instance is assumed. */
const MAX_SPANS = 20;

/** Brings the gaps and overlaps of a claim's entries up to date, for a backend that reports `launchedAt`. */
export function trackInstances(
  { spec, status }: MachineClaim,
  entries: readonly ObservedMachine[],
  fleet: readonly FleetMachine[],
  now: string,
): ObservedMachine[] {
  const launches = new Map(fleet.map(({ name, launchedAt }) => [name, launchedAt]));
  // A machine that someone else has deleted leaves its entry at once. It stands in for a replacement that has not been
  // launched yet, or else it runs beside one.
  const bound = new Set(entries.map(({ name }) => name));
  const draining = fleet.flatMap(({ name, launchedAt }) => (bound.has(name) ? [] : (launchedAt ?? [])));
  const launchTimes = entries.map(
    ({ name = "", goneAt }) => launches.get(name) ?? (goneAt ? undefined : draining.pop()),
  );
  const replaced = entries.filter(({ lostAt, name = "" }) => lostAt && launches.get(name));
  const doubled = replaced.sort((a, b) => String(b.lostAt).localeCompare(String(a.lostAt))).slice(0, draining.length);

  return entries.map((entry, index) => {
    const [before, launchedAt] = [status?.machines[index], launchTimes[index]];
    // A claim that is restored from a backup has no status, and what its meter has counted stays.
    const gaps = before ? before.gaps : [{ from: spec.machines[index]?.meter?.since ?? spec.orderedAt }];
    return {
      ...entry,
      gaps: launchedAt ? closed(gaps, launchedAt) : opened(gaps, entry.goneAt ?? now),
      overlaps: doubled.includes(entry) ? opened(before?.overlaps, now) : closed(before?.overlaps, now),
    };
  });
}

function opened(spans: Span[] = [], from: string): Span[] {
  return isOpen(spans) || spans.length >= MAX_SPANS ? spans : [...spans, { from }];
}

function closed(spans: Span[] = [], at: string): Span[] | undefined {
  const left = spans.map(({ from, to = at }) => ({ from, to })).filter(({ from, to }) => from < to);
  return left.length > 0 ? left : undefined;
}

function isOpen(spans: readonly Span[] = []): boolean {
  return spans.some(({ to }) => to === undefined);
}

/** When the number of instances last changed. */
export function lastChangeOf({ gaps = [], overlaps = [] }: ObservedMachine): string | undefined {
  const times = [...gaps, ...overlaps].map(({ from, to }) => to ?? from);
  return times.sort().at(-1);
}

/** How many instances are charged now, in each state. Undefined if there is none. */
export function chargedNow(
  state: keyof ByState,
  { goneAt, gaps, overlaps }: ObservedMachine = {},
): ByState | undefined {
  if (goneAt || isOpen(gaps)) return undefined;
  return isOpen(overlaps) ? { idle: 1, [state]: state === "idle" ? 2 : 1 } : { [state]: 1 };
}

/** The meter's seconds for a period, corrected to those that instances have run. */
export function chargedSeconds(
  period: { from: string; to: string; seconds: ByState },
  { gaps = [], overlaps = [] }: ObservedMachine,
): ByState {
  const [start, end] = [Date.parse(period.from), Date.parse(period.to)];
  const secondsIn = (spans: readonly Span[]): number =>
    sum(
      spans.map(({ from, to = period.to }) =>
        Math.max(0, Math.min(end, Date.parse(to)) - Math.max(start, Date.parse(from))),
      ),
    ) / 1000;
  const seconds = { ...period.seconds, idle: (period.seconds.idle ?? 0) + secondsIn(overlaps) };
  let uncharged = secondsIn(gaps);
  // The meter has counted a gap as booting or, at the end, as idle. It counts one as work only until it hears of a loss.
  for (const state of ["booting", "idle", "gpusIdle", "used"] as const) {
    const taken = Math.min(uncharged, seconds[state] ?? 0);
    seconds[state] = (seconds[state] ?? 0) - taken;
    uncharged -= taken;
  }
  return seconds;
}
