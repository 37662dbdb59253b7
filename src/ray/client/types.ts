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

/** The number and the size of a cluster's workers. */
export interface RayWorkerOptions {
  /** How many workers to start. Default: 1, or `minWorkers` with `enableAutoscaling`. */
  readonly numWorkers?: number;
  /** The fewest workers that the autoscaler keeps. It needs `enableAutoscaling`. Default: 0. */
  readonly minWorkers?: number;
  /** The most workers that the autoscaler starts. It is required with `enableAutoscaling`, and refused without. */
  readonly maxWorkers?: number;
  /** Each worker's CPU request: cores, or a quantity such as `500m`. Default: 1. */
  readonly workerCpuRequests?: Cpu;
  /** Each worker's CPU limit. Default: 1, or the request if that is more. */
  readonly workerCpuLimits?: Cpu;
  /** Each worker's memory request: gigabytes, or a quantity such as `8Gi`. Default: 3. */
  readonly workerMemoryRequests?: Memory;
  /** Each worker's memory limit. Default: 6, or the request if that is more. */
  readonly workerMemoryLimits?: Memory;
  /** How many `nvidia.com/gpu` each worker gets. Default: 0. */
  readonly workerGpus?: number;
  /** Other devices for each worker, such as `{ "amd.com/gpu": 1 }`. */
  readonly workerExtendedResourceRequests?: Readonly<Record<string, number>>;
  readonly workerTolerations?: readonly KubernetesObject[];
}

/** A named group of workers that are alike. An option that it leaves out is taken from the cluster's worker options. */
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

/** Describes a Ray cluster. Only `name` is required. The option names are those of CodeFlare's SDK, in camelCase. */
export interface RayClusterOptions extends RayWorkerOptions {
  /** A DNS-1035 label of at most 53 characters. */
  readonly name: string;
  /** Default: the connection's. */
  readonly namespace?: string;
  /** Default: `rayproject/ray:2.55.1`, or its `-gpu` form when NVIDIA GPUs are asked for. */
  readonly image?: string;
  /** Default: read from the tag of an image named `ray`, else 2.55.1. */
  readonly rayVersion?: string;
  /** The head's CPU request: cores, or a quantity such as `500m`. Default: 1. */
  readonly headCpuRequests?: Cpu;
  /** The head's CPU limit. Default: 2, or the request if that is more. */
  readonly headCpuLimits?: Cpu;
  /** The head's memory request: gigabytes, or a quantity such as `8Gi`. Default: 5. */
  readonly headMemoryRequests?: Memory;
  /** The head's memory limit. Default: 8, or the request if that is more. */
  readonly headMemoryLimits?: Memory;
  /** How many `nvidia.com/gpu` the head gets. Default: 0. */
  readonly headGpus?: number;
  /** Other devices for the head, such as `{ "amd.com/gpu": 1 }`. */
  readonly headExtendedResourceRequests?: Readonly<Record<string, number>>;
  readonly headTolerations?: readonly KubernetesObject[];
  /** For workers of several shapes. Default: one group, made from the worker options. */
  readonly workerGroups?: readonly RayWorkerGroup[];
  /** Ray's name for each extended resource, beyond the accelerators that are built in. */
  readonly extendedResourceMapping?: Strings;
  /** Lets `extendedResourceMapping` redefine an accelerator that is built in. Default: false. */
  readonly overwriteDefaultResourceMapping?: boolean;
  /** Environment variables for Ray's containers: each one's value, or the key of a Secret that holds it. */
  readonly envs?: Readonly<
    Record<string, string | { readonly secretKeyRef: { readonly name: string; readonly key: string } }>
  >;
  /** Secrets whose every key becomes a variable. */
  readonly secrets?: readonly string[];
  /** For an image that needs root or `sudo`. Otherwise the pods meet the `restricted` Pod Security level. */
  readonly runAsRoot?: boolean;
  readonly imagePullSecrets?: readonly string[];
  /** Volumes for the head and the workers, as in a pod spec. */
  readonly volumes?: readonly KubernetesObject[];
  /** Where Ray's containers mount those volumes, as in a pod spec. */
  readonly volumeMounts?: readonly KubernetesObject[];
  readonly labels?: Strings;
  readonly annotations?: Strings;
  /**
   * How the cluster is started. Default: through the namespace's default LocalQueue, or else in an AppWrapper if a
   * dispatcher serves those, or else `plain`.
   */
  readonly via?: RayVia;
  /** The Kueue LocalQueue to wait in. Default: the namespace's default queue. */
  readonly localQueue?: string;
  /** A Kueue WorkloadPriorityClass. */
  readonly priorityClass?: string;
  /** A PriorityClass for the pods, whose value also orders a v1beta1 AppWrapper. */
  readonly dispatchPriority?: string;
  /**
   * The machines to buy if the cluster does not fit: one instance type for all pods, or the head's and then each worker
   * group's, or `auto` to let Slipway choose. Default: none are bought.
   */
  readonly machineTypes?: readonly string[] | "auto";
  /**
   * Whether machines are bought on demand or as spot. A head that has workers is never on spot. Default: the
   * namespace's setting, or else `on-demand`.
   */
  readonly market?: MarketChoice;
  /** Pause it when idle this long, such as `30m`; `0` is never. Default: `1h` on machines that were bought for it, else never. */
  readonly idleTimeout?: string;
  /** How the dashboard checks its callers. Default: `token`. With `none`, anyone who can reach it can run code. */
  readonly auth?: "token" | "oauth" | "none";
  /** Whether Ray clients outside the cluster may connect, with mutual TLS. Default: the operator's setting. */
  readonly localInteractive?: boolean;
  /** The DNS domain under which the cluster's Ingresses get their hosts. Default: the operator's setting. */
  readonly ingressDomain?: string;
  /** Ingresses to create for the cluster, each with a host and path of your choice. */
  readonly ingressOptions?: { readonly ingresses: readonly RayIngressOptions[] };
  /** Lets Ray's autoscaler vary the workers between `minWorkers` and `maxWorkers`. Default: false. */
  readonly enableAutoscaling?: boolean;
  /** Keeps Ray's cluster state in Redis, so that it survives a restart of the head. It needs `redisAddress`. */
  readonly enableGcsFt?: boolean;
  /** The host and port of Redis, for `enableGcsFt`. */
  readonly redisAddress?: string;
  /** The Secret and key that hold the Redis password, for `enableGcsFt`. */
  readonly redisPasswordSecret?: { readonly name: string; readonly key: string };
  /** The prefix under which Ray keeps this cluster's state in Redis, for `enableGcsFt`. */
  readonly externalStorageNamespace?: string;
  /** Lets Ray send usage statistics to its makers. Default: false. */
  readonly enableUsageStats?: boolean;
}

/** What `ray.up`, `ray.apply` or `rayJobs.submit` has written, and how it will start. */
export interface RayLaunch {
  readonly name: string;
  readonly namespace: string;
  readonly via: RayVia;
  /** The Kueue LocalQueue that it waits in, if any. */
  readonly queue?: string | undefined;
  /** How long it may be idle before it is paused, in milliseconds. Undefined if it is never paused for that. */
  readonly idleTimeoutMs?: number | undefined;
  /** Only if `apply` found the cluster there: a line for each option that it changed, such as `num_workers: 1 -> 2`. */
  readonly changes?: readonly string[] | undefined;
  /** True if the running pods do not have those changes yet. A `pause` and a `resume` replace them. */
  readonly needsRestart?: boolean | undefined;
  /** The machines that it will get and their price. Undefined if it asks for none, or the cluster offers no catalog. */
  readonly quote?: Quote | undefined;
  /** The RayCluster or RayJob, or the AppWrapper that holds it. */
  readonly manifest: { readonly apiVersion: string; readonly kind: string; readonly metadata: { name: string } };
}

/** A new size for one group of workers: `workers`, or the autoscaler's bounds if the cluster has one. */
export interface RaySize {
  /** The number of workers, for a cluster without autoscaling. */
  readonly workers?: number | undefined;
  /** The autoscaler's lower bound. */
  readonly minWorkers?: number | undefined;
  /** The autoscaler's upper bound. */
  readonly maxWorkers?: number | undefined;
  /** The name of the worker group. It is required if the cluster has more than one. */
  readonly group?: string | undefined;
}

/**
 * The overall state of a Ray cluster. `Queueing` means that the queue has not taken it in yet, and `Queued` that it
 * waits there. `Suspended` includes a paused cluster. `Unknown` means that there is no such cluster.
 */
export type RayClusterState =
  "Unknown" | "Queueing" | "Queued" | "Suspended" | "Starting" | "Ready" | "Stopping" | "Failed";

/**
 * What a cluster waits for, in the order in which it passes the stages. Only `progress` and `waitReady` call the
 * dashboard, so only they report the stage `dashboard`.
 */
export type RayStage = "queue" | "machines" | "pods" | "route" | "dashboard" | "ready";

export interface RayGroupStatus {
  readonly name: string;
  readonly replicas: number;
  /** The resource requests of each pod's Ray container. */
  readonly requests: Readonly<Record<string, string | number>>;
  readonly limits: Readonly<Record<string, string | number>>;
}

/** The state of a Ray cluster, what it waits for, and how to reach it. */
export interface RayClusterStatus {
  readonly name: string;
  readonly namespace: string;
  readonly state: RayClusterState;
  readonly stage: RayStage;
  /** A code for the cause, such as `ImagePullBackOff`. */
  readonly reason: string;
  readonly message: string;
  readonly via?: RayVia | undefined;
  /** The Kueue LocalQueue that it is in, if any. */
  readonly queue?: string | undefined;
  readonly workers: { readonly ready: number; readonly desired: number };
  /** The head, then each worker group. */
  readonly groups: readonly RayGroupStatus[];
  /** How the dashboard checks its callers. */
  readonly auth?: "token" | "oauth" | "kubernetes" | "none" | undefined;
  /** The dashboard's URL from outside the Kubernetes cluster if it is exposed, or else that of its Service. */
  readonly dashboardUrl?: string | undefined;
  /** The `ray://` address for Ray clients outside the Kubernetes cluster, if it is exposed. */
  readonly clientUrl?: string | undefined;
  /** The `ray://` address for Ray clients inside the Kubernetes cluster. */
  readonly clusterUrl?: string | undefined;
  /** How long it may be idle before it is paused, in milliseconds. */
  readonly idleTimeoutMs?: number | undefined;
  /** Since when it has had no work, in ISO 8601. */
  readonly idleSince?: string | undefined;
  /** Since when the operator cannot tell whether it has work, in ISO 8601. It is not paused meanwhile. */
  readonly idleUnknownSince?: string | undefined;
  /** When it was paused, in ISO 8601. While this is set, `reason` is `Paused` or `IdleTimeout`. */
  readonly pausedSince?: string | undefined;
  /** When it was asked for, in ISO 8601. */
  readonly createdAt?: string | undefined;
}

export interface RayCallOptions extends CallOptions {
  /** Default: the connection's. */
  readonly namespace?: string | undefined;
}

/** How to reach a cluster's dashboard. */
export interface RayAccessOptions extends RayCallOptions, DashboardTrust {
  /** Go through the API server even if the dashboard is exposed. */
  readonly portForward?: boolean | undefined;
  /** The port on 127.0.0.1 for a port-forward. Default: any free one. */
  readonly localPort?: number | undefined;
}

/** How long to wait for a cluster, and when it counts as ready. */
export interface RayWaitOptions extends RayAccessOptions {
  /** How long to wait, in milliseconds. Default: no limit. */
  readonly timeoutMs?: number | undefined;
  /** Whether the dashboard must answer too. Default true. */
  readonly dashboardCheck?: boolean | undefined;
}

/** The address of a cluster's dashboard, as `ray.dashboard` returns it. */
export interface RayDashboard {
  readonly url: string;
  /** Ray's own token, if the cluster has one. Never a Kubernetes token. */
  readonly token?: string | undefined;
  /** True if `url` is a port-forward, which lasts until `close`. */
  readonly forwarded: boolean;
  /** Ends the port-forward, if there is one. */
  close(): void;
}

/** A Kueue LocalQueue that a cluster can wait in. */
export interface RayLocalQueue {
  readonly name: string;
  /** Whether a cluster that names no queue goes to this one. */
  readonly isDefault: boolean;
  /** The ClusterQueue whose quota it uses. */
  readonly clusterQueue?: string | undefined;
  /** The names of the ResourceFlavors that it offers. */
  readonly flavors: readonly string[];
}

/** Describes a RayJob: its command and files, and the cluster that it runs on. */
export interface RayJobOptions
  extends Pick<JobSubmission, "entrypoint" | "workingDir" | "excludes" | "pip" | "env" | "runtimeEnv" | "onNotice"> {
  /** A DNS-1035 label of at most 47 characters. */
  readonly name: string;
  /** Default: the connection's. */
  readonly namespace?: string | undefined;
  /** The name of an existing cluster to run on. Give either this or `cluster`. */
  readonly clusterName?: string | undefined;
  /** The options of a new cluster that lives only as long as the job. */
  readonly cluster?: Omit<RayClusterOptions, "name" | "namespace" | "idleTimeout"> | undefined;
  /** Labels for the job, and for its own cluster if it has one. */
  readonly labels?: Strings | undefined;
  /** Fails the job if it has not ended after this long. Default, or 0: no deadline. */
  readonly activeDeadlineSeconds?: number | undefined;
  /** How long the job's own cluster outlives it. Default 0. */
  readonly ttlSecondsAfterFinished?: number | undefined;
}

/** The state of a RayJob. */
export interface RayJobStatus {
  readonly name: string;
  readonly namespace: string;
  /** `Queued`, or KubeRay's own word: `Initializing`, `Running`, `Suspended`, `Complete`, `Failed` and others. */
  readonly state: string;
  /** True once the state is `Complete`, `Failed` or `ValidationFailed`. */
  readonly ended: boolean;
  /** Ray's verdict. The job has succeeded only if this is `SUCCEEDED`. */
  readonly jobStatus?: JobStatus | undefined;
  readonly message: string;
  /** The Ray cluster that it runs on, once KubeRay has named one. */
  readonly clusterName?: string | undefined;
  /** The job's id in the Jobs API of that cluster. */
  readonly jobId?: string | undefined;
  /** When it was submitted, in ISO 8601. */
  readonly createdAt?: string | undefined;
}
