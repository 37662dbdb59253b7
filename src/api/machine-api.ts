// OpenShift's Machine API.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selector.js";
import type { JsonObject } from "../support/json.js";
import type { ObjectReference, Taint } from "./core.js";

export const MACHINE_API_NAMESPACE = "openshift-machine-api";

/** Annotation on a Node: its Machine, as namespace/name. */
export const NODE_MACHINE_ANNOTATION = "machine.openshift.io/machine";

export interface MachineSpec {
  /** Copied to the Node, as `taints` are. The Machine's own labels are not. */
  metadata?: { labels?: StringMap; annotations?: StringMap };
  taints?: Taint[];
  providerID?: string;
  providerSpec?: { value?: JsonObject };
}

export interface Machine extends KubeObject {
  spec?: MachineSpec;
  status?: {
    phase?: "Provisioning" | "Provisioned" | "Running" | "Deleting" | "Failed";
    nodeRef?: ObjectReference;
    errorReason?: string;
    errorMessage?: string;
    conditions?: Condition[];
    providerStatus?: { conditions?: Condition[]; vmState?: string };
  };
}

export interface MachineSet extends KubeObject {
  spec: {
    replicas?: number;
    deletePolicy?: string;
    selector: LabelSelector;
    template: { metadata?: { labels?: StringMap; annotations?: StringMap }; spec?: MachineSpec };
  };
  status?: {
    replicas?: number;
    fullyLabeledReplicas?: number;
    readyReplicas?: number;
    availableReplicas?: number;
    observedGeneration?: number;
  };
}

export const Machines = defineKind<Machine>("machine.openshift.io/v1beta1", "Machine", "machines");
export const MachineSets = defineKind<MachineSet>("machine.openshift.io/v1beta1", "MachineSet", "machinesets");
