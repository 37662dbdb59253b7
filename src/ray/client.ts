// The SDK's client for Ray. Work that needs a heavy library is loaded when it is first used.
import type { Quote } from "../api/quote.js";
import { RayClusters } from "../api/ray.js";
import type { KubeClient } from "../kube/client.js";
import { keyOf } from "../kube/objects.js";
import {
  type Access,
  ingressOf,
  openDashboard,
  readRayToken,
  requireHead,
  withPlatformRoutes,
} from "./client/access.js";
import type { RayExecOptions, RayPodOptions, RayScope, RayScopeOptions } from "./client/call-types.js";
import type { CertificateOptions } from "./client/certificates.js";
import type { Exec } from "./client/copy.js";
import { clusterSources, follow, observe, type Ref, selectedKeys } from "./client/observe.js";
import { pauseOrResume } from "./client/pausing.js";
import { clusterProgress } from "./client/progress.js";
import { createRayJobs, type RayJobs } from "./client/ray-jobs.js";
import { clusterRefs, describeCluster, findCluster } from "./client/status.js";
import { takeDown } from "./client/teardown.js";
import type {
  RayAccessOptions,
  RayCallOptions,
  RayClusterOptions,
  RayClusterStatus,
  RayDashboard,
  RayLaunch,
  RayLocalQueue,
  RaySize,
  RayWaitOptions,
} from "./client/types.js";
import { dashboardAuthOf, usesTls } from "./conventions.js";
import { createJobs } from "./jobs/client.js";
import type { CallOptions, Jobs } from "./jobs/types.js";

export { ingressOf } from "./client/access.js";
export { admissionVerdict, kueueVerdict, type Verdict } from "./client/admission.js";
// These are for `explain` and the console, which read the objects themselves.
export { clusterSources, type Observed, rayJobSources } from "./client/observe.js";
export { describeRayJob } from "./client/ray-jobs.js";
export { clusterRefs, describeCluster } from "./client/status.js";
export { isV1beta2, type Wrapper, wrappedObjects } from "./wrapped.js";

export interface RayWriteOptions extends CallOptions {
  /** Let the API server check it, but store nothing. */
  readonly dryRun?: boolean | undefined;
}

/**
 * Starts, uses and takes down Ray clusters. It needs rights in one namespace only.
 *
 * @example
 * await slipway.ray.up({ name: "demo", numWorkers: 2, workerGpus: 1, machineTypes: "auto" });
 * await slipway.ray.waitReady("demo");
 * const jobs = await slipway.ray.jobs("demo");
 * await jobs.wait(await jobs.submit({ entrypoint: "python train.py", workingDir: "." }));
 * jobs.close();
 * await slipway.ray.down("demo");
 */
export interface Ray {
  /** Asks for a cluster and returns at once. It fails with `ApiError` 409 if there is one of this name. */
  up(cluster: RayClusterOptions, options?: RayWriteOptions): Promise<RayLaunch>;
  /**
   * Like `up`, but changes the cluster if it exists, and returns the `changes`. An option that is not given goes back
   * to its default, unless `keep` is set. `force` takes over fields that someone else has set.
   */
  apply(
    cluster: RayClusterOptions,
    options?: RayWriteOptions & { readonly force?: boolean; readonly keep?: boolean },
  ): Promise<RayLaunch>;
  /**
   * Asks for a cluster, runs `work`, and takes the cluster down: also if `work` throws, on Ctrl-C or SIGTERM, and, through
   * the operator, if this process dies. Like `up`, it fails if there is a cluster of this name.
   *
   * @example
   * await slipway.ray.withCluster({ name: "trial-1" }, async ({ name, signal }) => {
   *   await slipway.ray.waitReady(name, { signal });
   * });
   */
  withCluster<T>(
    cluster: RayClusterOptions,
    work: (scope: RayScope) => Promise<T>,
    options?: RayScopeOptions,
  ): Promise<T>;
  /**
   * Changes the number of workers, and leaves the other pods running.
   *
   * @example
   * await slipway.ray.scale("demo", { workers: 4 });
   */
  scale(name: string, size: RaySize, options?: RayCallOptions): Promise<void>;
  /** Returns the state of a cluster, and what it waits for. The state is `Unknown` if there is no such cluster. */
  status(name: string, options?: RayCallOptions): Promise<RayClusterStatus>;
  /**
   * Lists the clusters of a namespace, or of all. `queued` keeps only those that wait in a queue. `selector` is a label
   * selector, such as `sweep=lr`.
   */
  list(
    options?: RayCallOptions & {
      readonly queued?: boolean;
      readonly allNamespaces?: boolean;
      readonly selector?: string | undefined;
    },
  ): Promise<RayClusterStatus[]>;
  /**
   * Yields the status at each new stage or reason, and ends after the stage `ready`.
   * It throws `RayClusterError` if the cluster fails or goes, and `TimeoutError` after `timeoutMs`.
   *
   * @example
   * for await (const { stage, message } of slipway.ray.progress("demo")) console.log(stage, message);
   */
  progress(name: string, options?: RayWaitOptions): AsyncIterable<RayClusterStatus>;
  /**
   * Waits until the cluster is ready, and returns its status. It throws `RayClusterError` if the cluster fails or is
   * deleted, and `TimeoutError` after `timeoutMs`.
   */
  waitReady(name: string, options?: RayWaitOptions): Promise<RayClusterStatus>;
  /**
   * Ends the cluster's pods, so that its machines go back. Its URL and token stay. With `wait` it returns once the pods
   * are gone. Returns false if it was paused already.
   */
  pause(name: string, options?: RayCallOptions & { readonly wait?: boolean }): Promise<boolean>;
  /** Starts a paused cluster's pods again. False if it was not paused. */
  resume(name: string, options?: RayCallOptions): Promise<boolean>;
  /**
   * Deletes the cluster, its AppWrapper and its local certificates. With `wait` it returns once the objects are gone.
   * Returns false if there was no such cluster. It fails, and deletes nothing, if the AppWrapper holds other work too.
   */
  down(name: string, options?: RayCallOptions & { readonly wait?: boolean }): Promise<boolean>;
  /** Returns the dashboard's URL and token. It opens a port-forward if the dashboard is not exposed. */
  dashboard(name: string, options?: RayAccessOptions): Promise<RayDashboard>;
  /** Returns a client for the cluster's Jobs API, through its Route or Ingress, or else through a port-forward. */
  jobs(name: string, options?: RayAccessOptions): Promise<Jobs>;
  /** Writes a client certificate if one is needed, and returns the variables for Python's `ray.init()`. */
  env(name: string, options?: RayCallOptions & CertificateOptions): Promise<Record<string, string>>;
  /**
   * Runs a program in the cluster's head, and returns its exit code.
   *
   * @example
   * await slipway.ray.exec("demo", ["ray", "status"], { onOutput: (bytes) => process.stdout.write(bytes) });
   */
  exec(name: string, command: readonly string[], options?: RayExecOptions): Promise<number>;
  /** Copies a file or directory to the cluster's head, as `cp -r` would. The image needs `tar`. */
  upload(name: string, localPath: string, podPath: string, options?: RayPodOptions): Promise<void>;
  /** Copies a file or directory from the cluster's head. Links arrive as the files that they lead to. */
  download(name: string, podPath: string, localPath: string, options?: RayPodOptions): Promise<void>;
  /** Lists the namespace's Kueue queues. The list is empty if there is no Kueue or the caller may not read them. */
  localQueues(options?: RayCallOptions): Promise<RayLocalQueue[]>;
  /** Submits and follows RayJobs, which run without a client that stays connected. */
  readonly rayJobs: RayJobs;
}

/** Prices a manifest. It is passed in, because the Ray part may not import the capacity part. */
export type Quoter = (manifest: RayLaunch["manifest"], options: RayCallOptions) => Promise<Quote | undefined>;

export function createRay(connection: KubeClient, quoter?: Quoter): Ray {
  const quoted = async (
    launch: RayLaunch,
    cluster?: Partial<RayClusterOptions>,
    options?: CallOptions,
  ): Promise<RayLaunch> => {
    if (!quoter || !cluster?.machineTypes || launch.via === "plain") return launch;
    // The workload exists by now, so a price that cannot be had must not look like a failure to start it.
    const quote = await quoter(launch.manifest, { ...options, namespace: launch.namespace }).catch(() => undefined);
    return { ...launch, quote };
  };
  const rayJobs = createRayJobs(connection);
  const clientFor = (options?: CallOptions): KubeClient => connection.with({ signal: options?.signal });
  const refOf = (name: string, options?: RayCallOptions): Ref => {
    return { name, namespace: options?.namespace ?? connection.namespace };
  };
  const access = async (name: string, options: RayAccessOptions = {}): Promise<Access> => {
    const { cluster, observed } = await requireHead(clientFor(options), refOf(name, options));
    return openDashboard(clientFor(options), cluster, observed, options);
  };
  const execFor = async (name: string, options?: RayPodOptions): Promise<Exec> =>
    (await import("./client/pods.js")).execIn(clientFor(options), refOf(name, options), options?.pod);

  const ray: Ray = {
    rayJobs: {
      ...rayJobs,
      submit: async (job, options) => quoted(await rayJobs.submit(job, options), job.cluster, options),
    },
    async up(cluster, options): Promise<RayLaunch> {
      const { launchCluster } = await import("./client/launch.js");
      return quoted(await launchCluster(clientFor(options), cluster, { dryRun: options?.dryRun }), cluster, options);
    },
    async apply(cluster, options): Promise<RayLaunch> {
      const { launchCluster } = await import("./client/launch.js");
      return quoted(await launchCluster(clientFor(options), cluster, { ...options, update: true }), cluster, options);
    },
    async withCluster<T>(
      cluster: RayClusterOptions,
      work: (scope: RayScope) => Promise<T>,
      options: RayScopeOptions = {},
    ): Promise<T> {
      const [{ launchCluster }, { runInScope }] = await Promise.all([
        import("./client/launch.js"),
        import("./client/scope.js"),
      ]);
      const up = async (leaseMs: number): Promise<RayLaunch> =>
        quoted(await launchCluster(connection, cluster, { leaseMs }), cluster);
      return runInScope(
        connection,
        { up, down: ({ name, namespace }) => ray.down(name, { namespace }) },
        work,
        options,
      );
    },
    exec: async (name, command, options = {}) => (await execFor(name, options))(command, options),
    upload: async (name, localPath, podPath, options) =>
      (await import("./client/copy.js")).copyToPod(await execFor(name, options), localPath, podPath),
    download: async (name, podPath, localPath, options) =>
      (await import("./client/copy.js")).copyFromPod(await execFor(name, options), podPath, localPath),
    async scale(name, size, options): Promise<void> {
      const { scaleCluster } = await import("./client/launch.js");
      return scaleCluster(clientFor(options), refOf(name, options), size);
    },
    async status(name, options): Promise<RayClusterStatus> {
      const [client, ref] = [clientFor(options), refOf(name, options)];
      const observed = await observe(client, clusterSources(ref));
      const cluster = findCluster(observed, ref);
      const whole = cluster ? await withPlatformRoutes(client, cluster, observed) : observed;
      return describeCluster(whole, ref, ingressOf(client));
    },
    async list(options = {}): Promise<RayClusterStatus[]> {
      const namespace = options.allNamespaces ? undefined : (options.namespace ?? connection.namespace);
      const { selector: labelSelector } = options;
      const [observed, selected] = await Promise.all([
        observe(clientFor(options), clusterSources({ namespace })),
        labelSelector ? selectedKeys(clientFor(options), RayClusters, { namespace, labelSelector }) : undefined,
      ]);
      const all = clusterRefs(observed)
        .filter((ref) => selected?.has(keyOf(ref)) ?? true)
        .map((ref) => describeCluster(observed, ref, ingressOf(connection)));
      return options.queued ? all.filter(({ state }) => state === "Queued" || state === "Queueing") : all;
    },
    progress: (name, options = {}) => clusterProgress(clientFor(options), refOf(name, options), options),
    async waitReady(name, options): Promise<RayClusterStatus> {
      let last: RayClusterStatus | undefined;
      for await (const status of ray.progress(name, options)) last = status;
      return last as RayClusterStatus;
    },
    async pause(name, options): Promise<boolean> {
      const [client, ref] = [clientFor(options), refOf(name, options)];
      const changed = await pauseOrResume(client, ref, "pause");
      if (!options?.wait) return changed;
      for await (const { pods = [] } of follow(client, { pods: clusterSources(ref).pods }))
        if (pods.length === 0) break;
      return changed;
    },
    resume: (name, options) => pauseOrResume(clientFor(options), refOf(name, options), "resume"),
    async down(name, options): Promise<boolean> {
      const ref = refOf(name, options);
      const { clusters, wrappers } = clusterSources(ref);
      const waitOn = options?.wait ? { clusters, wrappers } : undefined;
      const existed = await takeDown(clientFor(options), RayClusters, ref, waitOn);
      await (await import("./client/certificates.js")).removeCertificates(ref);
      return existed;
    },
    async dashboard(name, options): Promise<RayDashboard> {
      const { http, token, forwarded } = await access(name, options);
      return { url: http.url, token, forwarded, close: () => http.close() };
    },
    jobs: async (name, options) => createJobs((await access(name, options)).http, connection.signal),
    async env(name, options = {}): Promise<Record<string, string>> {
      const [client, ref] = [clientFor(options), refOf(name, options)];
      const { cluster, observed } = await requireHead(client, ref);
      const { clientUrl, clusterUrl = "" } = describeCluster(observed, ref, ingressOf(client));
      const { clientCertificate } = await import("./client/certificates.js");
      const hasToken = dashboardAuthOf(cluster) === "token";
      return {
        RAY_ADDRESS: clientUrl ?? clusterUrl,
        ...(usesTls(cluster) && (await clientCertificate(client, cluster, options))),
        ...(hasToken && { RAY_AUTH_MODE: "token", RAY_AUTH_TOKEN: await readRayToken(client, cluster) }),
      };
    },
    async localQueues(options): Promise<RayLocalQueue[]> {
      const { readQueues } = await import("./client/queueing.js");
      const queues = await readQueues(clientFor(options), options?.namespace ?? connection.namespace);
      return typeof queues === "string" ? [] : [...queues];
    },
  };
  return ray;
}
