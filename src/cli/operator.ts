import type { Command } from "commander";
import type { ManifestOptions } from "../operator/install/manifests.js";
import { connectionOptions, interrupted } from "./connection.js";
import { keepHeapSmall } from "./heap.js";
import { type OutputFormat, outputOption, printManifests } from "./output.js";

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
}
