// The cached views of the capacity part. They omit fields that a Node's heartbeat changes.
import { Namespaces, type Node, Nodes, PersistentVolumeClaims } from "../api/core.js";
import { NODE_MACHINE_ANNOTATION } from "../api/machine-api.js";
import { PAUSE_ANNOTATION, REPLACE_ANNOTATION } from "../api/machine-catalog.js";
import { claimNameOf, MachineClaims } from "../api/machine-claim.js";
import { Pods } from "../api/pod.js";
import { QueueReports } from "../api/queue-report.js";
import { PersistentVolumes } from "../api/scheduling.js";
import { NodeResourceTopologies } from "../api/topology.js";
import { DaemonSets } from "../api/workloads.js";
import { findCondition, isConditionTrue } from "../kube/conditions.js";
import { keyOf } from "../kube/objects.js";
import { amountsOf } from "../placement/amounts.js";
import { daemonSetFacts } from "../placement/daemonsets.js";
import { decidesAdmission, topologyOf } from "../placement/topology.js";
import { index, view } from "../runtime/index.js";
import { isRecord, tryParseJson } from "../support/json.js";
import type { NodeState } from "./plan/snapshot.js";
import { podState } from "./pods.js";

/** Annotation on a bought Node: an `Opening` as JSON. */
export const OPENING_ANNOTATION = "slipway.dev/daemonsets";

/** The state of the short cordon under which DaemonSets that lack our toleration place their pods. */
export interface Opening {
  /** Set while the cordon is Slipway's, in epoch milliseconds. */
  readonly openedAt?: number;
  /** A digest of the DaemonSets that the Node was last opened for. `tries` counts the failed attempts. */
  readonly wanted?: string;
  readonly tries?: number;
  readonly retryAt?: number;
}

export interface NodeRecord extends NodeState {
  readonly unschedulable: boolean;
  readonly opening: Opening;
  /** Its Machine in OpenShift's Machine API, as namespace/name. */
  readonly machine: string | undefined;
}

/** How the termination handlers of AWS and GKE announce an interruption. OpenShift's sets the condition Terminating. */
const INTERRUPTION_TAINTS = ["aws-node-termination-handler/spot-itn", "cloud.google.com/impending-node-termination"];

export const NodeView = view(Nodes, { pageSize: 200, keep: nodeRecord });
/** A Node's zones with nothing running, so that pods coming and going change nothing. */
export const EmptyZonesView = view(NodeResourceTopologies, {
  pageSize: 200,
  keep: (published) => {
    const topology = topologyOf(published);
    const zones = topology.zones.map((zone) => ({ ...zone, available: zone.allocatable }));
    return decidesAdmission(topology) ? { topology: { ...topology, zones } } : undefined;
  },
});
export const nodesByClaim = index(NodeView, ({ labels }) => [claimNameOf(labels)]);

export const PodView = view(Pods, { pageSize: 200, keep: podState });
export const podsByNode = index(PodView, ({ node }) => [node]);
export const pinnedPods = index(PodView, ({ pin }) => [pin && "pinned"]);

export const claimsBySet = index(MachineClaims, ({ spec }) => [spec.set]);
export const claimsByNode = index(MachineClaims, ({ status }) =>
  (status?.machines ?? []).map(({ node, goneAt }) => (goneAt ? undefined : node)),
);

export const DaemonSetView = view(DaemonSets, { pageSize: 100, keep: daemonSetFacts });

export const NamespaceView = view(Namespaces, {
  metadataOnly: true,
  keep: ({ metadata: { labels, annotations = {} } }) => ({
    labels,
    paused: annotations[PAUSE_ANNOTATION],
    nodeSelector:
      annotations["openshift.io/node-selector"] ?? annotations["scheduler.alpha.kubernetes.io/node-selector"],
  }),
});

/** Each namespace's recent use and priority cap, as the queue reports them. */
export const StandingView = view(QueueReports, { keep: ({ report: { use, priorityCap } }) => ({ use, priorityCap }) });

export const VolumeClaimView = view(PersistentVolumeClaims, { metadataOnly: true, keep: () => ({}) });
/** Only the volumes that belong to a claim, and tie its pods to some Nodes. */
export const VolumeView = view(PersistentVolumes, {
  pageSize: 200,
  keep: ({ spec, status }) => {
    const { namespace, name } = spec?.claimRef ?? {};
    const terms = spec?.nodeAffinity?.required?.nodeSelectorTerms;
    return name && terms && status?.phase !== "Released" ? { claim: keyOf({ namespace, name }), terms } : undefined;
  },
});
export const volumesByClaim = index(VolumeView, ({ claim }) => [claim]);

function nodeRecord({ metadata: { labels = {}, annotations = {} }, spec, status }: Node): NodeRecord {
  const stored = tryParseJson(annotations[OPENING_ANNOTATION] ?? "");
  const opening: Opening = isRecord(stored) ? stored : {};
  const config = (which: string): string | undefined => annotations[`machineconfiguration.openshift.io/${which}Config`];
  const driverUpgrade = labels["nvidia.com/gpu-driver-upgrade-state"] ?? "upgrade-done";
  const changedAt = findCondition(status?.conditions, "Ready")?.lastTransitionTime;
  return {
    labels,
    taints: spec?.taints ?? [],
    allocatable: amountsOf(status?.allocatable),
    ready: isConditionTrue(status?.conditions, "Ready"),
    since: changedAt ? Date.parse(changedAt) : undefined,
    unschedulable: spec?.unschedulable === true,
    cordoned: spec?.unschedulable === true && opening.openedAt === undefined,
    updating:
      config("current") !== config("desired") ||
      annotations["machineconfiguration.openshift.io/state"] === "Working" ||
      !["upgrade-done", "upgrade-required", "upgrade-failed"].includes(driverUpgrade),
    interrupted:
      isConditionTrue(status?.conditions, "Terminating") ||
      (spec?.taints ?? []).some(({ key }) => INTERRUPTION_TAINTS.includes(key)),
    rejected: REPLACE_ANNOTATION in annotations,
    opening,
    machine: annotations[NODE_MACHINE_ANNOTATION],
  };
}
