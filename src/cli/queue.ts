import type { Command } from "commander";
import { withCluster } from "./connection.js";
import { ageOf, type OutputFormat, outputOption, printList } from "./output.js";

export function addQueueCommands(program: Command): void {
  program
    .command("queue")
    .description("see what waits to be dispatched, and why")
    .command("list")
    .description("list AppWrappers, the front of the queue first")
    .option("-A, --all-namespaces", "list every namespace, which makes positions those of the whole cluster")
    .addOption(outputOption())
    .action((options: { allNamespaces?: boolean; output?: OutputFormat }, command: Command) =>
      withCluster(command, async (client) => {
        const { queueClient } = await import("../queue/client.js");
        await printList(await queueClient(client).list(options), {
          format: options.output,
          empty: `No AppWrappers in ${options.allNamespaces ? "any namespace" : `namespace ${client.namespace}`}.`,
          columns: {
            POSITION: ({ position }) => position,
            ...(options.allNamespaces && { NAMESPACE: ({ namespace }) => namespace }),
            NAME: ({ name }) => name,
            STATE: ({ state }) => state,
            PRIORITY: ({ priority }) => Math.round(priority),
            AGE: ({ createdAt }) => ageOf(createdAt),
            REASON: ({ reason }) => reason,
            MESSAGE: ({ message }) => message?.replace("Insufficient resources to dispatch AppWrapper. ", ""),
          },
        });
      }),
    );
}
