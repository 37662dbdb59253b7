import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selector.js";
import type { JsonObject } from "../support/json.js";
import type { PodTemplate } from "./pod.js";

export interface Deployment extends KubeObject {
  spec: { replicas?: number; selector: LabelSelector; template: PodTemplate; strategy?: JsonObject };
  status?: { observedGeneration?: number; replicas?: number; readyReplicas?: number; conditions?: Condition[] };
}

export interface DaemonSet extends KubeObject {
  spec: { selector: LabelSelector; template: PodTemplate; updateStrategy?: JsonObject };
  status?: {
    observedGeneration?: number;
    desiredNumberScheduled?: number;
    updatedNumberScheduled?: number;
    numberReady?: number;
  };
}

export interface Job extends KubeObject {
  spec: {
    parallelism?: number;
    completions?: number;
    suspend?: boolean;
    backoffLimit?: number;
    activeDeadlineSeconds?: number;
    ttlSecondsAfterFinished?: number;
    completionMode?: string;
    podFailurePolicy?: JsonObject;
    template: PodTemplate;
  };
  status?: { conditions?: Condition[] };
}

export const Deployments = defineKind<Deployment>("apps/v1", "Deployment", "deployments");
export const DaemonSets = defineKind<DaemonSet>("apps/v1", "DaemonSet", "daemonsets");
export const Jobs = defineKind<Job>("batch/v1", "Job", "jobs");
