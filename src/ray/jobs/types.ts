/** Ray's own status of a job. `SUCCEEDED`, `FAILED` and `STOPPED` are final. */
export type JobStatus = "PENDING" | "RUNNING" | "SUCCEEDED" | "FAILED" | "STOPPED";

export interface CallOptions {
  /** Cancels the call when it aborts. */
  readonly signal?: AbortSignal | undefined;
}

/** A job to submit through Ray's Jobs API: its command, its files and its environment. */
export interface JobSubmission {
  /** A shell command, run on the head. */
  readonly entrypoint: string;
  /** The id that the job gets. Default: Ray makes one up. */
  readonly submissionId?: string | undefined;
  /** A local directory or zip file, which is uploaded, or a remote URI. */
  readonly workingDir?: string | undefined;
  /** Patterns, as in `.gitignore`, to leave out of the upload. */
  readonly excludes?: readonly string[] | undefined;
  /** Requirements, or the path of a requirements file. */
  readonly pip?: string | readonly string[] | undefined;
  /** Environment variables for the job. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** A runtime environment under Ray's own field names. `workingDir`, `excludes`, `pip` and `env` are laid over it. */
  readonly runtimeEnv?: Readonly<Record<string, unknown>> | undefined;
  /** Called with a sentence about files that are left out of the upload although no pattern names them. */
  readonly onNotice?: ((message: string) => void) | undefined;
  /** Any keys and values, which Ray stores with the job. */
  readonly metadata?: Readonly<Record<string, string>> | undefined;
  /** CPUs to reserve for the entrypoint itself, apart from its tasks and actors. */
  readonly entrypointNumCpus?: number | undefined;
  /** GPUs to reserve for the entrypoint itself. */
  readonly entrypointNumGpus?: number | undefined;
  /** Memory to reserve for the entrypoint itself, in bytes. */
  readonly entrypointMemory?: number | undefined;
  /** Ray's custom resources to reserve for the entrypoint itself. */
  readonly entrypointResources?: Readonly<Record<string, number>> | undefined;
  /** Labels that the Ray node which runs the entrypoint must have. */
  readonly entrypointLabelSelector?: Readonly<Record<string, string>> | undefined;
}

/** A job as Ray's Jobs API reports it. */
export interface Job {
  /** The submission's id, or a driver's job id. */
  readonly id: string;
  /** A `DRIVER` is a program or Ray client that connected by itself. It cannot be stopped, and has no log here. */
  readonly type: "SUBMISSION" | "DRIVER";
  readonly status: JobStatus;
  readonly entrypoint: string;
  readonly message?: string | undefined;
  /** Ray's code for the kind of failure, if it has failed. */
  readonly errorType?: string | undefined;
  /** The exit code of the entrypoint, once it has ended. */
  readonly exitCode?: number | undefined;
  /** When it started, in ISO 8601. */
  readonly startedAt?: string | undefined;
  /** When it ended, in ISO 8601. */
  readonly endedAt?: string | undefined;
  readonly metadata: Readonly<Record<string, string>>;
  readonly runtimeEnv: Readonly<Record<string, unknown>>;
}

/**
 * A client for the Jobs API of one Ray cluster. Get one from `ray.jobs` or `connectJobs`.
 *
 * @example
 * const id = await jobs.submit({ entrypoint: "python train.py", workingDir: "." });
 * for await (const text of jobs.tail(id)) process.stdout.write(text);
 * const { status } = await jobs.wait(id);
 */
export interface Jobs {
  /** The URL of the dashboard that it talks to. */
  readonly url: string;
  /** Returns the version of Ray that the cluster runs. */
  rayVersion(options?: CallOptions): Promise<string>;
  /** Uploads the job's local files, submits it and returns its id. */
  submit(job: JobSubmission, options?: CallOptions): Promise<string>;
  /** Lists every job that the cluster knows, including those that have ended. */
  list(options?: CallOptions): Promise<Job[]>;
  /** Returns one job. It fails with `DashboardError` 404 if there is no such job. */
  get(id: string, options?: CallOptions): Promise<Job>;
  /** Returns the job's log so far. */
  logs(id: string, options?: CallOptions): Promise<string>;
  /** Yields the log from its start until the job ends. After a dropped connection it goes on, with no gap or repeat. */
  tail(id: string, options?: CallOptions): AsyncIterable<string>;
  /**
   * Waits until the job has ended, and returns it, also if it has failed. It throws `TimeoutError` after `timeoutMs`,
   * which has no default.
   */
  wait(id: string, options?: CallOptions & { readonly timeoutMs?: number | undefined }): Promise<Job>;
  /** Asks the job to stop. False if it had ended already. */
  stop(id: string, options?: CallOptions): Promise<boolean>;
  /** Deletes Ray's record of a job that has ended. It waits until 5 s after the end, or Ray would bring the job back. */
  delete(id: string, options?: CallOptions): Promise<void>;
  /** Closes the connections and any port-forward. Idle ones never keep a process alive. */
  close(): void;
}

export interface DashboardTrust {
  /** Path of a CA bundle for the dashboard's certificate. Default: `$CF_SDK_CA_CERT_PATH`, else Node's own list. */
  readonly caFile?: string | undefined;
  /** Accepts any certificate from the dashboard. Default: false. */
  readonly insecureSkipTlsVerify?: boolean | undefined;
}

export interface JobsAddress extends DashboardTrust {
  /** The dashboard's URL. */
  readonly address: string;
  /** The dashboard's token, if it asks for one. */
  readonly token?: string | undefined;
}

export function hasJobEnded({ status }: Pick<Job, "status">): boolean {
  return status === "SUCCEEDED" || status === "FAILED" || status === "STOPPED";
}
