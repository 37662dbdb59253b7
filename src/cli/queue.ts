import type { Command } from "commander";
import { withoutMcadPrefix } from "../api/reasons.js";
import { describeEstimate } from "../placement/estimate.js";
import { SlipwayError } from "../support/errors.js";
import { withCluster } from "./connection.js";
import { UsageError } from "./failure.js";
import { ageOf, type OutputFormat, outputOption, printList } from "./output.js";
import { note, print, printable } from "./terminal.js";

type ReleaseFlags = { all?: boolean; allNamespaces?: boolean; dryRun?: boolean };

export function addQueueCommands(program: Command): void {
  const queue = program.command("queue").description("see what waits to be dispatched, and why");
  queue
    .command("list")
    .description("list AppWrappers, the front of the queue first")
    .option("-A, --all-namespaces", "list every namespace")
    .addOption(outputOption())
    .action((options: { allNamespaces?: boolean; output?: OutputFormat }, command: Command) =>
      withCluster(command, async (client) => {
        const { queueClient } = await import("../queue/client.js");
        const entries = await queueClient(client).list(options);
        await printList(entries, {
          format: options.output,
          empty: `No AppWrappers in ${options.allNamespaces ? "any namespace" : `namespace ${client.namespace}`}.`,
          columns: {
            POSITION: ({ position }) => position,
            ...(options.allNamespaces && { NAMESPACE: ({ namespace }) => namespace }),
            NAME: ({ name }) => name,
            STATE: ({ state }) => state,
            PRIORITY: ({ priority }) => Math.round(priority),
            AGE: ({ createdAt }) => ageOf(createdAt),
            ...(entries.some(({ estimatedStart }) => estimatedStart) && {
              STARTS: ({ estimatedStart }) => estimatedStart && describeEstimate(estimatedStart, Date.now()),
            }),
            REASON: ({ reason }) => reason,
            MESSAGE: ({ message }) => message && withoutMcadPrefix(message),
          },
        });
      }),
    );

  queue
    .command("release")
    .description("vouch for AppWrappers that were stored while Slipway's webhook was absent, such as MCAD's queue")
    .argument("[names...]")
    .option("--all", "all that are unreviewed")
    .option("-A, --all-namespaces", "all that are unreviewed, in every namespace")
    .option("--dry-run", "only list them")
    .action(releaseWrappers);
}

async function releaseWrappers(names: string[], flags: ReleaseFlags, command: Command): Promise<void> {
  if (names.length > 0 === Boolean(flags.all || flags.allNamespaces))
    throw new UsageError("give names, or --all or -A");
  const { findUnreviewed, release } = await import("../queue/client/release.js");
  await withCluster(command, async (client) => {
    const namespace = flags.allNamespaces ? undefined : client.namespace;
    const refs =
      names.length > 0 ? names.map((name) => ({ name, namespace })) : await findUnreviewed(client, namespace);
    if (refs.length === 0) note("No AppWrapper is unreviewed.");
    for (const ref of refs) {
      try {
        if (!flags.dryRun) await release(client, ref);
        print(`${ref.namespace}/${ref.name} released${flags.dryRun ? " (dry run)" : ""}`);
      } catch (error) {
        // One that cannot be released must not hold up the rest.
        if (!(error instanceof SlipwayError) || client.signal?.aborted) throw error;
        note(printable(error.message));
        process.exitCode = 1;
      }
    }
  });
}
