// The gaps in a machine's life in which no instance exists, and so nothing is charged: before the launch, as during a
// stock-out, between a lost instance and its replacement, and after the last one has gone. Pure.
import type { Gap, MachineClaim, ObservedMachine } from "../../api/machine-claim.js";
import type { ByState } from "../../api/machine-usage.js";
import { sum } from "../../support/collections.js";
import type { FleetMachine } from "../backends/backend.js";

/** Keeps a claim small when its machines are replaced again and again. Later gaps are charged. */
const MAX_GAPS = 20;

/** Brings the gaps of a claim's entries up to date, for a backend that reports `launchedAt`. */
export function withGaps(
  { spec, status }: MachineClaim,
  entries: readonly ObservedMachine[],
  fleet: readonly FleetMachine[],
  now: string,
): ObservedMachine[] {
  const launches = new Map(fleet.map(({ name, launchedAt }) => [name, launchedAt]));
  // A machine that someone else has deleted leaves its entry at once, but is charged until its drain ends.
  const bound = new Set(entries.map(({ name }) => name));
  const draining = fleet.flatMap(({ name, launchedAt }) => (bound.has(name) ? [] : (launchedAt ?? [])));
  return entries.map((entry, index) => {
    const before = status?.machines[index];
    if (before?.goneAt) return { ...entry, gaps: before.gaps };
    // A claim that is restored from a backup has no status, and what its meter has counted stays.
    const gaps = before ? (before.gaps ?? []) : [{ from: spec.machines[index]?.meter?.since ?? spec.orderedAt }];
    const launchedAt = launches.get(entry.name ?? "") ?? draining.pop();
    const next = launchedAt ? closed(gaps, launchedAt) : opened(gaps, now);
    return { ...entry, gaps: next.length > 0 ? next : undefined };
  });
}

function opened(gaps: Gap[], from: string): Gap[] {
  return isInGap({ gaps }) || gaps.length >= MAX_GAPS ? gaps : [...gaps, { from }];
}

function closed(gaps: Gap[], at: string): Gap[] {
  return gaps.map(({ from, to = at }) => ({ from, to })).filter(({ from, to }) => Date.parse(from) < Date.parse(to));
}

/** Whether the machine has no instance now. */
export function isInGap({ gaps }: ObservedMachine = {}): boolean {
  return gaps?.some(({ to }) => to === undefined) ?? false;
}

/** The seconds of a span without those in gaps. The meter has counted a gap as booting, or else as idle. */
export function withoutGaps(span: { from: string; to: string; seconds: ByState }, gaps: readonly Gap[]): ByState {
  const [start, end] = [Date.parse(span.from), Date.parse(span.to)];
  const overlaps = gaps.map(
    ({ from, to = span.to }) => Math.min(end, Date.parse(to)) - Math.max(start, Date.parse(from)),
  );
  let uncharged = sum(overlaps.filter((ms) => ms > 0)) / 1000;
  const seconds = { ...span.seconds };
  for (const state of ["booting", "idle", "used"] as const) {
    const taken = Math.min(uncharged, seconds[state] ?? 0);
    if (taken > 0) seconds[state] = (seconds[state] ?? 0) - taken;
    uncharged -= taken;
  }
  return seconds;
}
