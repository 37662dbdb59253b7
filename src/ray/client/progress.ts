import type { RayCluster } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { ApiError, isTransient } from "../../kube/errors.js";
import { Notifier, openScope } from "../../support/async.js";
import { formatDuration } from "../../support/duration.js";
import { messageOf, TimeoutError } from "../../support/errors.js";
import { dashboardAuthOf } from "../conventions.js";
import { isOutage } from "../jobs/errors.js";
import { ingressOf, openDashboard } from "./access.js";
import { commandFor, RayClusterError, waitHint } from "./errors.js";
import { clusterSources, follow, type Observed, observe, type Ref } from "./observe.js";
import { describeCluster, findCluster } from "./status.js";
import type { RayClusterStatus, RayWaitOptions } from "./types.js";

const PROBE_INTERVAL_MS = 500;
const TOKEN_CHECK_PROBES = 40;
/** The statuses which show that the dashboard is up. A login page or a demand for a token counts. */
const ANSWERS = [200, 302, 401, 403];

/** Yields the status whenever its stage or reason changes. The last one is ready. */
export async function* clusterProgress(
  parent: KubeClient,
  ref: Ref,
  options: RayWaitOptions,
): AsyncGenerator<RayClusterStatus> {
  const { timeoutMs, dashboardCheck = true } = options;
  let last: RayClusterStatus | undefined;
  const error = (): Error =>
    new TimeoutError(
      `Ray cluster "${ref.name}" is not ready after ${formatDuration(timeoutMs ?? 0)}${last ? `: ${last.message}` : ""}`,
      { hint: `It goes on starting. Follow it with: ${commandFor("ray wait", ref)}` },
    );
  const scope = openScope(parent.signal, timeoutMs === undefined ? undefined : { ms: timeoutMs, error });
  const client = parent.with({ signal: scope.signal });
  const describe = (observed: Observed): RayClusterStatus => describeCluster(observed, ref, ingressOf(client));
  const notifier = new Notifier();
  let answers = 0;
  let retry: NodeJS.Timeout | undefined;
  try {
    for await (let observed of follow(client, clusterSources(ref), notifier)) {
      let status = describe(observed);
      // Each kind has a watch of its own, and they may disagree for a moment. So an end is confirmed by a fresh read.
      if (status.state === "Unknown" || status.reason === "NotExposed") {
        observed = await observe(client, clusterSources(ref));
        status = describe(observed);
      }
      if (["Unknown", "Failed", "Stopping"].includes(status.state)) throw new RayClusterError(status);
      if (status.pausedSince !== undefined) throw new RayClusterError(status, waitHint(status));

      const cluster = findCluster(observed, ref);
      if (status.stage === "ready" && dashboardCheck && cluster) {
        status = await checkDashboard(client, cluster, observed, status, options);
        // The operator checks the dashboard's token before it exposes it. We wait a while for that, and then go on
        // without the URL.
        if (status.reason === "TokenCheckPending" && ++answers < TOKEN_CHECK_PROBES)
          status = { ...status, stage: "route" };
        clearTimeout(retry);
        retry = setTimeout(() => notifier.notify(), PROBE_INTERVAL_MS);
      }
      if (status.stage !== last?.stage || status.reason !== last.reason || status.message !== last.message) {
        last = status;
        yield status;
      }
      if (status.stage === "ready") return;
    }
  } finally {
    clearTimeout(retry);
    scope.close();
  }
}

async function checkDashboard(
  client: KubeClient,
  cluster: RayCluster,
  observed: Observed,
  status: RayClusterStatus,
  options: RayWaitOptions,
): Promise<RayClusterStatus> {
  const waiting = (message: string): RayClusterStatus => {
    return { ...status, stage: "dashboard", reason: "DashboardStarting", message };
  };
  let answer: number;
  try {
    const { http } = await openDashboard(client, cluster, observed, options);
    const probe = { method: "GET", path: "/api/version", anonymous: true, silenceMs: 10_000 } as const;
    answer = (await http.exchange({ ...probe, signal: client.signal }).finally(() => http.close())).status;
  } catch (error) {
    const isPodGone = error instanceof ApiError && error.status === 404;
    if (!isOutage(error) && !isTransient(error) && !isPodGone) throw error;
    // The port of a port-forward differs each time. It is removed, so that the message does not look new.
    return waiting(messageOf(error).replace(/ at http:\/\/127\.0\.0\.1:\d+/, ""));
  }
  if (answer === 200 && dashboardAuthOf(cluster) === "token") {
    const message = "its dashboard answers without a token, so its image holds a Ray older than 2.52";
    const hint = `Anyone who reaches it can run code. Take it down with: ${commandFor("ray down", status)}`;
    throw new RayClusterError(
      { ...status, state: "Failed", stage: "dashboard", reason: "DashboardOpen", message },
      hint,
    );
  }
  return ANSWERS.includes(answer) ? status : waiting(`the dashboard does not answer yet (${answer})`);
}
