import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { ResourceList } from "./pod.js";

export interface ResourceQuota extends KubeObject {
  spec?: {
    hard?: ResourceList;
    scopes?: string[];
    scopeSelector?: { matchExpressions?: Array<{ scopeName: string; operator: string; values?: string[] }> };
  };
  status?: { used?: ResourceList };
}

export interface LimitRange extends KubeObject {
  spec?: { limits?: Array<{ type: string; default?: ResourceList; defaultRequest?: ResourceList }> };
}

export const ResourceQuotas = defineKind<ResourceQuota>("v1", "ResourceQuota", "resourcequotas");
export const LimitRanges = defineKind<LimitRange>("v1", "LimitRange", "limitranges");
