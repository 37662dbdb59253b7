// What the ray, job, rayjob and run commands share.

import { type Command, Option } from "commander";
import type { Volume, VolumeMount } from "../api/pod.js";
import { fitName } from "../kube/names.js";
import type { RayAccessOptions, RayClusterOptions } from "../ray/client/types.js";
import type { Ray } from "../ray/client.js";
import type { JobSubmission } from "../ray/jobs/types.js";
import { shellQuote } from "../support/shell.js";
import { asCount, asList, asPairs } from "./arguments.js";
import { withCluster } from "./connection.js";
import { UsageError } from "./failure.js";
import { marketOption } from "./quote.js";
import { labelOption } from "./targets.js";
import { note, printable } from "./terminal.js";

export interface ClusterFlags
  extends Pick<
    RayClusterOptions,
    "image" | "market" | "via" | "auth" | "idleTimeout" | "runAsRoot" | "minWorkers" | "maxWorkers"
  > {
  file?: string;
  workers?: number;
  gpus?: number;
  cpus?: string;
  memory?: string;
  machineTypes?: string[];
  queue?: string;
  secret?: string[];
  volume?: string[];
  pullSecret?: string[];
  label?: Record<string, string>;
}

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function addClusterFlags(command: Command): Command {
  return command
    .option("-f, --file <file>", "cluster options as YAML or JSON, or - for standard input; flags win over it")
    .option("--workers <count>", "number of workers, in each group (default: 1)", asCount)
    .option("--min-workers <count>", "fewest workers that Ray's autoscaler keeps (default: 0)", asCount)
    .option("--max-workers <count>", "turn on Ray's autoscaler, with this many workers at most", asCount)
    .option("--gpus <count>", "NVIDIA GPUs for each worker", asCount)
    .option("--cpus <amount>", "CPUs for each worker")
    .option("--memory <amount>", "memory for each worker, such as 16 (gigabytes) or 16Gi")
    .option("--image <image>", "image that holds Ray")
    .option("--secret <name>", "Secret whose keys become environment variables; may be repeated", repeated)
    .option("--volume <claim:path>", "mount a PersistentVolumeClaim in every pod; may be repeated", repeated)
    .option("--pull-secret <name>", "Secret for the image's registry; may be repeated", repeated)
    .addOption(labelOption())
    .option("--run-as-root", "for an image that needs root or sudo")
    .option("--machine-types <types>", "machines to get: one type, the head's and the workers', or auto", asList)
    .addOption(marketOption())
    .option("--queue <name>", "Kueue LocalQueue to wait in")
    .addOption(new Option("--via <way>", "how to start it").choices(["plain", "kueue", "appwrapper"]))
    .addOption(
      new Option("--auth <kind>", "what guards the dashboard (default: token)").choices(["token", "oauth", "none"]),
    );
}

/** The file's options, with the flags laid over them. */
export async function clusterOptions(flags: ClusterFlags): Promise<Partial<RayClusterOptions>> {
  const { overlay, readOptions } = await import("../ray/client/options.js");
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
    market: flags.market,
    secrets: flags.secret,
    imagePullSecrets: flags.pullSecret,
    labels: flags.label,
    runAsRoot: flags.runAsRoot,
    minWorkers: flags.minWorkers,
    maxWorkers: flags.maxWorkers,
    enableAutoscaling: (flags.minWorkers ?? flags.maxWorkers) === undefined ? undefined : true,
    ...(flags.volume && volumesOf(flags.volume)),
  };
  const filed = file === undefined ? {} : await optionsInFile(file);
  return overlay(filed, readOptions({ ...sizes, ...named }, "flags"));
}

/** An empty file is what a failed generator leaves. Taken as options, it would reset a cluster to the defaults. */
async function optionsInFile(file: string): Promise<Partial<RayClusterOptions>> {
  const { readOptions } = await import("../ray/client/options.js");
  const { readDocument } = await import("../support/documents.js");
  const { inputName } = await import("../support/files.js");
  const document = await readDocument(file);
  if (document === undefined) throw new UsageError(`${inputName(file)} is empty`);
  return readOptions(document, inputName(file));
}

export function claimOf(word: string): { claimName: string; mountPath: string } {
  const [, claimName, mountPath] = /^([^:]+):(\/.*)$/.exec(word) ?? [];
  if (claimName && mountPath) return { claimName, mountPath };
  throw new UsageError(`--volume: give a claim and a path, such as results:/results, not "${word}"`);
}

/** The volumes and mounts for each `CLAIM:PATH`. */
function volumesOf(words: readonly string[]): { volumes: Volume[]; volumeMounts: VolumeMount[] } {
  const mounts = words
    .map(claimOf)
    .map((mount) => ({ ...mount, name: fitName(`claim-${mount.claimName.replaceAll(".", "-")}`) }));
  const volumes = new Map(mounts.map(({ name, claimName }) => [name, { name, persistentVolumeClaim: { claimName } }]));
  return { volumes: [...volumes.values()], volumeMounts: mounts.map(({ name, mountPath }) => ({ name, mountPath })) };
}

export function addAccessFlags(command: Command): Command {
  return command
    .option("--port-forward", "reach the dashboard through the API server, even if it is exposed")
    .option("--ca-file <file>", "CA bundle for the dashboard's certificate")
    .option("--insecure-skip-tls-verify", "accept any certificate from the dashboard, or plain HTTP");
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
  const onNotice = (message: string): void => note(printable(message));
  return { entrypoint, workingDir, excludes, pip: pip ?? requirements, env, runtimeEnv, onNotice };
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

export function withRay<T>(command: Command, work: (ray: Ray) => Promise<T>): Promise<T> {
  return withCluster(command, async (client) => {
    const [{ createRay }, { machinesClient }] = await Promise.all([
      import("../ray/client.js"),
      import("../capacity/client.js"),
    ]);
    return work(createRay(client, machinesClient(client).quote));
  });
}
