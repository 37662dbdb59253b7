import { AppWrappersV1beta2 } from "../../api/appwrapper.js";
import { type RayCluster, RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { controllerOf, type Stored } from "../../kube/objects.js";
import {
  type Context as BaseContext,
  type Controller,
  defineController,
  type ObjectContext,
  type PartEnvironment,
  type Result,
  requeueAfter,
} from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { formatDuration } from "../../support/duration.js";
import { wrapperOf } from "../client/observe.js";
import { annotationOf, hasTemplates, idleTimeoutOf } from "../conventions.js";
import { pausableOf, pauseOf, setPaused } from "../pause.js";
import { companionsOf, type Wrapper } from "../wrapped.js";
import { type Activity, activityOf, hasBeenUp } from "./activity.js";
import { annotate } from "./annotate.js";
import type { RaySettings } from "./settings.js";
import { isManaged } from "./views.js";

type Cluster = Stored<RayCluster>;
type Context = ObjectContext<RayCluster>;

/**
 * Since when the cluster has had no work, or undefined. A job that came and went between two polls restarts the clock.
 * Pure.
 */
export function idleSince(
  activity: Activity | undefined,
  recorded: string | undefined,
  now: number,
): number | undefined {
  if (activity?.state !== "Idle" && activity?.state !== "Dead") return undefined;
  const since = Date.parse(recorded ?? "");
  if (Number.isNaN(since)) return now;
  const ends = activity.endedJobs.map(({ endedAt }) => (endedAt ? Date.parse(endedAt) : 0));
  return Math.min(
    ends.reduce((latest, end) => Math.max(latest, end), since),
    now,
  );
}

/** Pauses clusters that have had no work for their idle timeout. Ray has no watch, so it polls. */
export function idleController({ settings }: PartEnvironment<RaySettings>): Controller {
  return defineController(RayClusters, {
    name: "ray-idle",
    concurrency: 16,
    backoff: { firstMs: 100, maxMs: 60_000 },
    background: exportUnknown,
    async reconcile(cluster, context): Promise<Result> {
      if (!isManaged(cluster, settings()) || !hasTemplates(cluster)) return;
      // A RayJob or RayService decides for itself how long its cluster lives.
      const timeoutMs = controllerOf(cluster)?.apiVersion.startsWith("ray.io/") ? undefined : idleTimeoutOf(cluster);
      const isUp =
        timeoutMs !== undefined &&
        hasBeenUp(cluster) &&
        !cluster.spec.suspend &&
        !pauseOf(pausableOf(cluster, undefined));
      const activity = isUp ? await activityOf(cluster, context) : undefined;
      const since = idleSince(activity, annotationOf(cluster, "idleSince"), context.now());

      const remainingMs = since === undefined || !isUp ? Number.POSITIVE_INFINITY : since + timeoutMs - context.now();
      if (remainingMs <= 0) return pauseIdle(cluster, timeoutMs ?? 0, context);
      const record = since === undefined ? undefined : new Date(since).toISOString();
      await annotate(context.client, cluster, { idleSince: record });
      await reportUnknown(cluster, activity?.state === "Unknown", context);
      return isUp ? requeueAfter(Math.min(Math.max(timeoutMs / 4, 250), 60_000, remainingMs)) : undefined;
    },
  });
}

async function reportUnknown(cluster: Cluster, isUnknown: boolean, { client, events }: Context): Promise<void> {
  const since = isUnknown ? (annotationOf(cluster, "idleUnknownSince") ?? new Date().toISOString()) : undefined;
  if (!(await annotate(client, cluster, { idleUnknownSince: since })) || !isUnknown) return;
  events.warning(
    cluster,
    "IdleUnknown",
    "Neither its dashboard nor its metrics answer, so it is not paused for being idle.",
  );
}

async function exportUnknown({ cache, metrics, signal }: BaseContext): Promise<void> {
  const help = "Ray clusters with an idle timeout of which the operator cannot tell whether they are idle.";
  const gauge = metrics.gauge({ name: "slipway_ray_idle_unknown", help, labelNames: ["namespace"] });
  const stop = metrics.onScrape(() => {
    gauge.reset();
    for (const cluster of cache.list(RayClusters)) {
      if (annotationOf(cluster, "idleUnknownSince")) gauge.inc({ namespace: cluster.metadata.namespace });
    }
  });
  await whenAborted(signal);
  stop();
  gauge.reset();
}

async function pauseIdle(cluster: Cluster, timeoutMs: number, { client, events, metrics }: Context): Promise<Result> {
  // Read the cluster again before pausing it, because its timeout may have been raised a moment ago.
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
