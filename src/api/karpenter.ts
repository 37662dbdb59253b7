// The fields of Karpenter's kinds that Slipway reads or writes.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { Requirement } from "../kube/selector.js";
import type { Taint } from "./core.js";
import type { ResourceList } from "./pod.js";

export const NODE_POOL_LABEL = "karpenter.sh/nodepool";
export const CAPACITY_TYPE_LABEL = "karpenter.sh/capacity-type";
export const DO_NOT_DISRUPT_ANNOTATION = "karpenter.sh/do-not-disrupt";
/** On a deleted NodeClaim: when its Node goes, whatever pods it still has. */
export const TERMINATION_TIME_ANNOTATION = "karpenter.sh/nodeclaim-termination-timestamp";

export interface NodeClaimSpec {
  nodeClassRef: { group: string; kind: string; name: string };
  requirements: Array<Requirement & { minValues?: number }>;
  resources?: { requests?: ResourceList };
  taints?: Taint[];
  /** Taints that an agent on the Node removes once it is set up. */
  startupTaints?: Taint[];
  expireAfter?: string;
  terminationGracePeriod?: string;
}

export interface NodeClaim extends KubeObject {
  spec: NodeClaimSpec;
  status?: { conditions?: Condition[]; providerID?: string; nodeName?: string };
}

export interface NodePool extends KubeObject {
  spec: {
    template: { metadata?: { labels?: StringMap; annotations?: StringMap }; spec: NodeClaimSpec };
    limits?: ResourceList;
    disruption?: { consolidateAfter?: string };
  };
  /** `resources` counts only the Nodes that Karpenter itself made for the pool. */
  status?: { conditions?: Condition[]; resources?: ResourceList };
}

export const NodeClaims = defineKind<NodeClaim>("karpenter.sh/v1", "NodeClaim", "nodeclaims", "Cluster");
export const NodePools = defineKind<NodePool>("karpenter.sh/v1", "NodePool", "nodepools", "Cluster");
