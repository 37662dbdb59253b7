// Flags that the ray, job and rayjob commands share.

import { type Command, Option } from "commander";
import type { RayAccessOptions, RayClusterOptions } from "../ray/client/types.js";
import type { JobSubmission } from "../ray/jobs/types.js";
import { shellQuote } from "../support/shell.js";
import { asCount, asList, asPairs } from "./arguments.js";
import { UsageError } from "./failure.js";

export interface ClusterFlags extends Pick<RayClusterOptions, "image" | "via" | "auth" | "idleTimeout"> {
  file?: string;
  workers?: number;
  gpus?: number;
  cpus?: string;
  memory?: string;
  machineTypes?: string[];
  queue?: string;
}

export function addClusterFlags(command: Command): Command {
  return command
    .option("-f, --file <file>", "cluster options as YAML or JSON, or - for standard input; flags win over it")
    .option("--workers <count>", "number of workers (default: 1)", asCount)
    .option("--gpus <count>", "NVIDIA GPUs for each worker", asCount)
    .option("--cpus <amount>", "CPUs for each worker")
    .option("--memory <amount>", "memory for each worker, such as 16 (gigabytes) or 16Gi")
    .option("--image <image>", "image that holds Ray")
    .option("--machine-types <types>", "machines to get: one type, the head's and the workers', or auto", asList)
    .option("--queue <name>", "Kueue LocalQueue to wait in")
    .addOption(new Option("--via <way>", "how to start it").choices(["plain", "kueue", "appwrapper"]))
    .addOption(
      new Option("--auth <kind>", "what guards the dashboard (default: token)").choices(["token", "oauth", "none"]),
    );
}

/** The file's options, with the flags laid over them. */
export async function clusterOptions(flags: ClusterFlags): Promise<Partial<RayClusterOptions>> {
  const { readOptions } = await import("../ray/client/options.js");
  const { readDocument } = await import("../support/documents.js");
  const { inputName } = await import("../support/files.js");
  const { file, workers, gpus, cpus, memory, queue, image, via, auth, idleTimeout, machineTypes } = flags;
  const sizes = {
    workerCpuRequests: cpus,
    workerCpuLimits: cpus,
    workerMemoryRequests: memory,
    workerMemoryLimits: memory,
  };
  const named = {
    numWorkers: workers,
    workerGpus: gpus,
    localQueue: queue,
    image,
    via,
    auth,
    idleTimeout,
    machineTypes,
  };
  return {
    ...(file !== undefined && readOptions((await readDocument(file)) ?? {}, inputName(file))),
    ...readOptions({ ...sizes, ...named }, "flags"),
  };
}

export function addAccessFlags(command: Command): Command {
  return command
    .option("--port-forward", "reach the dashboard through the API server, even if it is exposed")
    .option("--ca-file <file>", "CA bundle for the dashboard's certificate")
    .option("--insecure-skip-tls-verify", "accept any certificate from the dashboard");
}

export function accessOptions({ portForward, caFile, insecureSkipTlsVerify }: RayAccessOptions): RayAccessOptions {
  return { portForward, caFile, insecureSkipTlsVerify };
}

export interface EnvironmentFlags {
  workingDir?: string;
  exclude?: string[];
  pip?: string[];
  requirements?: string;
  env?: Record<string, string>;
  runtimeEnv?: string;
}

export function addEnvironmentFlags(command: Command): Command {
  const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  return command
    .option("--working-dir <path>", "directory or zip file to upload and run in, or a remote URI")
    .option("--exclude <pattern>", "leave matching files out of the upload; may be repeated", repeated)
    .addOption(new Option("--pip <requirement>", "package to install; may be repeated").argParser(repeated))
    .addOption(new Option("--requirements <file>", "requirements file to install from").conflicts("pip"))
    .option("--env <key=value>", "environment variable; may be repeated", asPairs)
    .option("--runtime-env <file>", "Ray runtime environment as YAML or JSON");
}

export async function submissionOf(words: readonly string[], flags: EnvironmentFlags): Promise<JobSubmission> {
  const { workingDir, exclude: excludes, pip, requirements, env } = flags;
  // One word is a whole shell command, as in `-- "a && b"`. Several are kept exactly as they were typed.
  const entrypoint = words.length === 1 ? words.join("") : words.map(shellQuote).join(" ");
  const runtimeEnv = flags.runtimeEnv === undefined ? undefined : await readRuntimeEnv(flags.runtimeEnv);
  return { entrypoint, workingDir, excludes, pip: pip ?? requirements, env, runtimeEnv };
}

async function readRuntimeEnv(path: string): Promise<Record<string, unknown>> {
  const { readDocument } = await import("../support/documents.js");
  const content = (await readDocument(path)) ?? {};
  if (typeof content === "object" && !Array.isArray(content)) return { ...content };
  throw new UsageError(`${path} is not a runtime environment: expected fields such as working_dir and pip`);
}

/** The global flags as they were given, for a command that we suggest. */
export function connectionWords(command: Command): string[] {
  const given = command.optsWithGlobals<Record<string, string | undefined>>();
  return ["kubeconfig", "context", "namespace"].flatMap((flag) => (given[flag] ? [`--${flag}`, given[flag]] : []));
}

/** A namespace from a file is not among the flags, but the next command needs it. */
export function wordsFor(command: Command, namespace: string | undefined): string[] {
  const words = connectionWords(command);
  return namespace && !words.includes("--namespace") ? [...words, "--namespace", namespace] : words;
}

export function suggestion(...words: readonly string[]): string {
  return ["slipway", ...words].map(shellQuote).join(" ");
}
