import type { Manifest } from "../../kube/objects.js";
import { valueAt } from "../../support/json.js";
import { Waiting } from "../outcomes.js";
import { type Cluster, describe, idOf } from "./cluster.js";

const REPLICAS = { wanted: ["spec", "replicas"], ready: ["status", "readyReplicas"] };

/** Where each kind that runs pods says how many it wants, and how many are ready. */
const COUNTS: Readonly<Record<string, typeof REPLICAS>> = {
  "apps/v1 Deployment": REPLICAS,
  "apps/v1 StatefulSet": REPLICAS,
  "apps/v1 DaemonSet": { wanted: ["status", "desiredNumberScheduled"], ready: ["status", "numberReady"] },
  "apps.openshift.io/v1 DeploymentConfig": REPLICAS,
};

/** Throws `Waiting` until each of these objects that runs pods has them all ready. */
export async function requirePodsReady(cluster: Cluster, objects: readonly Manifest[]): Promise<void> {
  for (const object of objects) {
    const counts = COUNTS[`${object.apiVersion} ${object.kind}`];
    const { live } = (counts && (await cluster.findRecorded(idOf(object)))) ?? {};
    if (!counts || !live) continue;
    const count = (path: string[]): number => Number(valueAt(live, path) ?? 0);
    const [wanted, ready] = [count(counts.wanted), count(counts.ready)];
    const isSeen = count(["status", "observedGeneration"]) >= (live.metadata.generation ?? 0);
    if (isSeen && ready >= wanted) continue;
    const state = isSeen ? `has ${ready} of ${wanted} pods ready` : "has not begun to roll out";
    throw new Waiting("WaitingForPods", `${describe(idOf(live))} ${state}`);
  }
}
