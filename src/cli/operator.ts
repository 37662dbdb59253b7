import type { Command } from "commander";
import { connectionOptions, interrupted } from "./connection.js";

export function addOperatorCommands(program: Command): void {
  program
    .command("operator")
    .description("run the operator")
    .option("--config <file>", "settings file; changes to it apply without a restart")
    .option("--parts <names>", "comma-separated parts to run, instead of those in the settings")
    .action(async (options: { config?: string; parts?: string }, command: Command) => {
      const stop = interrupted();
      const { runOperator } = await import("../operator/run.js");
      await runOperator({ ...connectionOptions(command), ...options }, stop);
    });
}
