import { type Command, Option } from "commander";
import type { RayJobStatus } from "../ray/client/types.js";
import type { Ray } from "../ray/client.js";
import { asDuration } from "./arguments.js";
import { connectionOptions, interrupted } from "./connection.js";
import { InterruptedError, UsageError } from "./failure.js";
import { tolerateLogFailure, writeLog } from "./logs.js";
import { ageOf, type Columns, type OutputFormat, outputOption, printData, printFields, printList } from "./output.js";
import { noteQuote } from "./quote.js";
import { describeQueueing } from "./ray.js";
import {
  addClusterFlags,
  addEnvironmentFlags,
  type ClusterFlags,
  clusterOptions,
  type EnvironmentFlags,
  submissionOf,
  suggestion,
  withRay,
  wordsFor,
} from "./ray-flags.js";
import { forEachTarget, prefixOf, type SelectorFlags, selectorOption, targetsOf } from "./targets.js";
import { note, printable } from "./terminal.js";

interface SubmitFlags extends ClusterFlags, EnvironmentFlags {
  cluster?: string;
  deadline?: number;
  ttl?: number;
  wait?: boolean;
  dryRun?: boolean;
  output?: OutputFormat;
}

const COLUMNS: Columns<RayJobStatus> = {
  NAME: ({ name }) => name,
  STATE: ({ state }) => state,
  RESULT: ({ jobStatus }) => jobStatus,
  CLUSTER: ({ clusterName }) => clusterName,
  AGE: ({ createdAt }) => ageOf(createdAt),
};

export function addRayJobCommands(program: Command): void {
  const group = program.command("rayjob").description("run a job on a Ray cluster that lives as long as the job");

  addEnvironmentFlags(addClusterFlags(group.command("submit <name> <command...>").description("create a RayJob")))
    .usage("NAME [options] -- COMMAND...")
    .option("--cluster <name>", "run on this cluster instead of one of its own")
    .option("--deadline <duration>", "fail the job after this long", asDuration)
    .option("--ttl <duration>", "keep its cluster this long after the job ends (default: 0s)", asDuration)
    .option("--dry-run", "print the object, checked by the API server")
    .addOption(new Option("--wait", "follow it, and exit with its result").conflicts("dryRun"))
    .addOption(outputOption())
    .action(submit);

  group
    .command("wait [names...]")
    .description("follow RayJobs to their end, and fail if one of them does")
    .addOption(selectorOption())
    .action((_names: unknown, _flags: unknown, command: Command) =>
      withRay(command, async (ray) => wait(ray, await targetsOf(command, ray.rayJobs.list), command)),
    );

  group
    .command("logs <name>")
    .description("print a RayJob's log, also after its cluster has gone")
    .option("-f, --follow", "go on until the job ends, and exit with its result")
    .action((name: string, { follow }: { follow?: boolean }, command: Command) =>
      withRay(command, async (ray) => {
        const printLog = async (): Promise<void> => {
          for await (const text of ray.rayJobs.logs(name, { follow })) await writeLog(text);
        };
        if (!follow) return printLog();
        const { ended, state } = await ray.rayJobs.status(name);
        if (!ended && state !== "Running") note(`RayJob ${name} is ${printable(state)}. Its log follows once it runs.`);
        await tolerateLogFailure(printLog);
        await wait(ray, [name], command);
      }),
    );

  group
    .command("status <name>")
    .description("show a RayJob")
    .addOption(outputOption())
    .action(async (name: string, { output }: { output?: OutputFormat }, command: Command) => {
      const job = await withRay(command, (ray) => ray.rayJobs.status(name));
      if (output) return printData(job, output);
      const { state, jobStatus, message, clusterName, jobId } = job;
      printFields({
        Name: name,
        State: state,
        Result: jobStatus,
        Message: message,
        Cluster: clusterName,
        "Job ID": jobId,
      });
    });

  group
    .command("list")
    .description("list RayJobs")
    .addOption(selectorOption())
    .addOption(outputOption())
    .action(async ({ output, selector }: SelectorFlags & { output?: OutputFormat }, command: Command) => {
      const jobs = await withRay(command, (ray) => ray.rayJobs.list({ selector }));
      await printList(jobs, { columns: COLUMNS, empty: "No RayJobs.", format: output });
    });

  const changes = [
    ["stop", "suspend RayJobs, take their clusters down and return their machines", "is stopping"],
    ["resubmit", "run stopped RayJobs again", "is starting again"],
    ["delete", "delete RayJobs, with their files, logs and clusters", "is deleted"],
  ] as const;
  for (const [verb, description, outcome] of changes) {
    group
      .command(`${verb} [names...]`)
      .description(description)
      .addOption(selectorOption())
      .action((_names: unknown, _flags: unknown, command: Command) =>
        withRay(command, async ({ rayJobs }) =>
          forEachTarget(await targetsOf(command, rayJobs.list), async (name) => {
            const existed = await rayJobs[verb](name);
            note(existed === false ? `There is no RayJob ${name}.` : `RayJob ${name} ${outcome}.`);
          }),
        ),
      );
  }
}

async function submit(name: string, words: string[], flags: SubmitFlags, command: Command): Promise<void> {
  const cluster = await clusterOptions({ ...flags, label: undefined });
  if (flags.cluster && Object.keys(cluster).length > 0) {
    throw new UsageError("--cluster names a cluster that exists, so it goes with no size, image or queue");
  }
  const seconds = (ms: number | undefined): number | undefined => ms && Math.ceil(ms / 1000);
  const job = {
    ...(await submissionOf(words, flags)),
    ...(flags.cluster ? { clusterName: flags.cluster } : { cluster }),
    name,
    labels: flags.label,
    namespace: connectionOptions(command).namespace ?? cluster.namespace,
    activeDeadlineSeconds: seconds(flags.deadline),
    ttlSecondsAfterFinished: seconds(flags.ttl),
  };
  await withRay(command, async (ray) => {
    const launched = await ray.rayJobs.submit(job, { dryRun: flags.dryRun });
    if (cluster.machineTypes && launched.via !== "plain") noteQuote(launched.quote);
    if (flags.dryRun) return printData(launched.manifest, flags.output ?? "yaml");
    note(`RayJob ${name} is submitted in namespace ${launched.namespace}, ${describeQueueing(launched)}.`);
    if (flags.output) await printData(launched, flags.output);
    if (flags.wait) await wait(ray, [name], command, job.namespace);
  });
}

async function wait(ray: Ray, names: readonly string[], command: Command, namespace?: string): Promise<void> {
  const target = wordsFor(command, namespace);
  const offersLog = names.length === 1 && command.name() !== "logs";
  try {
    await forEachTarget(names, async (name) => {
      let last: RayJobStatus | undefined;
      for await (const status of ray.rayJobs.progress(name, { namespace })) {
        const { state, message, ended, jobStatus } = status;
        note(printable(prefixOf(name, names) + [state, message].filter(Boolean).join(": ")));
        if (offersLog && state === "Running" && last?.state !== state) {
          note(`  Its log: ${suggestion("rayjob", "logs", "--follow", name, ...target)}`);
        }
        if (ended && jobStatus !== "SUCCEEDED") process.exitCode = 1;
        last = status;
      }
    });
  } catch (error) {
    if (!interrupted().aborted) throw error;
    const next = (verb: string): string => suggestion("rayjob", verb, ...names, ...target);
    const hint = `The job goes on.\n  Reattach:  ${next("wait")}\n  Delete it: ${next("delete")}`;
    throw new InterruptedError("interrupted", { hint });
  }
}
