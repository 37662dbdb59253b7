import { type Command, InvalidArgumentError } from "commander";
import { whenAborted } from "../support/async.js";
import { asCount } from "./arguments.js";
import { connectionOptions, interrupted, withCluster } from "./connection.js";
import { operatorNamespaceOption } from "./explain.js";
import { note, print } from "./terminal.js";

interface Flags {
  readonly allNamespaces?: boolean;
  readonly port: number;
  readonly operatorNamespace: string;
}

export function addConsoleCommand(program: Command): void {
  program
    .command("console")
    .description("serve a live, read-only page of workloads, machines and more, on this machine")
    .option("-A, --all-namespaces", "show every namespace")
    .option("--port <number>", "port on 127.0.0.1; 0 picks a free one", asPort, 0)
    .addOption(operatorNamespaceOption())
    .action(({ allNamespaces, ...options }: Flags, command: Command) =>
      withCluster(command, async (client) => {
        const { startConsole } = await import("../console/server.js");
        const { kubeconfig, context } = connectionOptions(command);
        const flags = [...(kubeconfig ? ["--kubeconfig", kubeconfig] : []), ...(context ? ["--context", context] : [])];
        const namespace = allNamespaces ? undefined : client.namespace;
        const running = await startConsole(client, { ...options, namespace, flags });
        print(running.url);
        note("Open that URL, and keep it to yourself: it shows what you may see. Ctrl-C stops the console.");
        await whenAborted(interrupted());
        await running.close();
      }),
    );
}

function asPort(text: string): number {
  if (asCount(text) > 65_535) throw new InvalidArgumentError("Give a port up to 65535.");
  return asCount(text);
}
