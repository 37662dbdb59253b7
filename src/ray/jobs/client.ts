import { openScope, pause } from "../../support/async.js";
import { formatDuration } from "../../support/duration.js";
import { InvalidInputError, TimeoutError } from "../../support/errors.js";
import { DashboardError } from "./errors.js";
import { type Call, DashboardHttp } from "./http.js";
import { retryDuringOutage } from "./outage.js";
import { type CallOptions, hasJobEnded, type Job, type JobStatus, type Jobs, type JobsAddress } from "./types.js";

interface WireJob {
  type: Job["type"];
  status: JobStatus;
  entrypoint: string;
  submission_id?: string | null;
  job_id?: string | null;
  message?: string | null;
  error_type?: string | null;
  driver_exit_code?: number | null;
  driver_node_id?: string | null;
  start_time?: number | null;
  end_time?: number | null;
  metadata?: Record<string, string> | null;
  runtime_env?: Record<string, unknown> | null;
}

const POLL_MS = 500;
/**
 * Ray monitors a job for about two seconds after its end, and nothing shows when that is over. If the record is deleted
 * meanwhile, Ray writes a new one, which says that the job has failed.
 */
const MONITORED_MS = 5000;

/**
 * A Jobs client for a dashboard whose URL you know. It needs no Kubernetes.
 *
 * @example
 * const jobs = await connectJobs({ address: "http://127.0.0.1:8265" });
 */
export async function connectJobs({ address, token, ...trust }: JobsAddress): Promise<Jobs> {
  return createJobs(await DashboardHttp.open({ ...trust, url: address, token: async () => token }));
}

/** `lifetime` stops every call that has no signal of its own. */
export function createJobs(http: DashboardHttp, lifetime?: AbortSignal): Jobs {
  const call = <T>(method: Call["method"], path: string, options?: CallOptions, body?: object): Promise<T> =>
    http.json<T>({ method, path, body, signal: options?.signal ?? lifetime });

  const jobs: Jobs = {
    url: http.url,
    rayVersion: async (options) => (await call<{ ray_version: string }>("GET", "/api/version", options)).ray_version,
    list: (options) => listJobs(http, { signal: options?.signal ?? lifetime }),
    get: async (id, options) => fromWire(await call<WireJob>("GET", jobPath(id), options)),
    stop: async (id, options) => (await call<{ stopped: boolean }>("POST", `${jobPath(id)}/stop`, options)).stopped,
    close: () => http.close(),

    async delete(id, { signal = lifetime } = {}): Promise<void> {
      const { endedAt } = await jobs.get(id, { signal });
      const left = endedAt ? Date.parse(endedAt) + MONITORED_MS - Date.now() : 0;
      // The end is by the cluster's clock, which may be ahead of ours.
      if (left > 0) await pause(Math.min(left, MONITORED_MS), signal);
      await call("DELETE", jobPath(id), { signal });
    },

    async logs(id, options): Promise<string> {
      try {
        return (await call<{ logs: string }>("GET", `${jobPath(id)}/logs`, options)).logs;
      } catch (error) {
        if (!(error instanceof DashboardError) || error.status !== 500) throw error;
        // Ray answers 500 if the log has a byte that is not UTF-8. Its state API gives the same file as bytes.
        const asBytes = async (): Promise<string> => {
          const { driver_node_id: node } = await call<WireJob>("GET", jobPath(id), options);
          const query = new URLSearchParams({ submission_id: id, node_id: node ?? "", lines: "-1" });
          return http.text({ method: "GET", path: `/api/v0/logs/file?${query}`, signal: options?.signal ?? lifetime });
        };
        return asBytes().catch(() => Promise.reject(error));
      }
    },

    async submit(job, options): Promise<string> {
      if (!job.entrypoint?.trim()) throw new InvalidInputError("entrypoint: give the command to run");
      const { uploadRuntimeEnv } = await import("./runtime-env.js");
      const body = {
        entrypoint: job.entrypoint,
        submission_id: job.submissionId,
        runtime_env: await uploadRuntimeEnv(http, job, options?.signal ?? lifetime),
        metadata: job.metadata,
        entrypoint_num_cpus: job.entrypointNumCpus,
        entrypoint_num_gpus: job.entrypointNumGpus,
        entrypoint_memory: job.entrypointMemory,
        entrypoint_resources: job.entrypointResources,
        entrypoint_label_selector: job.entrypointLabelSelector,
      };
      return (await call<{ submission_id: string }>("POST", "/api/jobs/", options, body)).submission_id;
    },

    async *tail(id, { signal = lifetime } = {}): AsyncGenerator<string> {
      const { tailLog } = await import("./tail.js");
      yield* tailLog(http, `${jobPath(id)}/logs/tail`, {
        hasEnded: async () => hasJobEnded(await jobs.get(id, { signal })),
        wholeLog: () => jobs.logs(id, { signal }),
        signal,
      });
    },

    async wait(id, { signal: parent = lifetime, timeoutMs } = {}): Promise<Job> {
      const error = (): Error => new TimeoutError(`job ${id} has not ended after ${formatDuration(timeoutMs ?? 0)}`);
      const { signal, close } = openScope(parent, timeoutMs === undefined ? undefined : { ms: timeoutMs, error });
      try {
        for (; ; await pause(POLL_MS, signal)) {
          const job = await retryDuringOutage(() => jobs.get(id, { signal }), signal);
          if (hasJobEnded(job)) return job;
        }
      } finally {
        close();
      }
    },
  };
  return jobs;
}

export async function listJobs(http: DashboardHttp, limits: Omit<Call, "method" | "path">): Promise<Job[]> {
  const jobs = await http.json<WireJob[]>({ method: "GET", path: "/api/jobs/", ...limits });
  if (!Array.isArray(jobs)) throw new DashboardError(`${http.url} did not answer with a list of jobs`, { status: 200 });
  return jobs.map(fromWire);
}

function jobPath(id: string): string {
  // A URL parser removes empty and dot segments, so such an id would call another endpoint.
  if (/^\.{0,2}$/.test(id)) throw new InvalidInputError(`${JSON.stringify(id)} is not a job id`);
  return `/api/jobs/${encodeURIComponent(id)}`;
}

function fromWire(job: WireJob): Job {
  const time = (ms: number | null | undefined): string | undefined => (ms ? new Date(ms).toISOString() : undefined);
  return {
    id: job.submission_id ?? job.job_id ?? "",
    type: job.type,
    status: job.status,
    entrypoint: job.entrypoint,
    message: job.message ?? undefined,
    errorType: job.error_type ?? undefined,
    exitCode: job.driver_exit_code ?? undefined,
    startedAt: time(job.start_time),
    endedAt: time(job.end_time),
    metadata: job.metadata ?? {},
    runtimeEnv: job.runtime_env ?? {},
  };
}
