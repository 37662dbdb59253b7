// Work that lives on a cluster although no job is running.
import { isRecord, tryParseJson, valueAt } from "../../support/json.js";
import type { Call, DashboardHttp } from "./http.js";

const ALIVE_ACTORS = "/api/v0/actors?filter_keys=state&filter_predicates=%3D&filter_values=ALIVE&limit=1000";

/** Ray's libraries keep helpers in these namespaces, which stay after the work that started them has ended. */
const HELPERS =
  /^(_dataset_stats_actor|_train_state_actor|_ray_internal.*|ray\.dataset|Autoscaling(Requester|Coordinator)|ActorLocationTracker|SUPERVISOR_ACTOR_RAY_NAMESPACE|llm_\w+_telemetry)$/;

/**
 * Whether the cluster has a Serve application or a detached actor. Ask only once all jobs have ended, since other
 * actors end with their job.
 */
export async function hasLongLivedWork(http: DashboardHttp, limits: Omit<Call, "method" | "path">): Promise<boolean> {
  const { status, text } = await http.exchange({ method: "GET", path: ALIVE_ACTORS, ...limits });
  // Ray before 2.0 has no such list.
  if (status === 404) return false;
  const actors = valueAt(tryParseJson(text), ["data", "result", "result"]);
  if (status !== 200 || !Array.isArray(actors)) throw http.refusal(status, text);
  const namespaces = actors.map((actor) => String(valueAt(actor, ["ray_namespace"])));
  if (namespaces.some((namespace) => namespace !== "serve" && !HELPERS.test(namespace))) return true;
  if (!namespaces.includes("serve")) return false;
  // Serve's controller outlives its last application, and an application that has scaled to zero has no actor.
  const { applications } = await http.json<{ applications?: unknown }>({
    method: "GET",
    path: "/api/serve/applications/",
    ...limits,
  });
  return isRecord(applications) && Object.keys(applications).length > 0;
}
