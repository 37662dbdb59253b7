import { hasStarted, JOB_LABEL, jobLog } from "../../api/job-log.js";
import { QUEUE_NAME_LABEL } from "../../api/kueue.js";
import type { Pod } from "../../api/pod.js";
import { troubleOf } from "../../api/pod-trouble.js";
import { type RayJob, RayJobs as RayJobKind } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { ApiError } from "../../kube/errors.js";
import { keyOf } from "../../kube/objects.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import type { CallOptions, JobStatus } from "../jobs/types.js";
import { type Pausable, pauseOf, setPaused } from "../pause.js";
import { wrappedObjects } from "../wrapped.js";
import { admissionVerdict } from "./admission.js";
import { commandFor } from "./errors.js";
import { follow, type Observed, observe, type Ref, rayJobSources, selectedKeys, wrapperOf } from "./observe.js";
import { takeDown } from "./teardown.js";
import type { RayCallOptions, RayJobOptions, RayJobStatus, RayLaunch } from "./types.js";

/**
 * Submits and follows KubeRay's RayJobs. The cluster runs them by itself, so no client has to stay connected.
 *
 * @example
 * await slipway.ray.rayJobs.submit({ name: "train", entrypoint: "python train.py", workingDir: ".", cluster: {} });
 * for await (const { state } of slipway.ray.rayJobs.progress("train")) console.log(state);
 */
export interface RayJobs {
  /** Creates a RayJob and returns at once. With `dryRun` the API server checks it, but stores nothing. */
  submit(job: RayJobOptions, options?: CallOptions & { readonly dryRun?: boolean | undefined }): Promise<RayLaunch>;
  /** Returns the state of a job. It fails with `ApiError` 404 if there is no such job. */
  status(name: string, options?: RayCallOptions): Promise<RayJobStatus>;
  /**
   * Lists the jobs of a namespace, including those that are queued. `selector` is a label selector, such as `sweep=lr`.
   */
  list(options?: RayCallOptions & { readonly selector?: string | undefined }): Promise<RayJobStatus[]>;
  /**
   * Yields the job's log, also after its cluster has gone. With `follow` it waits for the job to start, and goes on
   * until it ends.
   */
  logs(name: string, options?: RayCallOptions & { readonly follow?: boolean | undefined }): AsyncIterable<string>;
  /** Yields the status at each change, until the job has ended. A job that fails does not make it throw. */
  progress(name: string, options?: RayCallOptions): AsyncIterable<RayJobStatus>;
  /** Suspends a job that has a cluster of its own, which takes that cluster down and returns its machines. */
  stop(name: string, options?: RayCallOptions): Promise<void>;
  /** Runs a stopped job again from its start. */
  resubmit(name: string, options?: RayCallOptions): Promise<void>;
  /** Deletes the job with its files, its wrapper and any cluster of its own. False if there was none. */
  delete(name: string, options?: RayCallOptions): Promise<boolean>;
}

const ENDINGS = ["Complete", "Failed", "ValidationFailed"];

/** Pure. Undefined if there is no such job. */
export function describeRayJob(observed: Observed, ref: Ref): RayJobStatus | undefined {
  const live = observed.rayJobs?.find(
    ({ metadata }) => metadata.name === ref.name && metadata.namespace === ref.namespace,
  );
  const wrapper = wrapperOf(observed.wrappers, RayJobKind, ref, live);
  const holder = wrapper ?? live;
  if (!holder) return undefined;
  const { jobDeploymentStatus = "", jobStatus, jobId, rayClusterName, message, reason } = live?.status ?? {};
  const isSettled = ENDINGS.includes(jobDeploymentStatus) || isStopped(live);
  const held = isSettled ? undefined : admissionVerdict(live, wrapper, observed.workloads);
  // KubeRay says Running as soon as it has asked for the submitter's pod.
  const stuck =
    jobDeploymentStatus === "Running" && !jobStatus
      ? submitterPods(observed, ref).map(troubleOf).find(Boolean)
      : undefined;
  const own = (!stuck && jobDeploymentStatus) || "Initializing";
  const state = held?.reason === "Resetting" ? held.reason : (held?.state.replace("Queueing", "Queued") ?? own);
  return {
    ...ref,
    state,
    ended: ENDINGS.includes(state),
    jobStatus: (jobStatus || undefined) as JobStatus | undefined,
    message: held?.message ?? stuck?.message ?? message ?? reason ?? "",
    clusterName: rayClusterName,
    jobId,
    createdAt: holder.metadata.creationTimestamp,
  };
}

/** Kueue suspends a job that merely waits, so under Kueue only our own annotation shows that it was stopped. */
function isStopped(job: RayJob | undefined): boolean {
  const pausable = job && pausableJob(job);
  return pausable?.byKueue ? pauseOf(pausable) !== undefined : job?.spec.suspend === true;
}

function pausableJob(object: RayJob): Pausable {
  return { kind: RayJobKind, object, byKueue: object.metadata.labels?.[QUEUE_NAME_LABEL] !== undefined };
}

/** Newest first. */
function submitterPods({ pods = [] }: Observed, { name, namespace }: Ref): Pod[] {
  return pods
    .filter(({ metadata }) => metadata.namespace === namespace && metadata.labels?.[JOB_LABEL] === name)
    .sort((a, b) => (b.metadata.creationTimestamp ?? "").localeCompare(a.metadata.creationTimestamp ?? ""));
}

export function createRayJobs(connection: KubeClient): RayJobs {
  const scoped = (name: string, options?: RayCallOptions): [KubeClient, Ref] => [
    connection.with({ signal: options?.signal }),
    { name, namespace: options?.namespace ?? connection.namespace },
  ];
  return {
    async submit(job, options): Promise<RayLaunch> {
      const { launchRayJob } = await import("./ray-job-launch.js");
      return launchRayJob(connection.with({ signal: options?.signal }), job, options?.dryRun);
    },
    status: (name, options) => readStatus(...scoped(name, options)),
    async list(options): Promise<RayJobStatus[]> {
      const [client, { namespace }] = scoped("", options);
      const labelSelector = options?.selector;
      const [observed, selected] = await Promise.all([
        observe(client, rayJobSources({ namespace })),
        labelSelector ? selectedKeys(client, RayJobKind, { namespace, labelSelector }) : undefined,
      ]);
      const waiting = observed.wrappers?.flatMap((wrapper) => wrappedObjects(wrapper, RayJobKind)) ?? [];
      const names = new Set([...(observed.rayJobs ?? []), ...waiting].map(({ metadata }) => metadata.name));
      return [...names]
        .filter((name) => selected?.has(keyOf({ name, namespace })) ?? true)
        .sort()
        .flatMap((name) => describeRayJob(observed, { name, namespace }) ?? []);
    },
    // KubeRay's submitter prints the job's log as its own.
    async *logs(name, options): AsyncGenerator<string> {
      const [client, ref] = scoped(name, options);
      for await (const observed of options?.follow ? follow(client, rayJobSources(ref)) : []) {
        const status = describeRayJob(observed, ref) ?? (await readStatus(client, ref));
        if (status.ended || submitterPods(observed, ref).some(hasStarted)) break;
      }
      const { state, message, ended } = await readStatus(client, ref);
      if (yield* jobLog(client, ref, { follow: options?.follow })) return;
      throw new SlipwayError(
        `RayJob "${name}" has no log${ended ? "" : " yet"}: it is ${state}${message && `: ${message}`}`,
        {
          hint: ended ? undefined : `Wait for it with: ${commandFor("rayjob logs --follow", ref)}`,
        },
      );
    },
    async *progress(name, options): AsyncGenerator<RayJobStatus> {
      const [client, ref] = scoped(name, options);
      let last: RayJobStatus | undefined;
      for await (const observed of follow(client, rayJobSources(ref))) {
        const seen = describeRayJob(observed, ref);
        // The wrapper's watch may report the end before the job's does, so an end is confirmed by a fresh read.
        const status = seen && !seen.ended ? seen : await readStatus(client, ref);
        if (status.state !== last?.state || status.message !== last.message) yield status;
        if (status.ended) return;
        last = status;
      }
    },
    stop: (name, options) => setSuspended(...scoped(name, options), true),
    resubmit: (name, options) => setSuspended(...scoped(name, options), false),
    delete(name, options): Promise<boolean> {
      const [client, ref] = scoped(name, options);
      return takeDown(client, RayJobKind, ref);
    },
  };
}

async function readStatus(client: KubeClient, ref: Ref): Promise<RayJobStatus> {
  const status = describeRayJob(await observe(client, rayJobSources(ref)), ref);
  if (status) return status;
  throw new ApiError(404, "NotFound", `there is no RayJob "${ref.name}" in namespace ${ref.namespace}`);
}

async function setSuspended(client: KubeClient, ref: Ref, suspend: boolean): Promise<void> {
  const { state, ended, jobId, clusterName } = await readStatus(client, ref);
  const job = await client.find(RayJobKind, ref);
  const refuse = (why: string, hint: string): never => {
    throw new InvalidInputError(`RayJob "${ref.name}" ${why}`, { hint });
  };
  const deleteIt = `Delete it and submit it again: ${commandFor("rayjob delete", ref)}`;
  if (ended) refuse(`has ended (${state})`, deleteIt);
  if (job?.spec.clusterSelector) {
    const stopIt = `Stop it with: slipway job stop ${jobId} --cluster ${clusterName} -n ${ref.namespace}`;
    refuse("runs on a shared cluster, and cannot be suspended", jobId && clusterName ? stopIt : deleteIt);
  }
  if (job) return setPaused(client, pausableJob(job), suspend ? "Requested" : undefined);
  // A job that is still inside its wrapper cannot be suspended: the wrapper would start it when its turn came.
  if (suspend)
    refuse("has not started, so it cannot be stopped", `To withdraw it: ${commandFor("rayjob delete", ref)}`);
}
