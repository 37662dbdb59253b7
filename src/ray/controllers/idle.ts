import { RAY_PORTS, type RayCluster, RayClusters } from "../../api/ray.js";
import { ifVisible } from "../../kube/errors.js";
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
import { SlipwayError } from "../../support/errors.js";
import { MiB } from "../../support/streams.js";
import { ingressOf, readRayToken, throughIngress } from "../client/access.js";
import { endpointOf } from "../client/endpoints.js";
import { isHeadReady } from "../client/status.js";
import { annotationOf, dashboardAuthOf, hasTemplates, idleTimeoutOf } from "../conventions.js";
import { listJobs } from "../jobs/client.js";
import { type DashboardAddress, DashboardHttp } from "../jobs/http.js";
import { hasJobEnded, type Job } from "../jobs/types.js";
import { kindOfWrapper, wrappedObjects } from "../wrapped.js";
import { annotate } from "./annotate.js";
import type { RaySettings } from "./settings.js";
import { ChildHttpRoutes, ChildIngresses, ChildRoutes, isManaged } from "./views.js";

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

/** Takes down clusters that have had no running job or client for their idle timeout. Ray has no watch, so it polls. */
export function idleController({ settings }: PartEnvironment<RaySettings>): Controller {
  return defineController(RayClusters, {
    name: "ray-idle",
    reads: [ChildRoutes, ChildIngresses, ChildHttpRoutes],
    optional: [ChildRoutes, ChildHttpRoutes],
    concurrency: 16,
    backoff: { firstMs: 100, maxMs: 60_000 },
    async reconcile(cluster, context): Promise<Result> {
      if (!isManaged(cluster, settings()) || !hasTemplates(cluster)) return;
      // A RayJob or RayService decides for itself how long its cluster lives.
      const timeoutMs = controllerOf(cluster)?.apiVersion.startsWith("ray.io/") ? undefined : idleTimeoutOf(cluster);
      const isUp = timeoutMs !== undefined && isHeadReady(cluster) && !cluster.spec.suspend;
      const recorded = annotationOf(cluster, "idleSince");
      const since = idleSince(isUp ? await askJobs(cluster, context) : undefined, recorded, Date.now());

      const remainingMs = since === undefined || !isUp ? Number.POSITIVE_INFINITY : since + timeoutMs - Date.now();
      if (remainingMs <= 0) return takeDown(cluster, timeoutMs ?? 0, context);
      const record = since === undefined ? undefined : new Date(since).toISOString();
      await annotate(context.client, cluster, "idleSince", record);
      return isUp ? requeueAfter(Math.min(Math.max(timeoutMs / 4, 250), 60_000, remainingMs)) : undefined;
    },
  });
}

/** Ray lists connected clients among its jobs, as drivers. */
async function askJobs(cluster: Cluster, context: Context): Promise<Job[] | undefined> {
  const { client, log, metrics } = context;
  let http: DashboardHttp | undefined;
  try {
    // Only the cluster's own token is sent, never the operator's.
    const token = dashboardAuthOf(cluster) === "token" ? await readRayToken(client, cluster) : undefined;
    http = await DashboardHttp.open({ ...addressOf(cluster, context), token: async () => token });
    return await listJobs(http, { signal: AbortSignal.timeout(PROBE_DEADLINE_MS), maxReplyBytes: 32 * MiB });
  } catch (error) {
    log.debug({ error }, "cannot tell whether the cluster is idle");
    const help = "Times that a Ray cluster with an idle timeout could not be asked for its jobs.";
    metrics.counter({ name: "slipway_ray_idle_probe_failures_total", help }).inc();
    return undefined;
  } finally {
    http?.close();
  }
}

/** From a pod, the head's own address, which no tenant can point elsewhere. From outside, the URL that we gave it. */
function addressOf(cluster: Cluster, { client, cache }: Context): DashboardAddress {
  const ip = cluster.status?.head?.podIP;
  if (ip && new URL(client.connection.server).hostname.replace(/[[\]]/g, "") === process.env.KUBERNETES_SERVICE_HOST) {
    return { url: `http://${ip.includes(":") ? `[${ip}]` : ip}:${RAY_PORTS.dashboard}`, direct: true };
  }
  const children = {
    routes: cache.ownedBy(cluster, ChildRoutes),
    ingresses: cache.ownedBy(cluster, ChildIngresses),
    httpRoutes: cache.ownedBy(cluster, ChildHttpRoutes),
  };
  const url = endpointOf(cluster, "dashboard", children, ingressOf(client))?.url;
  if (!url) throw new SlipwayError("the operator runs outside the cluster, and the dashboard is not exposed");
  return throughIngress(client, url);
}

async function takeDown(cluster: Cluster, timeoutMs: number, { client, events, metrics }: Context): Promise<void> {
  const { name, namespace, resourceVersion } = cluster.metadata;
  // The timeout may have been raised a moment ago.
  if ((await client.find(RayClusters, cluster))?.metadata.resourceVersion !== resourceVersion) return;

  const owner = controllerOf(cluster);
  const kind = owner?.kind === "AppWrapper" ? kindOfWrapper(owner) : undefined;
  const wrapper = owner && kind && (await ifVisible(client.get(kind, { name: owner.name, namespace })));
  // Anyone can name an owner. We delete only a wrapper that really holds this cluster.
  const holdsIt =
    wrapper?.metadata.uid === owner?.uid &&
    wrapper &&
    wrappedObjects(wrapper, RayClusters).some((held) => held.metadata.name === name);
  if (holdsIt) await client.delete(kindOfWrapper(wrapper), wrapper);
  await client.delete(RayClusters, cluster);

  events.normal(cluster, "IdleTimeout", `Taken down after ${formatDuration(timeoutMs)} with no running job or client.`);
  metrics.counter({ name: "slipway_ray_idle_takedowns_total", help: "Ray clusters taken down for being idle." }).inc();
}
