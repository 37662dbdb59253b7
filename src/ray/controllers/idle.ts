import { AppWrappersV1beta2 } from "../../api/appwrapper.js";
import { type RayCluster, RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { controllerOf, type Stored } from "../../kube/objects.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type PartEnvironment,
  type Result,
  requeueAfter,
} from "../../runtime/index.js";
import { formatDuration } from "../../support/duration.js";
import { MiB } from "../../support/streams.js";
import { readRayToken } from "../client/access.js";
import { wrapperOf } from "../client/observe.js";
import { isHeadReady } from "../client/status.js";
import { annotationOf, dashboardAuthOf, hasTemplates, idleTimeoutOf } from "../conventions.js";
import { listJobs } from "../jobs/client.js";
import { hasResidents } from "../jobs/residents.js";
import { hasJobEnded, type Job } from "../jobs/types.js";
import { pausableOf, pauseOf, setPaused } from "../pause.js";
import { companionsOf, type Wrapper } from "../wrapped.js";
import { annotate } from "./annotate.js";
import { withDashboard } from "./head.js";
import type { RaySettings } from "./settings.js";
import { isManaged } from "./views.js";

type Cluster = Stored<RayCluster>;
type Context = ObjectContext<RayCluster>;

const PROBE_DEADLINE_MS = 15_000;

/**
 * Pure: since when the cluster has been idle, or undefined if it is not. `jobs` is undefined if it could not be asked,
 * which never counts as idle. A job that came and went between two looks restarts the clock.
 */
export function idleSince(
  jobs: readonly Job[] | undefined,
  recorded: string | undefined,
  now: number,
): number | undefined {
  if (!jobs?.every(hasJobEnded)) return undefined;
  const since = Date.parse(recorded ?? "");
  if (Number.isNaN(since)) return now;
  const latest = jobs.reduce((time, { endedAt }) => Math.max(time, endedAt ? Date.parse(endedAt) : 0), since);
  return Math.min(latest, now);
}

/** Pauses clusters that have had no work for their idle timeout. Ray has no watch, so it polls. */
export function idleController({ settings }: PartEnvironment<RaySettings>): Controller {
  return defineController(RayClusters, {
    name: "ray-idle",
    concurrency: 16,
    backoff: { firstMs: 100, maxMs: 60_000 },
    async reconcile(cluster, context): Promise<Result> {
      if (!isManaged(cluster, settings()) || !hasTemplates(cluster)) return;
      // A RayJob or RayService decides for itself how long its cluster lives.
      const timeoutMs = controllerOf(cluster)?.apiVersion.startsWith("ray.io/") ? undefined : idleTimeoutOf(cluster);
      const isUp =
        timeoutMs !== undefined &&
        isHeadReady(cluster) &&
        !cluster.spec.suspend &&
        !pauseOf(pausableOf(cluster, undefined));
      const recorded = annotationOf(cluster, "idleSince");
      const since = idleSince(isUp ? await askJobs(cluster, context) : undefined, recorded, Date.now());

      const remainingMs = since === undefined || !isUp ? Number.POSITIVE_INFINITY : since + timeoutMs - Date.now();
      if (remainingMs <= 0) return pauseIdle(cluster, timeoutMs ?? 0, context);
      const record = since === undefined ? undefined : new Date(since).toISOString();
      await annotate(context.client, cluster, "idleSince", record);
      return isUp ? requeueAfter(Math.min(Math.max(timeoutMs / 4, 250), 60_000, remainingMs)) : undefined;
    },
  });
}

/** Ray lists connected clients among its jobs, as drivers. Undefined if it cannot be asked, or has work beside its jobs. */
async function askJobs(cluster: Cluster, { client, log, metrics }: Context): Promise<Job[] | undefined> {
  try {
    // Only the cluster's own token is sent, never the operator's.
    const token = dashboardAuthOf(cluster) === "token" ? await readRayToken(client, cluster) : undefined;
    return await withDashboard(client, cluster, token, async (http) => {
      const limits = { signal: AbortSignal.timeout(PROBE_DEADLINE_MS), maxReplyBytes: 32 * MiB };
      const jobs = await listJobs(http, limits);
      return jobs.every(hasJobEnded) && (await hasResidents(http, limits)) ? undefined : jobs;
    });
  } catch (error) {
    log.debug({ error }, "cannot tell whether the cluster is idle");
    const help = "Times that a Ray cluster with an idle timeout could not be asked for its jobs.";
    metrics.counter({ name: "slipway_ray_idle_probe_failures_total", help }).inc();
    return undefined;
  }
}

async function pauseIdle(cluster: Cluster, timeoutMs: number, { client, events, metrics }: Context): Promise<Result> {
  // The timeout may have been raised a moment ago.
  if ((await client.find(RayClusters, cluster))?.metadata.resourceVersion !== cluster.metadata.resourceVersion) return;
  const wrapper = await v1beta2WrapperOf(cluster, client);
  const others = wrapper ? companionsOf(wrapper, RayClusters, cluster.metadata.name) : [];
  if (others.length > 0) {
    events.warning(cluster, "IdleTimeout", `Idle, but not paused: its AppWrapper would delete ${others.join(", ")}.`);
    return requeueAfter(Math.max(timeoutMs, 60_000));
  }
  const pausable = pausableOf(cluster, wrapper);
  if (!pausable || pauseOf(pausable)) return;
  await setPaused(client, pausable, "IdleTimeout");
  events.normal(cluster, "IdleTimeout", `Paused after ${formatDuration(timeoutMs)} with no work.`);
  metrics.counter({ name: "slipway_ray_idle_takedowns_total", help: "Ray clusters paused for being idle." }).inc();
}

/** Anyone can name an owner, so only a wrapper that really holds this cluster counts. */
async function v1beta2WrapperOf(cluster: Cluster, client: KubeClient): Promise<Wrapper | undefined> {
  const owner = controllerOf(cluster);
  if (owner?.apiVersion !== AppWrappersV1beta2.apiVersion) return undefined;
  const { name, namespace = "" } = cluster.metadata;
  const wrapper = await client.find(AppWrappersV1beta2, { name: owner.name, namespace });
  return wrapper && wrapperOf([wrapper], RayClusters, { name, namespace }, cluster);
}
