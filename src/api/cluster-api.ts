import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selector.js";
import type { JsonObject } from "../support/json.js";

/** Label by which an admin offers a MachineDeployment to Slipway: its instance type. */
export const INSTANCE_TYPE_LABEL = "slipway.dev/instance-type";

export interface MachineDeployment extends KubeObject {
  spec: {
    clusterName: string;
    replicas?: number;
    selector: LabelSelector;
    template: { metadata?: { labels?: StringMap; annotations?: StringMap }; spec: JsonObject };
  };
}

export interface ClusterMachine extends KubeObject {
  spec?: JsonObject;
  status?: { phase?: string; nodeRef?: { name: string }; conditions?: Condition[] };
}

export interface MachineHealthCheck extends KubeObject {
  spec: { clusterName: string; selector: LabelSelector };
}

const CLUSTER_API = "cluster.x-k8s.io/v1beta2";
export const MachineDeployments = defineKind<MachineDeployment>(CLUSTER_API, "MachineDeployment", "machinedeployments");
export const ClusterMachines = defineKind<ClusterMachine>(CLUSTER_API, "Machine", "machines");
export const MachineHealthChecks = defineKind<MachineHealthCheck>(
  CLUSTER_API,
  "MachineHealthCheck",
  "machinehealthchecks",
);
