// Kueue's kinds. The fields that Slipway uses are the same in v1beta1 and v1beta2.
import type { Condition } from "../kube/conditions.js";
import { defineKind, type Kind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { Taint } from "./core.js";
import type { PodTemplate, ResourceList, Toleration } from "./pod.js";

/** Label on a job: the LocalQueue that it waits in. */
export const QUEUE_NAME_LABEL = "kueue.x-k8s.io/queue-name";
/** Annotation, `"true"` on the LocalQueue that CodeFlare's clients use when none is named. */
export const DEFAULT_QUEUE_ANNOTATION = "kueue.x-k8s.io/default-queue";
/** `spec.controllerName` of the AdmissionChecks that Slipway answers. */
export const CAPACITY_CONTROLLER_NAME = "slipway.dev/capacity";

/** Annotation on every slice of an elastic job: the name of its first Workload. */
export const SLICE_NAME_ANNOTATION = "kueue.x-k8s.io/workload-slice-name";

export interface PodSetUpdate {
  name: string;
  labels?: StringMap;
  annotations?: StringMap;
  nodeSelector?: StringMap;
  tolerations?: Toleration[];
}

export interface AdmissionCheckState {
  name: string;
  state: "Pending" | "Ready" | "Retry" | "Rejected";
  message: string;
  lastTransitionTime: string;
  requeueAfterSeconds?: number;
  retryCount?: number;
  podSetUpdates?: PodSetUpdate[];
}

export interface Workload extends KubeObject {
  spec: {
    queueName?: string;
    priority?: number;
    active?: boolean;
    podSets: Array<{ name: string; count: number; template: PodTemplate }>;
  };
  status?: {
    conditions?: Condition[];
    admission?: {
      clusterQueue: string;
      /** `flavors` maps each resource to a ResourceFlavor. */
      podSetAssignments: Array<{ name: string; count?: number; flavors?: StringMap; resourceUsage?: ResourceList }>;
    };
    admissionChecks?: AdmissionCheckState[];
    /** Pods that have finished, and whose quota Kueue has taken back. */
    reclaimablePods?: Array<{ name: string; count: number }>;
  };
}

export interface LocalQueue extends KubeObject {
  spec?: { clusterQueue?: string; stopPolicy?: string };
  status?: { pendingWorkloads?: number; admittedWorkloads?: number; conditions?: Condition[] };
}

export interface ClusterQueue extends KubeObject {
  spec?: { admissionChecksStrategy?: { admissionChecks?: Array<{ name: string; onFlavors?: string[] }> } };
}

export interface AdmissionCheck extends KubeObject {
  spec: { controllerName: string };
  status?: { conditions?: Condition[] };
}

export interface ResourceFlavor extends KubeObject {
  spec?: { nodeLabels?: StringMap; nodeTaints?: Taint[]; tolerations?: Toleration[] };
}

export interface ProvisioningRequestConfig extends KubeObject {
  spec: {
    provisioningClassName: string;
    podSetMergePolicy?: string;
    podSetUpdates?: { nodeSelector?: Array<{ key: string; valueFromProvisioningClassDetail: string }> };
  };
}

export interface KueueKinds {
  readonly Workloads: Kind<Workload>;
  readonly LocalQueues: Kind<LocalQueue>;
  readonly ClusterQueues: Kind<ClusterQueue>;
  readonly AdmissionChecks: Kind<AdmissionCheck>;
  readonly ResourceFlavors: Kind<ResourceFlavor>;
  readonly ProvisioningRequestConfigs: Kind<ProvisioningRequestConfig>;
}

function kueueKinds(version: string): KueueKinds {
  const apiVersion = `kueue.x-k8s.io/${version}`;
  return {
    Workloads: defineKind(apiVersion, "Workload", "workloads"),
    LocalQueues: defineKind(apiVersion, "LocalQueue", "localqueues"),
    ClusterQueues: defineKind(apiVersion, "ClusterQueue", "clusterqueues", "Cluster"),
    AdmissionChecks: defineKind(apiVersion, "AdmissionCheck", "admissionchecks", "Cluster"),
    ResourceFlavors: defineKind(apiVersion, "ResourceFlavor", "resourceflavors", "Cluster"),
    ProvisioningRequestConfigs: defineKind(
      apiVersion,
      "ProvisioningRequestConfig",
      "provisioningrequestconfigs",
      "Cluster",
    ),
  };
}

/** Served from Kueue 0.15. */
export const KueueV1beta2: KueueKinds = kueueKinds("v1beta2");
export const KueueV1beta1: KueueKinds = kueueKinds("v1beta1");
/** In order of preference: use the first that discovery shows. */
export const KUEUE_VERSIONS: readonly KueueKinds[] = [KueueV1beta2, KueueV1beta1];
