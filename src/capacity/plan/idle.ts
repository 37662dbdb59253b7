// Decides when a machine is idle: it has run none of its holder's pods for `idleTimeout`. It is then given back.
import { formatDuration } from "../../support/duration.js";
import type { Allocation } from "./allocation.js";
import type { Machine, Reason } from "./machines.js";
import type { PodState } from "./snapshot.js";

/** The kubelet retries a pull for ever. This is long enough for a registry to get over a hiccup. */
const PULL_FAILURE_MS = 3 * 60_000;

/** Whether the machine has been idle for too long. Time before `notBefore` does not count. */
export function isIdle(
  machine: Machine,
  { clock, settings }: Pick<Allocation, "clock" | "settings">,
  notBefore = "",
): boolean {
  const { idleSince } = machine.record;
  if (idleSince === undefined || machine.state === "booting") return false;
  const cannotPull = machine.work.some(({ problem }) => problem?.pull);
  const allowed = cannotPull ? Math.min(settings.idleTimeout, PULL_FAILURE_MS) : settings.idleTimeout;
  return clock.elapsed(idleSince > notBefore ? idleSince : notBefore, allowed);
}

/** Why these pods do not run, if the status of one of them gives a reason. */
export function idleCause(pods: readonly PodState[]): Reason | undefined {
  const problems = pods.flatMap(({ problem }) => problem ?? []);
  const first = problems.find(({ pull }) => pull) ?? problems[0];
  return first && { reason: first.pull ? "ImagePullFailed" : "PodsCannotRun", message: first.message };
}

export function idleFor(ms: number): Reason {
  return { reason: "Idle", message: `No pod of the workload ran there for ${formatDuration(ms)}.` };
}
