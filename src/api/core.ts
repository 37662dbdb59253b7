// The fields of core/v1 that Slipway reads or writes. Others pass through untouched.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { ResourceList } from "./pod.js";

/** The label by which a cloud names a Node's machine type. */
export const NODE_TYPE_LABEL = "node.kubernetes.io/instance-type";

export const ZONE_LABEL = "topology.kubernetes.io/zone";
export const REGION_LABEL = "topology.kubernetes.io/region";
export const HOSTNAME_LABEL = "kubernetes.io/hostname";
export const ARCH_LABEL = "kubernetes.io/arch";
export const OS_LABEL = "kubernetes.io/os";

export interface Taint {
  key: string;
  value?: string;
  effect: string;
  timeAdded?: string;
}

export interface Node extends KubeObject {
  spec?: { unschedulable?: boolean; taints?: Taint[]; providerID?: string };
  status?: {
    capacity?: ResourceList;
    allocatable?: ResourceList;
    conditions?: Array<Condition & { lastHeartbeatTime?: string }>;
    addresses?: Array<{ type: string; address: string }>;
    daemonEndpoints?: { kubeletEndpoint: { Port: number } };
    nodeInfo?: StringMap;
  };
}

export interface Namespace extends KubeObject {
  status?: { phase?: string };
}

export interface ServicePort {
  name?: string;
  port: number;
  targetPort?: number | string;
  protocol?: string;
}

export interface Service extends KubeObject {
  spec?: {
    type?: string;
    clusterIP?: string;
    selector?: StringMap;
    ports?: ServicePort[];
    publishNotReadyAddresses?: boolean;
  };
}

export interface ConfigMap extends KubeObject {
  data?: StringMap;
  binaryData?: StringMap;
}

export interface Secret extends KubeObject {
  type?: string;
  /** Base64. */
  data?: StringMap;
}

export interface ServiceAccount extends KubeObject {
  automountServiceAccountToken?: boolean;
  imagePullSecrets?: Array<{ name: string }>;
}

export interface PersistentVolumeClaim extends KubeObject {
  spec?: { accessModes?: string[]; storageClassName?: string; resources?: { requests?: ResourceList } };
  status?: { phase?: string };
}

export interface ObjectReference {
  apiVersion?: string;
  kind?: string;
  name?: string;
  namespace?: string;
  uid?: string;
}

/** An Event as core/v1 shows it, which is the form that users may read. */
export interface CoreEvent extends KubeObject {
  involvedObject: ObjectReference;
  type?: string;
  reason?: string;
  message?: string;
  eventTime?: string | null;
  lastTimestamp?: string | null;
  series?: { count: number; lastObservedTime: string };
}

export const Nodes = defineKind<Node>("v1", "Node", "nodes", "Cluster");
export const Namespaces = defineKind<Namespace>("v1", "Namespace", "namespaces", "Cluster");
export const Services = defineKind<Service>("v1", "Service", "services");
export const ConfigMaps = defineKind<ConfigMap>("v1", "ConfigMap", "configmaps");
export const Secrets = defineKind<Secret>("v1", "Secret", "secrets");
export const ServiceAccounts = defineKind<ServiceAccount>("v1", "ServiceAccount", "serviceaccounts");
export const PersistentVolumeClaims = defineKind<PersistentVolumeClaim>(
  "v1",
  "PersistentVolumeClaim",
  "persistentvolumeclaims",
);
export const CoreEvents = defineKind<CoreEvent>("v1", "Event", "events");

export function secretValue(secret: Secret | undefined, key: string): string | undefined {
  const encoded = secret?.data?.[key];
  return encoded === undefined ? undefined : Buffer.from(encoded, "base64").toString();
}

export function secretData(values: Readonly<StringMap>): StringMap {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString("base64")]));
}
