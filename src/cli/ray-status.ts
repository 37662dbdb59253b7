// Prints the status of Ray clusters, and follows them until they are ready.
import type { Command } from "commander";
import type { RayAccessOptions, RayClusterStatus } from "../ray/client/types.js";
import type { Ray } from "../ray/client.js";
import { formatDuration } from "../support/duration.js";
import { asDuration } from "./arguments.js";
import { interrupted } from "./connection.js";
import { InterruptedError } from "./failure.js";
import { ageOf, type OutputFormat, outputOption, printData, printFields } from "./output.js";
import { accessOptions, addAccessFlags, suggestion, wordsFor } from "./ray-flags.js";
import { forEachTarget, prefixOf, type SelectorFlags } from "./targets.js";
import { note, paint, printable } from "./terminal.js";

export interface WaitFlags extends RayAccessOptions, SelectorFlags {
  timeout?: number;
  dashboardCheck: boolean;
  output?: OutputFormat;
}

export function addWaitFlags(command: Command): Command {
  return addAccessFlags(command)
    .option("--timeout <duration>", "give up waiting after this long", asDuration)
    .option("--no-dashboard-check", "do not wait for the dashboard to answer")
    .addOption(outputOption());
}

/**
 * Waits for each cluster. One name prints its status. Several, or a selector, print a list, and only if an output
 * format was asked for.
 */
export async function waitForAll(
  sdk: Ray,
  names: readonly string[],
  flags: WaitFlags,
  command: Command,
): Promise<void> {
  const { timeout, dashboardCheck, namespace, output } = flags;
  const startedAt = Date.now();
  const ready: RayClusterStatus[] = [];
  try {
    await forEachTarget(names, async (name) => {
      // Even after the timeout, a cluster that has not been checked yet gets one second.
      const left = timeout && Math.min(timeout, Math.ceil(Math.max(startedAt + timeout - Date.now(), 1) / 1000) * 1000);
      for await (const status of sdk.progress(name, {
        ...accessOptions(flags),
        timeoutMs: left,
        dashboardCheck,
        namespace,
      })) {
        const elapsed = paint("dim", formatDuration(Date.now() - startedAt).padStart(6));
        note(
          `${elapsed}  ${paint("bold", status.stage.padEnd(9))}  ${printable(prefixOf(name, names) + status.message)}`,
        );
        if (status.stage === "ready") ready.push(status);
      }
    });
  } catch (error) {
    if (!interrupted().aborted) throw error;
    const next = (verb: string): string => suggestion("ray", verb, ...names, ...wordsFor(command, namespace));
    const hint = `The cluster goes on starting.\n  Follow it:    ${next("wait")}\n  Take it down: ${next("down")}`;
    throw new InterruptedError("interrupted", { hint });
  }
  if (ready[0] && names.length === 1 && !flags.selector) await printStatus(ready[0], output);
  else if (output) await printData(ready, output);
}

export async function printStatus(status: RayClusterStatus, format: OutputFormat | undefined): Promise<void> {
  if (format) return printData(status, format);
  const { workers } = status;
  const sizes = status.groups.map(({ name, replicas, limits }) => {
    const amounts = Object.entries(limits).map(([resource, amount]) => `${resource} ${amount}`);
    return `${name}: ${replicas} x ${amounts.join(", ") || "no limits"}`;
  });
  printFields({
    Name: status.name,
    Namespace: status.namespace,
    State: status.reason === "Ready" ? status.state : `${status.state} (${status.reason}): ${status.message}`,
    Via: [status.via, status.queue].filter(Boolean).join(", queue "),
    Workers: `${workers.ready} of ${workers.desired} ready`,
    Pods: sizes.join("; "),
    Dashboard: status.dashboardUrl && `${status.dashboardUrl} (auth: ${status.auth})`,
    Client: status.clientUrl ?? status.clusterUrl,
    Idle: idleness(status),
    Age: ageOf(status.createdAt),
  });
}

function idleness({ idleTimeoutMs, idleSince, idleUnknownSince }: RayClusterStatus): string | undefined {
  if (!idleTimeoutMs) return undefined;
  if (idleUnknownSince)
    return `unknown for ${ageOf(idleUnknownSince)}, because Ray does not answer; it will not be paused`;
  return `paused after ${formatDuration(idleTimeoutMs)}${idleSince ? `; idle for ${ageOf(idleSince)}` : ""}`;
}
