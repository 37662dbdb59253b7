// Checks that a dashboard really demands its token. Ray before 2.52 ignores the request for one, and so does KubeRay
// before 1.5.1.
import { Secrets } from "../../api/core.js";
import { type RayCluster, tokenReference } from "../../api/ray.js";
import type { Stored } from "../../kube/objects.js";
import type { Context } from "../../runtime/index.js";
import { digest } from "../../support/json.js";
import { isHeadReady } from "../client/status.js";
import { annotationOf, dashboardAuthOf, isExposureKind, isSecuredByPlatform } from "../conventions.js";
import { checksTokens, rayVersionOf } from "../images.js";
import { annotate, type Findings } from "./annotate.js";
import { withHead } from "./head.js";

/** `Awaited`: KubeRay has yet to make the token. `Pending`: the dashboard has yet to answer. */
export type TokenCheck = "Passed" | "Awaited" | "Pending" | "Failed";

interface Outcome {
  readonly tokenCheck: TokenCheck;
  /** What the caller records on the cluster, once it has acted on the check. */
  readonly findings: Findings;
}

const PASSED: Outcome = { tokenCheck: "Passed", findings: {} };
const PROBE_DEADLINE_MS = 5000;

/** Whether the dashboard is known to refuse those who have no token. Where there is a doubt, each new head is asked. */
export async function checkToken(cluster: Stored<RayCluster>, context: Context): Promise<Outcome> {
  if (isSecuredByPlatform(cluster)) return PASSED;
  const auth = dashboardAuthOf(cluster);
  if (auth === "none" || auth === "oauth" || annotationOf(cluster, "auth") === "none") return PASSED;
  const recorded = annotationOf(cluster, "tokenCheck");
  const image = cluster.spec.headGroupSpec.template.spec.containers[0]?.image;
  // A running head keeps its image when the spec changes, so a cluster that needed the check once always needs it.
  if (recorded === undefined && checksTokens(rayVersionOf(image))) {
    if (auth === "kubernetes" || isExposureKind(annotationOf(cluster, "exposure"))) return PASSED;
    const secret = { name: tokenReference(cluster).name, namespace: cluster.metadata.namespace };
    if (await context.client.find(Secrets, secret)) return PASSED;
    if (!isHeadReady(cluster)) return { tokenCheck: "Awaited", findings: {} };
  }
  const { podName, podIP } = cluster.status?.head ?? {};
  const head = digest([podName ?? "", podIP ?? ""]);
  const known = (["Passed", "Failed"] as const).find((result) => recorded === `${result} ${head}`);
  const tokenCheck = known ?? (isHeadReady(cluster) ? await askWithoutToken(cluster, context) : "Pending");
  if (tokenCheck !== "Pending") return { tokenCheck, findings: { tokenCheck: `${tokenCheck} ${head}` } };
  // A doubt is recorded before the URL is taken away, so that a client always finds one or the other.
  await annotate(context.client, cluster, { tokenCheck });
  return { tokenCheck, findings: {} };
}

async function askWithoutToken(cluster: RayCluster, { client, log }: Context): Promise<TokenCheck> {
  try {
    const { status } = await withHead(client, cluster, undefined, (http) => {
      const signal = AbortSignal.timeout(PROBE_DEADLINE_MS);
      return http.exchange({ method: "GET", path: "/api/version", signal, maxReplyBytes: 65_536 });
    });
    return status === 401 || status === 403 ? "Passed" : status === 200 ? "Failed" : "Pending";
  } catch (error) {
    log.debug({ error }, "cannot tell whether the dashboard wants a token");
    return "Pending";
  }
}
