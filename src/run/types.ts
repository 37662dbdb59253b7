// The public types of `slipway.runs`.
import type { MarketChoice } from "../api/appwrapper.js";
import type { Quote } from "../api/quote.js";

export interface RunOptions {
  /** A DNS-1035 label of at most 52 characters. */
  readonly name: string;
  /** Default: the connection's. */
  readonly namespace?: string | undefined;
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
  readonly market?: MarketChoice | undefined;
  /** A local directory to run in. It may pack to 1 MiB at most. */
  readonly workingDir?: string | undefined;
  /** Patterns of files to leave out of it, beside those in `.gitignore`. */
  readonly excludes?: readonly string[] | undefined;
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** Secrets whose every key becomes a variable. */
  readonly secrets?: readonly string[] | undefined;
  /** The name of a PersistentVolumeClaim for each path at which one is mounted. */
  readonly volumes?: Readonly<Record<string, string>> | undefined;
  readonly imagePullSecrets?: readonly string[] | undefined;
  /** Run as the image's own user. Otherwise the pods meet the `restricted` Pod Security level. */
  readonly runAsRoot?: boolean | undefined;
  readonly labels?: Readonly<Record<string, string>> | undefined;
  /** Fail it this long after it has started. Default, or 0: never. */
  readonly deadlineSeconds?: number | undefined;
  /** Told of files that are left out although no pattern names them. */
  readonly onNotice?: ((message: string) => void) | undefined;
}

/** What was written. */
export interface RunLaunch {
  readonly name: string;
  readonly namespace: string;
  /** The machines that it will get and their price. Undefined if it asks for none, or the cluster offers no catalog. */
  readonly quote?: Quote | undefined;
  /** The AppWrapper. */
  readonly manifest: { readonly apiVersion: string; readonly kind: string; readonly metadata: { name: string } };
}

export interface RunStatus {
  readonly name: string;
  readonly namespace: string;
  readonly state: "Queued" | "Starting" | "Running" | "Succeeded" | "Failed" | "Stopping";
  readonly ended: boolean;
  /** A code for the cause, such as `ImagePullBackOff`. */
  readonly reason: string;
  readonly message: string;
  readonly nodes: number;
  /** 0 if it has succeeded, or else the code of the first pod to fail. Undefined if it failed in another way. */
  readonly exitCode?: number | undefined;
  /** The rank of that pod. */
  readonly failedRank?: number | undefined;
  readonly createdAt?: string | undefined;
}

export interface RunCallOptions {
  /** Default: the connection's. */
  readonly namespace?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Gangs of plain pods, such as those of a PyTorch training job. They need no operator but Slipway's. */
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
  /** It fails with `ApiError` 404 if there is no such run. */
  status(name: string, options?: RunCallOptions): Promise<RunStatus>;
  /** `selector` is a label selector, such as `sweep=lr`. */
  list(options?: RunCallOptions & { readonly selector?: string | undefined }): Promise<RunStatus[]>;
  /** Yields the status at each change, and ends after the run has, however it ended. */
  progress(name: string, options?: RunCallOptions): AsyncIterable<RunStatus>;
  /** The log of the pod with this `rank`, by default 0. With `follow` it waits for the pod to start, and then to end. */
  logs(
    name: string,
    options?: RunCallOptions & { readonly rank?: number | undefined; readonly follow?: boolean | undefined },
  ): AsyncIterable<string>;
  /** Deletes the run with its pods, files and logs, and returns its machines. False if there was none. */
  stop(name: string, options?: RunCallOptions): Promise<boolean>;
}
