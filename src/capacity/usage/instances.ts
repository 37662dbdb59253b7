// A machine's meter assumes one instance from the order to the end, and the cloud charges for the instances that exist.
// There is none before the launch, as during a stock-out, or between a lost instance and its replacement. There are two
// while the old one still drains. This keeps the list of a machine's instances, and corrects the meter by it. Pure.
import type { Instance, MachineClaim, ObservedMachine } from "../../api/machine-claim.js";
import type { ByState } from "../../api/machine-usage.js";
import { timestamp } from "../../kube/time.js";
import { sum } from "../../support/collections.js";
import type { FleetMachine } from "../backends/backend.js";

/** Keeps a claim small when its machines are replaced again and again. */
const MAX_INSTANCES = 20;
/** A machine that is still there this long after its termination is taken not to have been terminated at all. */
const MAX_SHUTDOWN_MS = 15 * 60_000;

export interface Sighting {
  /** What the backend has now. */
  readonly machines: readonly FleetMachine[];
  /** The instances that a watch has seen end. The backend may never have reported them. */
  readonly ended: readonly Required<Instance>[];
  readonly now: string;
}

/**
 * How much longer a terminated machine may stay and be taken to be shutting down, which is not charged. It is zero for
 * any other machine.
 */
export function shutdownLeft({ terminatedAt }: Pick<FleetMachine, "terminatedAt">, now: number): number {
  return terminatedAt ? Math.max(0, Date.parse(terminatedAt) + MAX_SHUTDOWN_MS - now) : 0;
}

/** Brings the instances of a claim's entries up to date, for a backend that reports `launchedAt`. */
export function trackInstances(
  claim: MachineClaim,
  entries: readonly ObservedMachine[],
  sighting: Sighting,
): ObservedMachine[] {
  const { machines, now } = sighting;
  const present = machines.flatMap(({ name, launchedAt: from, terminatedAt }): Instance[] => {
    if (!from) return [];
    return [shutdownLeft({ terminatedAt }, Date.parse(now)) > 0 ? { name, from, to: terminatedAt } : { name, from }];
  });
  const running = present.filter(({ to }) => !to);
  const ended = [...present.filter(({ to }) => to), ...sighting.ended];
  const lists = entries.map((_, index) =>
    knownInstances(claim, index).map((instance): Instance => {
      if (running.some(({ name }) => name === instance.name)) return instance;
      // The earliest end holds, because a watch that was behind can bring news of one that was noticed too late.
      const reported = ended.find(({ name }) => name === instance.name)?.to;
      return { ...instance, to: [instance.to ?? now, reported ?? []].flat().sort()[0] };
    }),
  );
  const add = (instance: Instance): void => {
    // One that someone else has deleted has left its entry. It goes where it was, or else where none is running.
    const index = [
      entries.findIndex(({ name }) => name === instance.name),
      claim.status?.machines.findIndex(({ name }) => name === instance.name) ?? -1,
      entries.findIndex(({ goneAt }, at) => !goneAt && lists[at]?.every(({ to }) => to)),
      0,
    ].find((found) => found >= 0) as number;
    const list = lists[index] ?? [];
    // No time is counted twice, whether under the same name or before a restore.
    const restored = !claim.status?.machines[index];
    const counted = list.flatMap(({ name, to }) => (name === instance.name || (restored && !name) ? (to ?? []) : []));
    list.push({ ...instance, from: [instance.from, ...counted].sort().at(-1) as string });
  };
  const named = (name: string | undefined): Instance[] => lists.flat().filter((one) => one.name === name);
  for (const instance of running) if (named(instance.name).every(({ to }) => to)) add(instance);
  for (const instance of ended) if (named(instance.name).length === 0) add(instance);
  return entries.map((entry, index) => ({ ...entry, instances: shortened(lists[index] ?? []) }));
}

/** A claim that is restored from a backup has no status, and what a machine that ran has on its meter stays. */
function knownInstances({ spec, status }: MachineClaim, index: number): Instance[] {
  const before = status?.machines[index];
  if (before) return before.instances ?? [];
  const { meter: { since = spec.orderedAt } = {}, readyAt } = spec.machines[index] ?? {};
  return readyAt && since > spec.orderedAt ? [{ from: spec.orderedAt, to: since }] : [];
}

/** Joins the oldest ended instances into one that is as long as they were together. */
function shortened(instances: Instance[]): Instance[] {
  if (instances.length <= MAX_INSTANCES) return instances;
  const oldest = instances.filter(({ to }) => to).slice(0, instances.length - MAX_INSTANCES + 1);
  const from = oldest.map((one) => one.from).sort()[0];
  if (!from) return instances;
  const ms = sum(oldest.map((one) => Math.max(0, Date.parse(one.to as string) - Date.parse(one.from))));
  return [{ from, to: timestamp(Date.parse(from) + ms) }, ...instances.filter((one) => !oldest.includes(one))];
}

/** When the number of instances last changed, or the machine was gone. */
export function lastChangeOf({ goneAt, instances = [] }: ObservedMachine): string | undefined {
  return [...instances.map(({ from, to }) => to ?? from), ...(goneAt ? [goneAt] : [])].sort().at(-1);
}

/** How many instances are charged now, in each state. Undefined if there is none. */
export function chargedNow(state: keyof ByState, { goneAt, instances }: ObservedMachine = {}): ByState | undefined {
  const count = instances?.filter(({ to }) => !to).length ?? Number(!goneAt);
  if (count === 0) return undefined;
  return state === "idle" || count === 1 ? { [state]: count } : { [state]: 1, idle: count - 1 };
}

/** The meter's seconds for a period, corrected to those that instances have run. */
export function chargedSeconds(
  period: { from: string; to: string; seconds: ByState },
  { instances }: ObservedMachine,
): ByState {
  if (!instances) return period.seconds;
  const secondOf = (time: string): number => Date.parse(time) / 1000;
  const [start, end] = [secondOf(period.from), secondOf(period.to)];
  let [total, covered, reached] = [0, 0, start];
  for (const instance of instances.toSorted((a, b) => a.from.localeCompare(b.from))) {
    const [from, to] = [Math.max(start, secondOf(instance.from)), Math.min(end, secondOf(instance.to ?? period.to))];
    if (to <= from) continue;
    total += to - from;
    covered += Math.max(0, to - Math.max(from, reached));
    reached = Math.max(reached, to);
  }
  const seconds = { ...period.seconds, idle: (period.seconds.idle ?? 0) + total - covered };
  let uncharged = Math.max(0, end - start - covered);
  // The meter has counted time with no instance as booting or idle. It counts it as work only until it hears of a loss.
  for (const state of ["booting", "idle", "gpusIdle", "used"] as const) {
    const taken = Math.min(uncharged, seconds[state] ?? 0);
    seconds[state] = (seconds[state] ?? 0) - taken;
    uncharged -= taken;
  }
  return seconds;
}
