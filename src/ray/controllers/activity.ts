// Finds out whether a cluster has work, from its dashboard or, if that does not answer, from the head's metrics port.
import { RAY_PORTS, type RayCluster } from "../../api/ray.js";
import { isConditionTrue } from "../../kube/conditions.js";
import type { Context } from "../../runtime/index.js";
import { MiB } from "../../support/streams.js";
import { readRayToken } from "../client/access.js";
import { isHeadReady } from "../client/status.js";
import { dashboardAuthOf } from "../conventions.js";
import { listJobs } from "../jobs/client.js";
import type { Call } from "../jobs/http.js";
import { hasLongLivedWork } from "../jobs/long-lived-work.js";
import { hasJobEnded, type Job } from "../jobs/types.js";
import { withHead } from "./head.js";

/** `Dead` means that Ray does not run, so the cluster has no work either. */
export type Activity =
  { readonly state: "Busy" | "Unknown" } | { readonly state: "Idle" | "Dead"; readonly endedJobs: readonly Job[] };

const PROBE_DEADLINE_MS = 15_000;
/** The actors that Ray's libraries leave behind, which do not count as work. */
const HELPER_ACTORS =
  /^_?(StatsActor|AutoscalingRequester|AutoscalingCoordinatorActor|ActorLocationTracker|TrainStateActor)$/;
const ENDED_STATES = ["DEAD", "FINISHED", "FAILED"];

export async function activityOf(cluster: RayCluster, context: Context): Promise<Activity> {
  const { log, metrics } = context;
  const isReady = isHeadReady(cluster);
  const failed = (error: unknown): undefined => {
    log.debug({ error }, "cannot tell whether the cluster is idle");
    const help = "Times that a Ray cluster with an idle timeout could not be asked for its jobs.";
    metrics.counter({ name: "slipway_ray_idle_probe_failures_total", help }).inc();
  };
  const answer =
    (await askDashboard(cluster, context).catch(failed)) ?? (await askMetrics(cluster, context).catch(failed));
  if (answer) return answer;
  // KubeRay's probes check Ray's own processes, so a head that is not ready means that Ray is down. With GCS fault
  // tolerance, though, workers go on serving without a head.
  return isReady || cluster.spec.gcsFaultToleranceOptions ? { state: "Unknown" } : { state: "Dead", endedJobs: [] };
}

/** Whether the cluster has ever been ready. Until then, a head that is not ready is only starting. */
export function hasBeenUp(cluster: RayCluster): boolean {
  return isHeadReady(cluster) || isConditionTrue(cluster.status?.conditions, "RayClusterProvisioned");
}

function limits(): Omit<Call, "method" | "path"> {
  return { signal: AbortSignal.timeout(PROBE_DEADLINE_MS), maxReplyBytes: 32 * MiB };
}

/** Ray lists connected clients among its jobs, as drivers. */
async function askDashboard(cluster: RayCluster, { client }: Context): Promise<Activity> {
  // Only the cluster's own token is sent, never the operator's.
  const token = dashboardAuthOf(cluster) === "token" ? await readRayToken(client, cluster) : undefined;
  return withHead(client, cluster, token, async (http) => {
    const jobs = await listJobs(http, limits());
    const isIdle = jobs.every(hasJobEnded) && !(await hasLongLivedWork(http, limits()));
    return isIdle ? { state: "Idle", endedJobs: jobs } : { state: "Busy" };
  });
}

async function askMetrics(cluster: RayCluster, { client }: Context): Promise<Activity | undefined> {
  const call = { method: "GET", path: "/metrics", ...limits() } as const;
  return activityIn(await withHead(client, cluster, undefined, (http) => http.text(call), RAY_PORTS.metrics));
}

/**
 * Pure. Every submitted job has an actor, and so has Serve. Ray's count of running jobs is no use, because it includes
 * the dashboard's own connections. Undefined if the text has nothing from Ray's control store, which counts the actors.
 */
export function activityIn(metrics: string): Activity | undefined {
  if (!/^ray_gcs_/m.test(metrics)) return undefined;
  // One process adds a task to a state and another subtracts it, so only the sum over all series means anything.
  const totals = { actors: 0, tasks: 0 };
  for (const [, kind, labels = "", value] of metrics.matchAll(/^ray_(actors|tasks)\{(.*)\} (\S+)$/gm)) {
    const label = (name: string): string => new RegExp(`(?:^|,)${name}="([^"]*)"`).exec(labels)?.[1] ?? "";
    if (ENDED_STATES.includes(label("State")) || HELPER_ACTORS.test(label("Name"))) continue;
    totals[kind as keyof typeof totals] += Number(value);
  }
  return totals.actors > 0 || totals.tasks > 0 ? { state: "Busy" } : { state: "Idle", endedJobs: [] };
}
