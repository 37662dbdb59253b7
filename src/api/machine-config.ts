// OpenShift's node configuration.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selector.js";

export interface MachineConfigPool extends KubeObject {
  spec?: { nodeSelector?: LabelSelector; paused?: boolean };
  status?: { conditions?: Condition[]; configuration?: { source?: Array<{ name?: string }> } };
}

export interface TopologyManagerConfig {
  topologyManagerPolicy?: string;
  topologyManagerScope?: string;
  cpuManagerPolicyOptions?: Record<string, string>;
}

export interface KubeletConfig extends KubeObject {
  spec?: { machineConfigPoolSelector?: LabelSelector; kubeletConfig?: TopologyManagerConfig };
}

const API_VERSION = "machineconfiguration.openshift.io/v1";
export const MachineConfigPools = defineKind<MachineConfigPool>(
  API_VERSION,
  "MachineConfigPool",
  "machineconfigpools",
  "Cluster",
);
export const MachineConfigs = defineKind(API_VERSION, "MachineConfig", "machineconfigs", "Cluster");
export const KubeletConfigs = defineKind<KubeletConfig>(API_VERSION, "KubeletConfig", "kubeletconfigs", "Cluster");
