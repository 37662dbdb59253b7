import type { Command } from "commander";
import type { ManifestOptions } from "../operator/install/manifests.js";
import { asDuration } from "./arguments.js";
import { connectionOptions, interrupted, withCluster } from "./connection.js";
import { keepHeapSmall } from "./heap.js";
import { type OutputFormat, outputOption, printManifests } from "./output.js";
import { note, print } from "./terminal.js";

type UninstallFlags = { parts?: string; returnMachines?: boolean; timeout?: number; dryRun?: boolean };

export function addOperatorCommands(program: Command): void {
  program
    .command("operator")
    .description("run the operator")
    .option("--config <file>", "settings file; changes to it apply without a restart")
    .option("--parts <names>", "comma-separated parts to run, instead of those in the settings")
    .action(async (options: { config?: string; parts?: string }, command: Command) => {
      const stop = interrupted();
      keepHeapSmall();
      const { runOperator } = await import("../operator/run.js");
      await runOperator({ ...connectionOptions(command), ...options }, stop);
    });

  program
    .command("manifests")
    .description("print the YAML that installs the operator; needs no cluster")
    .option("--image <reference>", "the operator's image")
    .option("--values <file>", "values, as for the Helm chart")
    .option("--config <file>", "operator settings, instead of those in the values")
    .option("--parts <names>", "comma-separated parts to turn on")
    .option("--crds", 'print only the CRDs, which are otherwise left out; pipe them to "kubectl create -f -"')
    .addOption(outputOption())
    .action(async (flags: ManifestOptions & { crds?: boolean; output?: OutputFormat }, command: Command) => {
      const { crdManifests, installManifests } = await import("../operator/install/manifests.js");
      const options = { ...flags, namespace: connectionOptions(command).namespace };
      await printManifests(await (flags.crds ? crdManifests : installManifests)(options), flags.output);
    });

  program
    .command("uninstall")
    .description("remove the operator from the namespace of -n, or slipway-system; workloads and CRDs stay")
    .option("--parts <names>", "remove only these comma-separated parts")
    .option("--return-machines", "first return the machines that are held, which evicts the pods on them")
    .option("--timeout <duration>", "how long to wait for the machines to go (default: 30m)", asDuration)
    .option("--dry-run", "print what would be done")
    .action(({ timeout = 30 * 60_000, ...flags }: UninstallFlags, command: Command) =>
      withCluster(command, async (client) => {
        const { uninstall } = await import("../operator/uninstall/uninstall.js");
        const { DEFAULT_NAMESPACE } = await import("../operator/instance.js");
        const namespace = connectionOptions(command).namespace ?? DEFAULT_NAMESPACE;
        const onChange = (line: string): void => print(flags.dryRun ? `${line} (dry run)` : line);
        await uninstall(client, { ...flags, namespace, timeoutMs: timeout, onChange });
        if (flags.parts && !flags.dryRun) note("Now apply the manifests without these parts, unless Helm is doing so.");
      }),
    );
}
