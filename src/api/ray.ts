// KubeRay's kinds: the fields that Slipway reads or writes. Others pass through untouched.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { Container, EnvVar, PodTemplate } from "./pod.js";

/** Label on a cluster's pods: its name. */
export const RAY_CLUSTER_LABEL = "ray.io/cluster";
/** Label on a cluster's pods: `head` or `worker`. */
export const RAY_NODE_TYPE_LABEL = "ray.io/node-type";

export const RAY_PORTS = { gcs: 6379, dashboard: 8265, client: 10001, metrics: 8080 } as const;

export interface HeadGroupSpec {
  template: PodTemplate;
  rayStartParams?: StringMap;
  serviceType?: string;
  enableIngress?: boolean;
  headService?: { metadata?: { name?: string } };
}

export interface WorkerGroupSpec {
  groupName: string;
  template: PodTemplate;
  rayStartParams?: StringMap;
  replicas?: number;
  minReplicas?: number;
  maxReplicas?: number;
}

export interface RayClusterSpec {
  headGroupSpec: HeadGroupSpec;
  workerGroupSpecs?: WorkerGroupSpec[];
  rayVersion?: string;
  suspend?: boolean;
  enableInTreeAutoscaling?: boolean;
  autoscalerOptions?: Pick<Container, "env" | "resources" | "volumeMounts"> & {
    idleTimeoutSeconds?: number;
    upscalingMode?: string;
  };
  authOptions?: { mode?: "token" | "disabled"; secretName?: string; enableK8sTokenAuth?: boolean };
  gcsFaultToleranceOptions?: {
    redisAddress: string;
    redisPassword?: Omit<EnvVar, "name">;
    externalStorageNamespace?: string;
  };
}

export interface RayCluster extends KubeObject {
  spec: RayClusterSpec;
  status?: {
    state?: string;
    reason?: string;
    conditions?: Condition[];
    head?: { podName?: string; podIP?: string; serviceName?: string };
    readyWorkerReplicas?: number;
    desiredWorkerReplicas?: number;
    observedGeneration?: number;
  };
}

export interface RayJob extends KubeObject {
  spec: {
    entrypoint?: string;
    runtimeEnvYAML?: string;
    activeDeadlineSeconds?: number;
    clusterSelector?: StringMap;
    rayClusterSpec?: RayClusterSpec;
    shutdownAfterJobFinishes?: boolean;
    ttlSecondsAfterFinished?: number;
    submitterPodTemplate?: PodTemplate;
    suspend?: boolean;
  };
  status?: {
    jobDeploymentStatus?: string;
    jobStatus?: string;
    jobId?: string;
    rayClusterName?: string;
    reason?: string;
    message?: string;
  };
}

export const RayClusters = defineKind<RayCluster>("ray.io/v1", "RayCluster", "rayclusters");
export const RayJobs = defineKind<RayJob>("ray.io/v1", "RayJob", "rayjobs");

/** The head's template, then each worker group's. */
export function podTemplatesOf({ headGroupSpec, workerGroupSpecs = [] }: RayClusterSpec): PodTemplate[] {
  return [headGroupSpec, ...workerGroupSpecs].map(({ template }) => template);
}

export function headServiceName({ metadata, spec }: RayCluster): string {
  return spec.headGroupSpec.headService?.metadata?.name ?? `${metadata.name}-head-svc`;
}

/** The Secret that holds a token-authenticated cluster's token, under `RAY_TOKEN_KEY`. */
export function tokenSecretName({ metadata, spec }: RayCluster): string {
  return spec.authOptions?.secretName ?? metadata.name;
}

export const RAY_TOKEN_KEY = "auth_token";
