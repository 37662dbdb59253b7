import type { Command } from "commander";
import { interrupted } from "./connection.js";

export function addDemoCommand(program: Command): void {
  program
    .command("demo")
    .description("run a GPU Ray job in a sandbox, from request to machines returned")
    .option("--keep", "leave the sandbox running afterwards, with a console and something to see in every part")
    .option("--dir <directory>", 'where --keep puts the sandbox (default: as for "sandbox up")')
    .action(async (options: { keep?: boolean; dir?: string }) => {
      const signal = interrupted();
      const { runDemo } = await import("./demo/run.js");
      await runDemo(options, signal);
    });
}
