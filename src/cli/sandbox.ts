import { Argument, type Command, InvalidArgumentError, Option } from "commander";
import type { ReadySandbox } from "../sandbox/detached/control.js";
import { PROGRAMS, type ProgramName } from "../sandbox/programs/table.js";
import { PLATFORMS, type Platform, REPLACEABLE, type Replaceable } from "../sandbox/stand-ins/stand-in.js";
import { shellQuote } from "../support/shell.js";
import { interrupted } from "./connection.js";
import { type OutputFormat, outputOption, printData, printFields } from "./output.js";
import { note, print } from "./terminal.js";

interface Flags {
  readonly dir?: string;
  readonly platform?: Platform;
  readonly crds?: string;
  readonly without?: Replaceable[];
  readonly ray?: boolean;
  readonly output?: OutputFormat;
}

export function addSandboxCommands(program: Command): void {
  const sandbox = program.command("sandbox").description("run a local control plane, to try Slipway without a cluster");
  const command = (name: string, description: string): Command =>
    sandbox
      .command(name)
      .description(description)
      .option("--dir <directory>", "where it keeps its files (default: ~/.local/state/slipway/sandbox)");

  command("up", "start a sandbox and leave it running")
    .addOption(new Option("--platform <name>", "the kind of cluster to play").choices(PLATFORMS).default("openshift"))
    .option("--crds <directory>", "take CRDs from here in place of the sandbox's own")
    .option("--without <names>", `leave out stand-ins, to run real controllers: ${REPLACEABLE.join(", ")}`, addNames)
    .option("--no-ray", "only mark Ray pods as running")
    .addOption(outputOption())
    .action(async ({ dir, output, ...options }: Flags) => {
      const signal = interrupted();
      const { launchSandbox } = await import("../sandbox/detached/control.js");
      const status = await launchSandbox({ ...options, directory: dir, signal, onProgress: note });
      if (!status.ray.available && status.ray.hint) note(`warning: ${status.ray.reason}\n${status.ray.hint}`);
      await (output ? printData(status, output) : printSandbox(status));
      note(`\nTo use it:  export KUBECONFIG=${shellQuote(status.userKubeconfig)}`);
      note(`To stop it: slipway sandbox down${dir ? ` --dir ${shellQuote(status.directory)}` : ""}`);
    });

  command("status", "say whether a sandbox runs; exits 1 if not")
    .addOption(outputOption())
    .action(async ({ dir, output }: Flags) => {
      const { sandboxStatus } = await import("../sandbox/detached/control.js");
      const status = await sandboxStatus(dir);
      if (status.state !== "running") process.exitCode = 1;
      if (output) await printData(status, output);
      else if (status.state === "running") printSandbox(status);
      else if (status.state === "absent") note(`There is no sandbox in ${status.directory}.`);
      else print(`The sandbox in ${status.directory} is ${status.state}.`);
    });

  command("down", "stop a sandbox and remove its files").action(async ({ dir }: Flags) => {
    const { removeSandbox } = await import("../sandbox/detached/control.js");
    note((await removeSandbox(dir)) ? "The sandbox is down." : "There is no sandbox there.");
  });

  sandbox
    .command("fetch")
    .description("find or install programs that the sandbox and the tests run, and print their paths")
    .addArgument(new Argument("<programs...>").choices(Object.keys(PROGRAMS)))
    .action(async (names: ProgramName[]) => {
      const { findProgram } = await import("../sandbox/programs/find.js");
      for (const name of names) print(await findProgram(name, { signal: interrupted(), onProgress: note }));
    });

  sandbox.command("supervise <options>", { hidden: true }).action(async (options: string) => {
    const stop = interrupted();
    const { supervise } = await import("../sandbox/detached/supervisor.js");
    const { console: withConsole, ...rest } = JSON.parse(options);
    await supervise(rest, stop, withConsole ? (await import("./demo/console.js")).serveConsole : undefined);
    process.exit();
  });
}

function addNames(list: string, earlier: Replaceable[] = []): Replaceable[] {
  const names = list.split(",").map((given) => {
    const name = REPLACEABLE.find((known) => known === given.trim());
    if (!name) throw new InvalidArgumentError(`"${given}" is not one of ${REPLACEABLE.join(", ")}.`);
    return name;
  });
  return [...earlier, ...names];
}

function printSandbox({ directory, platform, server, operator, ray, ...files }: ReadySandbox): void {
  printFields({
    Directory: directory,
    Platform: platform,
    "API server": server,
    Operator: operator,
    Ray: ray.available ? "real" : `pods are only marked running: ${ray.reason}`,
    User: files.userKubeconfig,
    Admin: files.adminKubeconfig,
    Console: files.consoleUrl,
  });
}
