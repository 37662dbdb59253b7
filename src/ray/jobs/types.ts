export type JobStatus = "PENDING" | "RUNNING" | "SUCCEEDED" | "FAILED" | "STOPPED";

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
}

export interface JobSubmission {
  /** A shell command, run on the head. */
  readonly entrypoint: string;
  /** Default: Ray makes one up. */
  readonly submissionId?: string | undefined;
  /** A local directory or zip file, which is uploaded, or a remote URI. */
  readonly workingDir?: string | undefined;
  /** Patterns, as in `.gitignore`, to leave out of the upload. */
  readonly excludes?: readonly string[] | undefined;
  /** Requirements, or the path of a requirements file. */
  readonly pip?: string | readonly string[] | undefined;
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** A runtime environment under Ray's own field names. The four options above are laid over it. */
  readonly runtimeEnv?: Readonly<Record<string, unknown>> | undefined;
  /** Told, in a sentence, of files that are left out although no pattern names them. */
  readonly onNotice?: ((message: string) => void) | undefined;
  readonly metadata?: Readonly<Record<string, string>> | undefined;
  /** What to reserve for the entrypoint itself, apart from its tasks and actors. */
  readonly entrypointNumCpus?: number | undefined;
  readonly entrypointNumGpus?: number | undefined;
  /** Bytes. */
  readonly entrypointMemory?: number | undefined;
  readonly entrypointResources?: Readonly<Record<string, number>> | undefined;
  readonly entrypointLabelSelector?: Readonly<Record<string, string>> | undefined;
}

export interface Job {
  /** The submission's id, or a driver's job id. */
  readonly id: string;
  /** A `DRIVER` is a program or Ray client that connected by itself. It cannot be stopped, and has no log here. */
  readonly type: "SUBMISSION" | "DRIVER";
  readonly status: JobStatus;
  readonly entrypoint: string;
  readonly message?: string | undefined;
  readonly errorType?: string | undefined;
  readonly exitCode?: number | undefined;
  /** ISO 8601. */
  readonly startedAt?: string | undefined;
  readonly endedAt?: string | undefined;
  readonly metadata: Readonly<Record<string, string>>;
  readonly runtimeEnv: Readonly<Record<string, unknown>>;
}

/** Ray's Jobs API. */
export interface Jobs {
  /** The dashboard that it talks to. */
  readonly url: string;
  /** The version of Ray that the cluster runs. */
  rayVersion(options?: CallOptions): Promise<string>;
  /** Uploads what is local, submits the job and returns its id. */
  submit(job: JobSubmission, options?: CallOptions): Promise<string>;
  list(options?: CallOptions): Promise<Job[]>;
  get(id: string, options?: CallOptions): Promise<Job>;
  /** The log so far. */
  logs(id: string, options?: CallOptions): Promise<string>;
  /** The log from its start until the job ends. After a dropped connection it goes on, with no gap or repeat. */
  tail(id: string, options?: CallOptions): AsyncIterable<string>;
  /** Resolves with the job once it has ended, however it ended. */
  wait(id: string, options?: CallOptions & { readonly timeoutMs?: number | undefined }): Promise<Job>;
  /** Asks the job to stop. False if it had ended already. */
  stop(id: string, options?: CallOptions): Promise<boolean>;
  /** Forgets a job that has ended. */
  delete(id: string, options?: CallOptions): Promise<void>;
  /** Closes the connections and any port-forward. Idle ones never keep a process alive. */
  close(): void;
}

export interface DashboardTrust {
  /** Path of a CA bundle for the dashboard's certificate. Default: `$CF_SDK_CA_CERT_PATH`, else Node's own list. */
  readonly caFile?: string | undefined;
  readonly insecureSkipTlsVerify?: boolean | undefined;
}

export interface JobsAddress extends DashboardTrust {
  /** The dashboard's URL. */
  readonly address: string;
  readonly token?: string | undefined;
}

export function hasJobEnded({ status }: Pick<Job, "status">): boolean {
  return status === "SUCCEEDED" || status === "FAILED" || status === "STOPPED";
}
