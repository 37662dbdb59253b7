import { type GrantSummary, grantSummary } from "../api/grant-summary.js";
import type { IngressExtension } from "../api/ingress-extension.js";
import type { Pod } from "../api/pod.js";
import { troubleOf } from "../api/pod-trouble.js";
import { wrapperCondition } from "../api/reasons.js";
import { type Condition, findCondition, isConditionTrue } from "../kube/conditions.js";
import { topologyOf } from "../placement/topology.js";
import { queueEntry } from "../queue/client.js";
import type { RayClusterStatus } from "../ray/client/types.js";
import { describeCluster, isV1beta2, type Verdict } from "../ray/client.js";
import type { Chain } from "./chains.js";
import { hasCompleted, obstacleOf } from "./obstacles.js";
import { lacking, type Snapshot } from "./snapshot.js";
import { explainSteps, latest, type Obstacle, type Step, withPrecondition } from "./stages.js";
import type { Explanation } from "./types.js";

export const KUBERAY_MISSING: Obstacle = {
  stage: "kuberay",
  reason: "KubeRayMissing",
  message: "the cluster does not serve ray.io/v1, so KubeRay is not installed",
};

const MAX_DETAILS = 12;
const BEARING = ["wrappers", "workloads", "pods", "topologies", "leases"] as const;
const BEARING_ON_RAY = [...BEARING, "clusters", "rayJobs", "routes", "ingresses", "httpRoutes", "events"] as const;

export interface WorkloadExtras {
  readonly ingress?: IngressExtension | undefined;
  /** What came of calling the dashboard, if that was tried. */
  readonly probed?: Verdict | undefined;
}

/** Explains one workload, stage by stage. Pure. */
export function explainChain(chain: Chain, snapshot: Snapshot, { ingress, probed }: WorkloadExtras = {}): Explanation {
  const [subject] = chain.subjects;
  const { name, namespace = "" } = chain.cluster?.metadata ?? subject;
  const isRay = subject.kind.startsWith("Ray");
  const hasCluster = chain.cluster || subject.kind === "RayCluster";
  const ray = hasCluster ? describeCluster(chain.observed, { name, namespace }, ingress) : undefined;
  const obstacle = obstacleOf(chain, probed ?? ray, snapshot.pods !== undefined);
  const grant = grantSummary(chain.root) ?? (chain.workload && grantSummary(chain.workload));

  const needed = (step: Step, applies: unknown): Step[] => (applies || obstacle?.stage === step.name ? [step] : []);
  const isCluster = subject.kind === "RayCluster";
  const zones = numaStep(chain, snapshot);
  const steps = [
    ...needed(queueStep(chain, grant), chain.wrapper ?? chain.workload),
    ...needed(machinesStep(chain, grant), grant),
    nodesStep(chain),
    ...needed(zones, zones.details?.length),
    podsStep(chain, snapshot),
    ...needed(routeStep(chain, ray), isCluster),
    ...needed({ name: "dashboard", message: probed ? "it answers" : "not tried", unknown: !probed }, isCluster),
    ...needed({ name: "job", message: chain.rayJob?.status?.jobStatus ?? "" }, subject.kind === "RayJob"),
  ];
  const explained = explainSteps(subject, chain.root.metadata.creationTimestamp, steps, obstacle);
  const explanation: Explanation = {
    ...explained,
    // A cluster without its Route still runs, and can be reached by port-forward.
    state:
      obstacle?.reason === "RouteRefused" ? "Ready" : !obstacle && hasCompleted(chain) ? "Finished" : explained.state,
    queue: placeInQueue(chain, snapshot),
    machines: heldMachines(grant),
    dashboardUrl: ray && isExposed(ray) ? ray.dashboardUrl : undefined,
    unseen: lacking(snapshot, "forbidden", isRay ? BEARING_ON_RAY : BEARING),
  };
  return isRay && snapshot.gaps.clusters === "missing" ? withPrecondition(explanation, KUBERAY_MISSING) : explanation;
}

function placeInQueue({ wrapper }: Chain, { queueReports = [] }: Snapshot): Explanation["queue"] {
  if (!wrapper || isV1beta2(wrapper)) return undefined;
  const { position, estimatedStart, reservation } = queueEntry(wrapper, queueReports);
  return (position ?? estimatedStart) ? { position, estimatedStart, reservation } : undefined;
}

function isExposed({ dashboardUrl }: RayClusterStatus): boolean {
  return dashboardUrl !== undefined && !/\.svc:\d+$/.test(dashboardUrl);
}

function heldMachines(grant: GrantSummary | undefined): Explanation["machines"] {
  const heldSince = latest([grant?.heldSince]);
  const pools = grant?.machines?.map(({ type, count }) => ({ type: String(type), count: Number(count) || 0 })) ?? [];
  return heldSince ? { heldSince, pools } : undefined;
}

function admittedAt({ wrapper, workload }: Chain): string | undefined {
  if (wrapper && !isV1beta2(wrapper)) return wrapperCondition(wrapper, "Dispatched")?.lastTransitionMicroTime;
  return trueSince(workload?.status?.conditions, "Admitted");
}

function trueSince(conditions: readonly Condition[] | undefined, type: string): string | undefined {
  return isConditionTrue(conditions, type) ? findCondition(conditions, type)?.lastTransitionTime : undefined;
}

function queueStep(chain: Chain, grant: GrantSummary | undefined): Step {
  const clusterQueue = chain.workload?.status?.admission?.clusterQueue;
  const admitted = admittedAt(chain);
  const outcome = admitted ? "dispatched" : "it has had its turn";
  const message = clusterQueue ? `quota is reserved in ClusterQueue ${clusterQueue}` : outcome;
  return { name: "queue", message, endedAt: grant?.heldSince ?? admitted };
}

function machinesStep(chain: Chain, grant: GrantSummary | undefined): Step {
  return {
    name: "machines",
    message: grant?.message ?? "",
    endedAt: (grant?.phase === "Ready" && grant.since) || admittedAt(chain),
    details: grant?.heldSince
      ? grant.machines?.map(({ type, count, ready }) => `${type}: ${ready} of ${count} ready`)
      : [],
  };
}

function nodesOf({ pods }: Chain): string[] {
  return [...new Set(pods.flatMap(({ spec }) => spec.nodeName ?? []))].sort();
}

function nodesStep(chain: Chain): Step {
  const nodes = nodesOf(chain);
  const where = nodes.length > 3 ? `${nodes.length} nodes` : nodes.join(", ");
  return {
    name: "nodes",
    message: nodes.length > 0 ? `on ${where}` : "no pod is on a node",
    unknown: nodes.length === 0,
    endedAt: latest(chain.pods.map(({ status }) => trueSince(status?.conditions, "PodScheduled"))),
  };
}

function numaStep(chain: Chain, { topologies = [] }: Snapshot): Step {
  const nodes = nodesOf(chain);
  const details = (nodes.length > 0 ? topologies : [])
    .filter(({ metadata }) => nodes.includes(metadata.name))
    .map((published) => {
      const { zones, policy } = topologyOf(published);
      return `${published.metadata.name}: ${zones.map(({ name }) => name).join(", ")} (${policy})`;
    });
  return { name: "numa", message: "no zone stands in the way", details: truncated(details) };
}

function podsStep({ pods }: Chain, { gaps }: Snapshot): Step {
  const isReady = (pod: Pod): boolean => isConditionTrue(pod.status?.conditions, "Ready");
  const describe = (pod: Pod): string =>
    `${pod.metadata.name}: ${isReady(pod) ? "ready" : (troubleOf(pod)?.reason ?? pod.status?.phase ?? "Pending")}`;
  const ready = pods.filter(isReady);
  const none = gaps.pods ? "you may not list pods" : "it has no pods now";
  return {
    name: "pods",
    message: pods.length > 0 ? `${ready.length} of ${pods.length} pods ready` : none,
    unknown: pods.length === 0,
    endedAt: latest(ready.map(({ status }) => trueSince(status?.conditions, "Ready"))),
    details: truncated([...pods.filter((pod) => !isReady(pod)), ...ready].map(describe)),
  };
}

function routeStep({ observed }: Chain, ray: RayClusterStatus | undefined): Step {
  const reports = observed.routes?.flatMap(({ status }) => status?.ingress ?? []) ?? [];
  return {
    name: "route",
    message: (ray && isExposed(ray) ? ray.dashboardUrl : ray?.message) ?? "",
    endedAt: latest(reports.map(({ conditions }) => trueSince(conditions, "Admitted"))),
  };
}

function truncated(lines: readonly string[]): string[] {
  const rest = lines.length - MAX_DETAILS;
  return rest > 1 ? [...lines.slice(0, MAX_DETAILS), `and ${rest} more`] : [...lines];
}
