// Objects that change what a pod asks of a Node, or where it may run.
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { JsonObject } from "../support/json.js";
import type { NodeSelectorTerm, ResourceList, Toleration } from "./pod.js";

export interface RuntimeClass extends KubeObject {
  overhead?: { podFixed?: ResourceList };
  scheduling?: { nodeSelector?: StringMap; tolerations?: Toleration[] };
}

export interface PersistentVolume extends KubeObject {
  spec?: {
    claimRef?: { namespace?: string; name?: string };
    nodeAffinity?: { required?: { nodeSelectorTerms: NodeSelectorTerm[] } };
  };
  status?: { phase?: string };
}

export interface DeviceRequest {
  exactly?: {
    deviceClassName: string;
    allocationMode?: string;
    count?: number;
    adminAccess?: boolean;
    selectors?: JsonObject[];
  };
}

export interface ResourceClaimTemplate extends KubeObject {
  spec: { spec: { devices?: { requests?: DeviceRequest[] } } };
}

export const RuntimeClasses = defineKind<RuntimeClass>("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", "Cluster");
export const PersistentVolumes = defineKind<PersistentVolume>("v1", "PersistentVolume", "persistentvolumes", "Cluster");
export const ResourceClaimTemplates = defineKind<ResourceClaimTemplate>(
  "resource.k8s.io/v1",
  "ResourceClaimTemplate",
  "resourceclaimtemplates",
);

/** Kubernetes' prefix for counting the devices of a DeviceClass as a resource. No Node lists such a name itself. */
export const DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/";
