import { type Command, InvalidArgumentError, Option } from "commander";
import type { RayAccessOptions } from "../ray/client/types.js";
import { DashboardError, isOutage } from "../ray/jobs/errors.js";
import type { Job, Jobs } from "../ray/jobs/types.js";
import { asPairs } from "./arguments.js";
import { interrupted } from "./connection.js";
import { InterruptedError, UsageError } from "./failure.js";
import { writeLog } from "./logs.js";
import { ageOf, type Columns, type OutputFormat, outputOption, printData, printFields, printList } from "./output.js";
import {
  accessOptions,
  addAccessFlags,
  addEnvironmentFlags,
  connectionWords,
  type EnvironmentFlags,
  submissionOf,
  suggestion,
  withRay,
} from "./ray-flags.js";
import { note, print, printable } from "./terminal.js";

interface TargetFlags extends RayAccessOptions {
  cluster?: string;
  address?: string;
  output?: OutputFormat;
}

interface SubmitFlags extends TargetFlags, EnvironmentFlags {
  wait: boolean;
  id?: string;
  metadata?: Record<string, string>;
  entrypointCpus?: number;
  entrypointGpus?: number;
}

const COLUMNS: Columns<Job> = {
  ID: ({ id }) => id,
  STATUS: ({ status }) => status,
  AGE: ({ startedAt }) => ageOf(startedAt),
  ENTRYPOINT: ({ entrypoint, type }) => (type === "DRIVER" ? `(driver) ${entrypoint}` : entrypoint),
};

export function addJobCommands(program: Command): void {
  const group = program.command("job").description("run jobs on a Ray cluster");
  const subcommand = (usage: string, description: string): Command =>
    addAccessFlags(group.command(usage).description(description))
      .addOption(new Option("-c, --cluster <name>", "Ray cluster").conflicts("address"))
      .option("--address <url>", "dashboard URL, instead of a cluster; its token is read from RAY_AUTH_TOKEN");

  addEnvironmentFlags(subcommand("submit <command...>", "run a command, print its log and exit with its result"))
    .usage("(--cluster NAME | --address URL) [options] -- COMMAND...")
    .option("--id <id>", "id for the job (default: Ray makes one up)")
    .option("--metadata <key=value>", "stored with the job; may be repeated", asPairs)
    .option("--entrypoint-cpus <amount>", "CPUs to reserve for the command itself", asAmount)
    .option("--entrypoint-gpus <amount>", "GPUs to reserve for the command itself", asAmount)
    .option("--no-wait", "print the job's id and return")
    .action((words: string[], flags: SubmitFlags, command: Command) =>
      withJobs(command, async (jobs) => {
        const id = await jobs.submit({
          ...(await submissionOf(words, flags)),
          submissionId: flags.id,
          metadata: flags.metadata,
          entrypointNumCpus: flags.entrypointCpus,
          entrypointNumGpus: flags.entrypointGpus,
        });
        if (!flags.wait) return print(printable(id));
        note(`Job ${printable(id)} is submitted.`);
        await attach(jobs, id, command);
      }),
    );

  subcommand("list", "list jobs, newest first")
    .addOption(outputOption())
    .action(async ({ output }: TargetFlags, command: Command) => {
      const all = await withJobs(command, (jobs) => jobs.list());
      all.sort((a, b) => (b.startedAt ?? "").localeCompare(a.startedAt ?? ""));
      await printList(all, { columns: COLUMNS, empty: "No jobs.", format: output });
    });

  subcommand("status <id>", "show a job")
    .addOption(outputOption())
    .action(async (id: string, { output }: TargetFlags, command: Command) => {
      const job = await withJobs(command, (jobs) => jobs.get(id));
      if (output) return printData(job, output);
      const { status, entrypoint, startedAt, endedAt, exitCode, message } = job;
      printFields({
        ID: job.id,
        Status: status,
        Entrypoint: entrypoint,
        Started: startedAt,
        Ended: endedAt,
        "Exit code": exitCode,
        Message: message,
      });
    });

  subcommand("logs <id>", "print a job's log")
    .option("-f, --follow", "go on until the job ends, and exit with its result")
    .action((id: string, { follow }: { follow?: boolean }, command: Command) =>
      withJobs(command, async (jobs) => {
        if (!follow) return writeLog(await jobs.logs(id));
        // Following a log retries through outages, so one plain call first reports a wrong address or id.
        await jobs.get(id);
        await attach(jobs, id, command);
      }),
    );

  subcommand("stop <id>", "stop a job")
    .option("--no-wait", "return before it has stopped")
    .action((id: string, { wait }: { wait: boolean }, command: Command) =>
      withJobs(command, async (jobs) => {
        if (!(await jobs.stop(id))) return note(`Job ${id} had ended already.`);
        note(`Job ${id} is ${wait ? (await jobs.wait(id)).status : "stopping"}.`);
      }),
    );

  subcommand("delete <id>", "forget a job that has ended").action(async (id: string, _: unknown, command: Command) => {
    await withJobs(command, (jobs) => jobs.delete(id));
    note(`Job ${id} is deleted.`);
  });
}

function asAmount(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("Give a number such as 1 or 0.5.");
  return Number(text);
}

async function withJobs<T>(command: Command, work: (jobs: Jobs) => Promise<T>): Promise<T> {
  const { cluster, address, ...flags } = command.opts<TargetFlags>();
  const using = (jobs: Jobs): Promise<T> => work(jobs).finally(() => jobs.close());
  if (cluster) return withRay(command, async (ray) => using(await ray.jobs(cluster, accessOptions(flags))));
  if (!address) throw new UsageError("name the cluster with --cluster, or its dashboard with --address");
  const { createJobs } = await import("../ray/jobs/client.js");
  const { DashboardHttp } = await import("../ray/jobs/http.js");
  const token = async (): Promise<string | undefined> => process.env.RAY_AUTH_TOKEN;
  return using(createJobs(await DashboardHttp.open({ ...accessOptions(flags), url: address, token }), interrupted()));
}

/** Prints the log to its end, and takes the job's result as the process's own. */
async function attach(jobs: Jobs, id: string, command: Command): Promise<void> {
  const { cluster, address = "", caFile, portForward } = command.opts<TargetFlags>();
  const target = [
    ...(cluster ? ["--cluster", cluster, ...connectionWords(command)] : ["--address", address]),
    ...(caFile ? ["--ca-file", caFile] : []),
    ...(portForward ? ["--port-forward"] : []),
  ];
  const reattach = `Reattach: ${suggestion("job", "logs", "--follow", id, ...target)}`;
  const hint = `The job goes on.\n  ${reattach}\n  Stop it:  ${suggestion("job", "stop", id, ...target)}`;
  try {
    await printLog(jobs, id);
    const { status, exitCode, message = "" } = await jobs.wait(id);
    // After its first sentence, a failed command's message repeats the end of the log.
    const why = status === "FAILED" ? `: ${printable(message.replace(/, last available logs.*/s, ""))}` : ".";
    note(`Job ${printable(id)} ${status === "STOPPED" ? "was stopped" : status.toLowerCase()}${why}`);
    if (status !== "SUCCEEDED") process.exitCode = exitCode && exitCode > 0 && exitCode < 256 ? exitCode : 1;
  } catch (error) {
    if (interrupted().aborted) throw new InterruptedError("interrupted", { hint });
    note(reattach);
    throw error;
  }
}

/** A failure to read the log is reported, but does not change the job's result. */
async function printLog(jobs: Jobs, id: string): Promise<void> {
  try {
    for await (const text of jobs.tail(id)) await writeLog(text);
  } catch (error) {
    if (!(error instanceof DashboardError) || isOutage(error)) throw error;
    note(`warning: the rest of the log cannot be read: ${printable(error.message)}`);
  }
}
