// The public types of `slipway.ray`. Option names are CodeFlare's, in camelCase.
import type { MarketChoice } from "../../api/appwrapper.js";
import type { Quote } from "../../api/quote.js";
import type { CallOptions, DashboardTrust, JobStatus, JobSubmission } from "../jobs/types.js";

type Strings = Readonly<Record<string, string>>;
/** A piece of a pod spec, as Kubernetes spells it. */
type KubernetesObject = Readonly<Record<string, unknown>>;
/** Cores, or a quantity such as `500m`. */
type Cpu = number | string;
/** Gigabytes (`G`), or a quantity such as `8Gi`. */
type Memory = number | string;

export interface RayWorkerOptions {
  /** Default 1. */
  readonly numWorkers?: number;
  /** For `enableAutoscaling`, which needs `maxWorkers`. Default 0. */
  readonly minWorkers?: number;
  readonly maxWorkers?: number;
  /** Default 1. */
  readonly workerCpuRequests?: Cpu;
  /** Default 1. */
  readonly workerCpuLimits?: Cpu;
  /** Default 3. */
  readonly workerMemoryRequests?: Memory;
  /** Default 6. */
  readonly workerMemoryLimits?: Memory;
  /** `nvidia.com/gpu` for each worker. */
  readonly workerGpus?: number;
  readonly workerExtendedResourceRequests?: Readonly<Record<string, number>>;
  readonly workerTolerations?: readonly KubernetesObject[];
}

/** What a group leaves out, it takes from the cluster's own worker options. */
export interface RayWorkerGroup extends RayWorkerOptions {
  readonly name: string;
}

export interface RayIngressOptions {
  readonly ingressName: string;
  /** 8265 for the dashboard, or 10001 for the Ray client. */
  readonly port: number;
  readonly host?: string;
  readonly path?: string;
  readonly pathType?: "Prefix" | "Exact" | "ImplementationSpecific";
  readonly annotations?: Strings;
  readonly ingressClassName?: string;
}

/** How a cluster is started: at once, when Kueue admits it, or when its AppWrapper is dispatched. */
export type RayVia = "plain" | "kueue" | "appwrapper";

export interface RayClusterOptions extends RayWorkerOptions {
  /** A DNS-1035 label of at most 53 characters. */
  readonly name: string;
  /** Default: the connection's. */
  readonly namespace?: string;
  /** Default: `rayproject/ray:2.55.1`, or its `-gpu` form when NVIDIA GPUs are asked for. */
  readonly image?: string;
  /** Default: read from the tag of an image named `ray`, else 2.55.1. */
  readonly rayVersion?: string;
  /** Default 1. */
  readonly headCpuRequests?: Cpu;
  /** Default 2. */
  readonly headCpuLimits?: Cpu;
  /** Default 5. */
  readonly headMemoryRequests?: Memory;
  /** Default 8. */
  readonly headMemoryLimits?: Memory;
  readonly headGpus?: number;
  readonly headExtendedResourceRequests?: Readonly<Record<string, number>>;
  readonly headTolerations?: readonly KubernetesObject[];
  readonly workerGroups?: readonly RayWorkerGroup[];
  /** Ray's name for each extended resource, beyond the accelerators that are built in. */
  readonly extendedResourceMapping?: Strings;
  readonly overwriteDefaultResourceMapping?: boolean;
  /** Each variable's value, or the key of a Secret that holds it. */
  readonly envs?: Readonly<
    Record<string, string | { readonly secretKeyRef: { readonly name: string; readonly key: string } }>
  >;
  /** Secrets whose every key becomes a variable. */
  readonly secrets?: readonly string[];
  /** For an image that needs root or `sudo`. Otherwise the pods meet the `restricted` Pod Security level. */
  readonly runAsRoot?: boolean;
  readonly imagePullSecrets?: readonly string[];
  readonly volumes?: readonly KubernetesObject[];
  readonly volumeMounts?: readonly KubernetesObject[];
  readonly labels?: Strings;
  readonly annotations?: Strings;
  /** Default: the default LocalQueue, else an AppWrapper where a dispatcher serves it, else `plain`. */
  readonly via?: RayVia;
  readonly localQueue?: string;
  /** A Kueue WorkloadPriorityClass. */
  readonly priorityClass?: string;
  /** A PriorityClass for the pods, whose value also orders a v1beta1 AppWrapper. */
  readonly dispatchPriority?: string;
  /** One instance type for all pods, or the head's and then each worker group's, or `auto`. */
  readonly machineTypes?: readonly string[] | "auto";
  /** Where its machines come from. Its head is never on spot beside workers. Default: the namespace's, else `on-demand`. */
  readonly market?: MarketChoice;
  /** Pause it when idle this long, such as `30m`; `0` is never. Default: `1h` on machines that were bought for it, else never. */
  readonly idleTimeout?: string;
  /** Default `token`. With `none`, anyone who can reach the dashboard can run code. */
  readonly auth?: "token" | "oauth" | "none";
  /** Whether Ray clients outside the cluster may connect, with mutual TLS. Default: the operator's setting. */
  readonly localInteractive?: boolean;
  readonly ingressDomain?: string;
  readonly ingressOptions?: { readonly ingresses: readonly RayIngressOptions[] };
  readonly enableAutoscaling?: boolean;
  readonly enableGcsFt?: boolean;
  readonly redisAddress?: string;
  readonly redisPasswordSecret?: { readonly name: string; readonly key: string };
  readonly externalStorageNamespace?: string;
  readonly enableUsageStats?: boolean;
}

/** What was written, and how it will start. */
export interface RayLaunch {
  readonly name: string;
  readonly namespace: string;
  readonly via: RayVia;
  readonly queue?: string | undefined;
  /** Undefined: it is never paused for being idle. */
  readonly idleTimeoutMs?: number | undefined;
  /** Only if `apply` found the cluster there: a line for each option that it changed, such as `num_workers: 1 -> 2`. */
  readonly changes?: readonly string[] | undefined;
  /** True if running pods are as they were before those changes, until a `pause` and a `resume` replace them. */
  readonly needsRestart?: boolean | undefined;
  /** The machines that it will get and their price. Undefined if it asks for none, or the cluster offers no catalog. */
  readonly quote?: Quote | undefined;
  /** The RayCluster or RayJob, or the AppWrapper that holds it. */
  readonly manifest: { readonly apiVersion: string; readonly kind: string; readonly metadata: { name: string } };
}

/** A new size for one group of workers: `workers`, or the autoscaler's bounds if the cluster has one. */
export interface RaySize {
  readonly workers?: number | undefined;
  readonly minWorkers?: number | undefined;
  readonly maxWorkers?: number | undefined;
  /** Needed if the cluster has more than one. */
  readonly group?: string | undefined;
}

/** `Unknown`: there is no such cluster. */
export type RayClusterState =
  "Unknown" | "Queueing" | "Queued" | "Suspended" | "Starting" | "Ready" | "Stopping" | "Failed";

/** What a cluster waits for, in order. Only a wait tries the dashboard, so only a wait reports that stage. */
export type RayStage = "queue" | "machines" | "pods" | "route" | "dashboard" | "ready";

export interface RayGroupStatus {
  readonly name: string;
  readonly replicas: number;
  /** For each pod. */
  readonly requests: Readonly<Record<string, string | number>>;
  readonly limits: Readonly<Record<string, string | number>>;
}

export interface RayClusterStatus {
  readonly name: string;
  readonly namespace: string;
  readonly state: RayClusterState;
  readonly stage: RayStage;
  /** A code for the cause, such as `ImagePullBackOff`. */
  readonly reason: string;
  readonly message: string;
  readonly via?: RayVia | undefined;
  readonly queue?: string | undefined;
  readonly workers: { readonly ready: number; readonly desired: number };
  /** The head, then each worker group. */
  readonly groups: readonly RayGroupStatus[];
  readonly auth?: "token" | "oauth" | "kubernetes" | "none" | undefined;
  /** From outside the cluster if it is exposed, else the Service's own URL. */
  readonly dashboardUrl?: string | undefined;
  /** `ray://…` from outside the cluster, if that is exposed. */
  readonly clientUrl?: string | undefined;
  /** `ray://…` from inside the cluster. */
  readonly clusterUrl?: string | undefined;
  readonly idleTimeoutMs?: number | undefined;
  /** ISO 8601. */
  readonly idleSince?: string | undefined;
  /** ISO 8601. Set while the operator cannot tell whether it has work, and so will not pause it. */
  readonly idleUnknownSince?: string | undefined;
  /** ISO 8601. Set while it is paused: `reason` is then `Paused` or `IdleTimeout`. */
  readonly pausedSince?: string | undefined;
  readonly createdAt?: string | undefined;
}

export interface RayCallOptions extends CallOptions {
  /** Default: the connection's. */
  readonly namespace?: string | undefined;
}

export interface RayAccessOptions extends RayCallOptions, DashboardTrust {
  /** Go through the API server even if the dashboard is exposed. */
  readonly portForward?: boolean | undefined;
  /** The port on 127.0.0.1 for a port-forward. Default: any free one. */
  readonly localPort?: number | undefined;
}

export interface RayWaitOptions extends RayAccessOptions {
  /** Default: no limit. */
  readonly timeoutMs?: number | undefined;
  /** Whether the dashboard must answer too. Default true. */
  readonly dashboardCheck?: boolean | undefined;
}

export interface RayDashboard {
  readonly url: string;
  /** Ray's own token, if the cluster has one. Never a Kubernetes token. */
  readonly token?: string | undefined;
  /** True if `url` is a port-forward, which lasts until `close`. */
  readonly forwarded: boolean;
  close(): void;
}

export interface RayLocalQueue {
  readonly name: string;
  readonly isDefault: boolean;
  readonly clusterQueue?: string | undefined;
  readonly flavors: readonly string[];
}

export interface RayJobOptions
  extends Pick<JobSubmission, "entrypoint" | "workingDir" | "excludes" | "pip" | "env" | "runtimeEnv" | "onNotice"> {
  /** A DNS-1035 label of at most 47 characters. */
  readonly name: string;
  readonly namespace?: string | undefined;
  /** Run on this cluster. Give this or `cluster`. */
  readonly clusterName?: string | undefined;
  /** Run on a cluster that lives as long as the job. */
  readonly cluster?: Omit<RayClusterOptions, "name" | "namespace" | "idleTimeout"> | undefined;
  /** On the job. A cluster of its own gets them too. */
  readonly labels?: Strings | undefined;
  /** Default, or 0: no deadline. */
  readonly activeDeadlineSeconds?: number | undefined;
  /** How long the job's own cluster outlives it. Default 0. */
  readonly ttlSecondsAfterFinished?: number | undefined;
}

export interface RayJobStatus {
  readonly name: string;
  readonly namespace: string;
  /** `Queued`, or KubeRay's own word: `Initializing`, `Running`, `Suspended`, `Complete`, `Failed` and others. */
  readonly state: string;
  readonly ended: boolean;
  /** Ray's verdict. The job has succeeded only if this is `SUCCEEDED`. */
  readonly jobStatus?: JobStatus | undefined;
  readonly message: string;
  readonly clusterName?: string | undefined;
  /** For the Jobs API of that cluster. */
  readonly jobId?: string | undefined;
  readonly createdAt?: string | undefined;
}
