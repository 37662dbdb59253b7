// The two generations of AppWrapper. They share one CRD name, so a cluster serves one or the other.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, Manifest, StringMap } from "../kube/objects.js";
import type { ResourceList, Toleration } from "./pod.js";

/** Label: the instance type for each pod group, in order, joined by `_`. */
export const MACHINE_TYPES_LABEL = "orderedinstance";
/** As the value of that label: choose the smallest types that fit, and pack the pods. */
export const AUTO_MACHINE_TYPES = "auto";

/** Annotation on a workload: `on-demand`, `spot` or `spot-first`. */
export const MARKET_ANNOTATION = "slipway.dev/market";
export const MARKETS = ["on-demand", "spot", "spot-first"] as const;
export type MarketChoice = (typeof MARKETS)[number];

/** Label on a v1beta1 wrapper's items and pods: the wrapper's name. */
export const WRAPPER_LABEL = "appwrapper.mcad.ibm.com";
/** Label beside it: the item's name. */
export const ITEM_LABEL = "resourceName";
/** Label on a v1beta2 wrapper's components: the wrapper's name. */
export const WRAPPER_LABEL_V1BETA2 = "workload.codeflare.dev/appwrapper";

/** A group of equal pods. The amounts are per pod. */
export interface CustomPodResources {
  replicas: number;
  requests: ResourceList;
  limits?: ResourceList;
}

export interface GenericItem {
  generictemplate?: Manifest;
  custompodresources?: CustomPodResources[];
  /** Comma-separated condition types that finish this item. */
  completionstatus?: string;
  /** This field is accepted, but has no effect. */
  replicas?: number;
}

export interface Requeuing {
  timeInSeconds?: number;
  initialTimeInSeconds?: number;
  growthType?: string;
  maxTimeInSeconds?: number;
  maxNumRequeuings?: number;
}

export interface SchedulingSpec {
  minAvailable?: number;
  requeuing?: Requeuing;
  dispatchDuration?: { limit?: number };
}

export type AppWrapperState = "Pending" | "Running" | "RunningHoldCompletion" | "Completed" | "Failed" | "Deleted";

/** An entry in a wrapper's history. Times have six fractional digits. */
export interface AppWrapperCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastUpdateMicroTime?: string;
  lastTransitionMicroTime?: string;
}

export interface AppWrapperStatus {
  state?: AppWrapperState;
  /** The type of the latest condition. */
  queuejobstate?: string;
  /** True while dispatched. */
  canrun?: boolean;
  message?: string;
  conditions?: AppWrapperCondition[];
  pending?: number;
  running?: number;
  Succeeded?: number;
  failed?: number;
  systempriority?: number;
  controllerfirsttimestamp?: string;
  controllerfirstdispatchtimestamp?: string;
  numberOfRequeueings?: number;
  requeueingTimeInSeconds?: number;
  pendingpodconditions?: Array<{ podname: string; conditions: Condition[] }>;
  totalcpu?: number;
  totalmemory?: number;
  totalgpu?: number;
  /** Only MCAD sets this, so it shows that MCAD has handled the wrapper. */
  sender?: string;
}

/** v1beta1, which Slipway dispatches. */
export interface AppWrapper extends KubeObject {
  spec: {
    priority?: number;
    priorityslope?: number;
    resources: {
      GenericItems?: GenericItem[];
      /** The form from before `GenericItems`. Only an empty list is accepted. */
      Items?: unknown[];
    };
    schedulingSpec?: SchedulingSpec;
  };
  status?: AppWrapperStatus;
}

export interface AppWrapperComponent {
  template: Manifest;
  podSets?: Array<{ path: string; replicas?: number; annotations?: StringMap }>;
  podSetInfos?: Array<{
    labels?: StringMap;
    annotations?: StringMap;
    nodeSelector?: StringMap;
    tolerations?: Toleration[];
  }>;
  annotations?: StringMap;
}

export type AppWrapperPhase =
  "Suspended" | "Resuming" | "Running" | "Resetting" | "Suspending" | "Succeeded" | "Failed" | "Terminating";

/** v1beta2, which its own controller and Kueue run. */
export interface AppWrapperV1beta2 extends KubeObject {
  spec: { components: AppWrapperComponent[]; suspend?: boolean; managedBy?: string };
  status?: { phase?: AppWrapperPhase; resettingCount?: number; conditions?: Condition[] };
}

export const AppWrappers = defineKind<AppWrapper>("workload.codeflare.dev/v1beta1", "AppWrapper", "appwrappers");
export const AppWrappersV1beta2 = defineKind<AppWrapperV1beta2>(
  "workload.codeflare.dev/v1beta2",
  "AppWrapper",
  "appwrappers",
);

/** Whether the wrapper is in a state that it never leaves. */
export function hasFinished({ status }: { status?: { state?: string } }): boolean {
  return status?.state === "Completed" || status?.state === "Failed" || status?.state === "Deleted";
}
