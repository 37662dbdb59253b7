// The fields of a pod that Slipway reads or writes. Others pass through untouched.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, ObjectMeta, StringMap } from "../kube/objects.js";
import type { Quantity } from "../kube/quantity.js";
import type { Requirement } from "../kube/selector.js";
import type { JsonObject } from "../support/json.js";

export type ResourceList = Record<string, Quantity>;

export interface ResourceRequirements {
  requests?: ResourceList;
  limits?: ResourceList;
}

export interface KeyReference {
  name: string;
  key: string;
  optional?: boolean;
}

export interface EnvVar {
  name: string;
  value?: string;
  valueFrom?: { secretKeyRef?: KeyReference; configMapKeyRef?: KeyReference; fieldRef?: { fieldPath: string } };
}

export interface VolumeMount {
  name: string;
  mountPath: string;
  subPath?: string;
  readOnly?: boolean;
}

export interface Volume {
  name: string;
  secret?: { secretName: string; optional?: boolean; items?: Array<{ key: string; path: string }> };
  configMap?: { name: string; optional?: boolean; items?: Array<{ key: string; path: string }> };
  persistentVolumeClaim?: { claimName: string };
  emptyDir?: { medium?: string; sizeLimit?: Quantity };
  hostPath?: { path: string; type?: string };
}

export interface Container {
  name: string;
  image?: string;
  imagePullPolicy?: string;
  command?: string[];
  args?: string[];
  workingDir?: string;
  env?: EnvVar[];
  envFrom?: Array<{ secretRef?: { name: string; optional?: boolean } }>;
  ports?: Array<{ name?: string; containerPort: number; protocol?: string }>;
  resources?: ResourceRequirements;
  volumeMounts?: VolumeMount[];
  /** `Always` on an init container makes it a sidecar. */
  restartPolicy?: string;
  lifecycle?: JsonObject;
  securityContext?: JsonObject;
  startupProbe?: JsonObject;
  readinessProbe?: JsonObject;
  livenessProbe?: JsonObject;
}

export interface Toleration {
  key?: string;
  operator?: string;
  value?: string;
  effect?: string;
  tolerationSeconds?: number;
}

export interface NodeSelectorTerm {
  matchExpressions?: Requirement[];
  matchFields?: Requirement[];
}

export interface Affinity {
  nodeAffinity?: {
    requiredDuringSchedulingIgnoredDuringExecution?: { nodeSelectorTerms: NodeSelectorTerm[] };
    preferredDuringSchedulingIgnoredDuringExecution?: JsonObject[];
  };
  podAffinity?: JsonObject;
  podAntiAffinity?: JsonObject;
}

export interface PodSpec {
  containers: Container[];
  initContainers?: Container[];
  volumes?: Volume[];
  nodeName?: string;
  nodeSelector?: StringMap;
  affinity?: Affinity;
  tolerations?: Toleration[];
  overhead?: ResourceList;
  resources?: ResourceRequirements;
  restartPolicy?: string;
  subdomain?: string;
  serviceAccountName?: string;
  automountServiceAccountToken?: boolean;
  priorityClassName?: string;
  priority?: number;
  schedulerName?: string;
  hostNetwork?: boolean;
  dnsPolicy?: string;
  imagePullSecrets?: Array<{ name: string }>;
  readinessGates?: Array<{ conditionType: string }>;
  securityContext?: JsonObject;
  terminationGracePeriodSeconds?: number;
  topologySpreadConstraints?: JsonObject[];
}

export interface PodTemplate {
  metadata?: Partial<ObjectMeta>;
  spec: PodSpec;
}

export interface ContainerStatus {
  name: string;
  ready: boolean;
  started?: boolean;
  restartCount: number;
  image: string;
  imageID: string;
  state?: ContainerState;
  lastState?: ContainerState;
}

export interface ContainerState {
  waiting?: { reason?: string; message?: string };
  running?: { startedAt?: string };
  terminated?: { exitCode: number; reason?: string; message?: string; startedAt?: string; finishedAt?: string };
}

export interface Pod extends KubeObject {
  spec: PodSpec;
  status?: {
    phase?: string;
    reason?: string;
    message?: string;
    nominatedNodeName?: string;
    qosClass?: string;
    podIP?: string;
    hostIP?: string;
    startTime?: string;
    conditions?: Condition[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

export const Pods = defineKind<Pod>("v1", "Pod", "pods");

/** Whether the pod has run to its end, and so holds no room on its node. */
export function hasEnded(pod: { status?: { phase?: string } }): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}
