import { type Command, Option } from "commander";
import type { RunOptions, RunStatus, Runs } from "../run/types.js";
import { asCount, asDuration, asList, asPairs } from "./arguments.js";
import { interrupted, withCluster } from "./connection.js";
import { InterruptedError } from "./failure.js";
import { tolerateLogFailure, writeLog } from "./logs.js";
import { ageOf, type Columns, type OutputFormat, outputOption, printData, printList } from "./output.js";
import { marketOption, noteQuote } from "./quote.js";
import { claimOf, connectionWords, repeated, suggestion } from "./ray-flags.js";
import { forEachTarget, labelOption, prefixOf, type SelectorFlags, selectorOption, targetsOf } from "./targets.js";
import { note, printable } from "./terminal.js";

interface StartFlags
  extends Pick<
    RunOptions,
    "image" | "nodes" | "gpus" | "cpus" | "memory" | "machineTypes" | "market" | "workingDir" | "env" | "runAsRoot"
  > {
  exclude?: string[];
  secret?: string[];
  volume?: string[];
  pullSecret?: string[];
  label?: Record<string, string>;
  deadline?: number;
  wait: boolean;
  dryRun?: boolean;
  output?: OutputFormat;
}

const COLUMNS: Columns<RunStatus> = {
  NAME: ({ name }) => name,
  STATE: ({ state }) => state,
  NODES: ({ nodes }) => nodes,
  AGE: ({ createdAt }) => ageOf(createdAt),
  DETAIL: ({ message }) => message,
};
const FAILURE_LINES = 20;

export function addRunCommands(program: Command): void {
  const group = program
    .command("run")
    .description("run a command on a gang of pods, such as a PyTorch training job")
    .usage("NAME --image IMAGE [options] -- COMMAND...")
    .addHelpText("after", "\nThe options of a new run: slipway run start --help");

  group
    .command("start <name> <command...>", { isDefault: true })
    .description("queue a run, print its log and exit with its result; the word start may be left out")
    .usage("NAME --image IMAGE [options] -- COMMAND...")
    .requiredOption("--image <image>", "image to run in")
    .option("--nodes <count>", "number of pods, which start together (default: 1)", asCount)
    .option("--gpus <count>", "NVIDIA GPUs for each pod", asCount)
    .option("--cpus <amount>", "CPUs for each pod")
    .option("--memory <amount>", "memory for each pod, such as 16 (gigabytes) or 16Gi")
    .option("--machine-types <type>", "machines to get if the pods do not fit: a type, or auto", asList)
    .addOption(marketOption())
    .option("--working-dir <path>", "directory to upload and run in")
    .option("--exclude <pattern>", "leave matching files out of the upload; may be repeated", repeated)
    .option("--env <key=value>", "environment variable; may be repeated", asPairs)
    .option("--secret <name>", "Secret whose keys become environment variables; may be repeated", repeated)
    .option("--volume <claim:path>", "mount a PersistentVolumeClaim in every pod; may be repeated", repeated)
    .option("--pull-secret <name>", "Secret for the image's registry; may be repeated", repeated)
    .option("--run-as-root", "run as the image's own user, who may be root")
    .addOption(labelOption())
    .option("--deadline <duration>", "fail it this long after it has started", asDuration)
    .option("--no-wait", "return once it is queued")
    .addOption(new Option("--dry-run", "print the object, checked by the API server"))
    .addOption(outputOption())
    .action(start);

  group
    .command("list")
    .description("list runs")
    .addOption(selectorOption())
    .addOption(outputOption())
    .action(async ({ selector, output }: SelectorFlags & { output?: OutputFormat }, command: Command) => {
      const all = await withRuns(command, (runs) => runs.list({ selector }));
      await printList(all, { columns: COLUMNS, empty: "No runs.", format: output });
    });

  group
    .command("logs <name>")
    .description("print a run's log")
    .option("-f, --follow", "go on until the run ends, and exit with its result")
    .option("--rank <rank>", "the pod whose log to print (default: 0)", asCount)
    .action((name: string, { follow, rank }: { follow?: boolean; rank?: number }, command: Command) =>
      withRuns(command, async (runs) => {
        if (follow) await attach(runs, name, command, rank);
        else for await (const text of runs.logs(name, { rank })) await writeLog(text);
      }),
    );

  group
    .command("wait [names...]")
    .description("follow runs to their end, and fail if one of them does")
    .addOption(selectorOption())
    .action((_names: unknown, _flags: unknown, command: Command) =>
      withRuns(command, async (runs) => {
        const names = await targetsOf(command, runs.list);
        await forEachTarget(names, async (name) => {
          for await (const status of runs.progress(name)) report(status, prefixOf(name, names));
        });
      }),
    );

  group
    .command("stop [names...]")
    .alias("delete")
    .description("delete runs with their logs, and return their machines")
    .addOption(selectorOption())
    .action((_names: unknown, _flags: unknown, command: Command) =>
      withRuns(command, async (runs) =>
        forEachTarget(await targetsOf(command, runs.list), async (name) =>
          note((await runs.stop(name)) ? `Run ${name} is deleted.` : `There is no run ${name}.`),
        ),
      ),
    );
}

function withRuns<T>(command: Command, work: (runs: Runs) => Promise<T>): Promise<T> {
  return withCluster(command, async (client) => {
    const [{ createRuns }, { machinesClient }] = await Promise.all([
      import("../run/client.js"),
      import("../capacity/client.js"),
    ]);
    return work(createRuns(client, machinesClient(client).quote));
  });
}

function start(name: string, words: string[], flags: StartFlags, command: Command): Promise<void> {
  const { exclude, secret, volume = [], pullSecret, label, deadline, wait, dryRun, output, ...same } = flags;
  const options: RunOptions = {
    ...same,
    name,
    // One word is a whole shell command, as in `-- "a && b"`. Several are kept exactly as they were typed.
    command: words.length === 1 ? words.join("") : words,
    excludes: exclude,
    secrets: secret,
    volumes: Object.fromEntries(volume.map(claimOf).map(({ mountPath, claimName }) => [mountPath, claimName])),
    imagePullSecrets: pullSecret,
    labels: label,
    deadlineSeconds: deadline && Math.ceil(deadline / 1000),
    onNotice: (message) => note(printable(message)),
  };
  return withRuns(command, async (runs) => {
    const launched = await runs.start(options, { dryRun });
    if (options.machineTypes) noteQuote(launched.quote);
    if (dryRun) return printData(launched.manifest, output ?? "yaml");
    note(`Run ${name} is queued in namespace ${launched.namespace}.`);
    if (output) await printData(launched, output);
    if (!wait)
      return note(`Follow it with: ${suggestion("run", "logs", name, "--follow", ...connectionWords(command))}`);
    const { wasRefused } = await attach(runs, name, command);
    // A request that was refused machines stays in the queue, and would start unwatched once a limit was raised.
    if (wasRefused && (await runs.stop(name))) note(`Run ${name} is withdrawn.`);
  });
}

/** Prints the progress and the log to their end, and takes the run's result as the process's own. */
async function attach(runs: Runs, name: string, command: Command, rank = 0): Promise<{ wasRefused: boolean }> {
  const next = (...words: string[]): string => suggestion("run", ...words, ...connectionWords(command));
  let [started, wasRefused] = [false, true];
  try {
    for await (const status of runs.progress(name)) {
      const { state, ended, exitCode, failedRank = rank } = status;
      if (state === "Starting" || state === "Running" || exitCode !== undefined) wasRefused = false;
      if (!ended) report(status);
      if (!started && (state === "Running" || exitCode !== undefined)) {
        started = true;
        await tolerateLogFailure(async () => {
          for await (const text of runs.logs(name, { rank, follow: true })) await writeLog(text);
        });
      }
      if (failedRank !== rank) await tolerateLogFailure(() => noteEndOfLog(runs, name, failedRank));
      if (ended) report(status);
    }
    return { wasRefused };
  } catch (error) {
    if (!interrupted().aborted) throw error;
    const hint = `The run goes on.\n  Reattach: ${next("logs", name, "--follow")}\n  Stop it:  ${next("stop", name)}`;
    throw new InterruptedError("interrupted", { hint });
  }
}

async function noteEndOfLog(runs: Runs, name: string, rank: number): Promise<void> {
  let lines: string[] = [];
  for await (const text of runs.logs(name, { rank }))
    lines = [...lines, ...text.trimEnd().split("\n")].slice(-FAILURE_LINES);
  if (lines.length > 0) note(printable([`The log of rank ${rank} ends:`, ...lines].join("\n  ")));
}

function report({ state, message, exitCode }: RunStatus, prefix = ""): void {
  note(printable(`${prefix}${state}: ${message}`));
  if (state === "Failed") process.exitCode = exitCode && exitCode < 256 ? exitCode : 1;
}
