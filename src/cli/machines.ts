import type { Command } from "commander";
import { withCluster } from "./connection.js";
import { ageOf, type OutputFormat, outputOption, printList } from "./output.js";

export function addMachinesCommands(program: Command): void {
  program
    .command("machines")
    .description("see the machines that were bought for workloads")
    .command("list")
    .description("list who holds which machines, and for how long")
    .option("-A, --all-namespaces", "list every namespace")
    .addOption(outputOption())
    .action((options: { allNamespaces?: boolean; output?: OutputFormat }, command: Command) =>
      withCluster(command, async (client) => {
        const { machinesClient } = await import("../capacity/client.js");
        await printList(await machinesClient(client).list(options), {
          format: options.output,
          empty: `No machines are held in ${options.allNamespaces ? "any namespace" : `namespace ${client.namespace}`}.`,
          columns: {
            ...(options.allNamespaces && { NAMESPACE: ({ owner }) => owner.namespace }),
            OWNER: ({ owner }) => `${owner.kind.toLowerCase()}/${owner.name}`,
            TYPE: ({ type }) => type,
            READY: ({ ready, count }) => `${ready}/${count}`,
            PHASE: ({ phase }) => phase,
            HELD: ({ heldSince }) => ageOf(heldSince),
            REASON: ({ reason }) => reason,
          },
        });
      }),
    );
}
