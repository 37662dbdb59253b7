// The autoscalers' API for asking for a whole group of pods' machines at once.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { PodTemplate } from "./pod.js";

/** The class of the requests that Slipway answers. */
export const SLIPWAY_CLASS = "capacity.slipway.dev";
/** The entry of their `status.provisioningClassDetails` that pods must select as `slipway.dev/owner`. */
export const OWNER_DETAIL = "owner";
/** Cluster Autoscaler's class that adds all of a request's Nodes in one step. */
export const ATOMIC_CLASS = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

export interface ProvisioningRequest extends KubeObject {
  spec: {
    provisioningClassName: string;
    podSets: Array<{ count: number; podTemplateRef: { name: string } }>;
    parameters?: StringMap;
  };
  status?: { conditions?: Condition[]; provisioningClassDetails?: StringMap };
}

export interface PodTemplateObject extends KubeObject {
  template: PodTemplate;
}

export const ProvisioningRequests = defineKind<ProvisioningRequest>(
  "autoscaling.x-k8s.io/v1",
  "ProvisioningRequest",
  "provisioningrequests",
);
export const PodTemplates = defineKind<PodTemplateObject>("v1", "PodTemplate", "podtemplates");
