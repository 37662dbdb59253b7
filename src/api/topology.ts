import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { Quantity } from "../kube/quantity.js";

export interface Attribute {
  name: string;
  value: string;
}

export interface Zone {
  name: string;
  type: string;
  costs?: Array<{ name: string; value: number }>;
  resources?: Array<{ name: string; capacity: Quantity; allocatable: Quantity; available: Quantity }>;
}

/** One node's NUMA zones. It has the node's name. */
export interface NodeResourceTopology extends KubeObject {
  zones: Zone[];
  attributes?: Attribute[];
  /** The older way to give policy and scope. Attributes win. */
  topologyPolicies?: string[];
}

/** Attribute: the threads of one core, where the kubelet gives out only whole cores (`full-pcpus-only`). */
export const CPU_MULTIPLE_ATTRIBUTE = "slipway.dev/exclusiveCpuMultiple";

export const NodeResourceTopologies = defineKind<NodeResourceTopology>(
  "topology.node.k8s.io/v1alpha2",
  "NodeResourceTopology",
  "noderesourcetopologies",
  "Cluster",
);
