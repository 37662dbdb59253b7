// The public types of `slipway.runs`.
import type { MarketChoice } from "../api/appwrapper.js";
import type { Quote } from "../api/quote.js";

/** What a run executes, and on how many pods of which size. */
export interface RunOptions {
  /** A DNS-1035 label of at most 52 characters. */
  readonly name: string;
  /** Default: the connection's. */
  readonly namespace?: string | undefined;
  /** The container image of every pod. */
  readonly image: string;
  /** A program and its arguments, which reach it as they are. A string is a command for `sh`. */
  readonly command: readonly string[] | string;
  /** How many pods start together. Default 1. */
  readonly nodes?: number | undefined;
  /** `nvidia.com/gpu` for each pod. Default 0. */
  readonly gpus?: number | undefined;
  /** For each pod: cores, or a quantity such as `500m`. Default: it asks for 1, and may use what its node has spare. */
  readonly cpus?: number | string | undefined;
  /** For each pod: gigabytes, or a quantity such as `8Gi`. Default: it asks for 2, and may use what its node has spare. */
  readonly memory?: number | string | undefined;
  /** The instance type to buy if the pods do not fit, or `auto`. Default: it waits for the cluster's own nodes. */
  readonly machineTypes?: readonly string[] | "auto" | undefined;
  /** Whether machines are bought on demand or as spot. Default: the namespace's setting, or else `on-demand`. */
  readonly market?: MarketChoice | undefined;
  /** A local directory that is copied to each pod, where the command runs in it. Packed, it may be 1 MiB at most. */
  readonly workingDir?: string | undefined;
  /** Patterns of files to leave out of `workingDir`, besides those in `.gitignore`. */
  readonly excludes?: readonly string[] | undefined;
  /** Environment variables for the command. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** Secrets whose every key becomes a variable. */
  readonly secrets?: readonly string[] | undefined;
  /** The name of a PersistentVolumeClaim for each path at which one is mounted. */
  readonly volumes?: Readonly<Record<string, string>> | undefined;
  readonly imagePullSecrets?: readonly string[] | undefined;
  /** Run as the image's own user. Otherwise the pods meet the `restricted` Pod Security level. */
  readonly runAsRoot?: boolean | undefined;
  /** Labels for the run, by which `list` can select it. */
  readonly labels?: Readonly<Record<string, string>> | undefined;
  /** Fail it this long after it has started. Default, or 0: never. */
  readonly deadlineSeconds?: number | undefined;
  /** Called with a sentence about files that are left out of `workingDir` although no pattern names them. */
  readonly onNotice?: ((message: string) => void) | undefined;
}

/** What `runs.start` has created. */
export interface RunLaunch {
  readonly name: string;
  readonly namespace: string;
  /** The machines that it will get and their price. Undefined if it asks for none, or the cluster offers no catalog. */
  readonly quote?: Quote | undefined;
  /** The AppWrapper that holds the run's objects. */
  readonly manifest: { readonly apiVersion: string; readonly kind: string; readonly metadata: { name: string } };
}

/** The state of a run. */
export interface RunStatus {
  readonly name: string;
  readonly namespace: string;
  readonly state: "Queued" | "Starting" | "Running" | "Succeeded" | "Failed" | "Stopping";
  /** True once the state is `Succeeded` or `Failed`. */
  readonly ended: boolean;
  /** A code for the cause, such as `ImagePullBackOff`. */
  readonly reason: string;
  readonly message: string;
  /** How many pods it has. */
  readonly nodes: number;
  /** 0 if it has succeeded, or else the code of the first pod to fail. Undefined if it failed in another way. */
  readonly exitCode?: number | undefined;
  /** The rank of the first pod to fail, from 0. */
  readonly failedRank?: number | undefined;
  /** When it was queued, in ISO 8601. */
  readonly createdAt?: string | undefined;
}

export interface RunCallOptions {
  /** Default: the connection's. */
  readonly namespace?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Runs gangs of plain pods, such as those of a PyTorch training job. They need no operator but Slipway's.
 *
 * @example
 * await slipway.runs.start({ name: "train", image, command: "python train.py", workingDir: "." });
 * for await (const text of slipway.runs.logs("train", { follow: true })) process.stdout.write(text);
 */
export interface Runs {
  /**
   * Queues a run and returns at once. It fails with `ApiError` 409 if there is one of this name.
   *
   * @example
   * await slipway.runs.start({ name: "train", image, nodes: 2, gpus: 1, command: ["torchrun", "train.py"] });
   */
  start(
    run: RunOptions,
    options?: { readonly dryRun?: boolean | undefined; readonly signal?: AbortSignal | undefined },
  ): Promise<RunLaunch>;
  /** Returns the state of a run. It fails with `ApiError` 404 if there is no such run. */
  status(name: string, options?: RunCallOptions): Promise<RunStatus>;
  /** Lists the runs of a namespace. `selector` is a label selector, such as `sweep=lr`. */
  list(options?: RunCallOptions & { readonly selector?: string | undefined }): Promise<RunStatus[]>;
  /** Yields the status at each change, until the run has ended. A run that fails does not make it throw. */
  progress(name: string, options?: RunCallOptions): AsyncIterable<RunStatus>;
  /**
   * Yields the log of the pod with this `rank`, by default 0. With `follow` it waits for the pod to start, and goes on
   * until it ends.
   */
  logs(
    name: string,
    options?: RunCallOptions & { readonly rank?: number | undefined; readonly follow?: boolean | undefined },
  ): AsyncIterable<string>;
  /** Deletes the run with its pods, files and logs, and returns its machines. False if there was none. */
  stop(name: string, options?: RunCallOptions): Promise<boolean>;
}
