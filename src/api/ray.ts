// KubeRay's kinds: the fields that Slipway reads or writes. Others pass through untouched.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { Container, EnvVar, KeyReference, PodTemplate } from "./pod.js";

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
  autoscalerOptions?: Pick<Container, "env" | "resources" | "volumeMounts" | "securityContext"> & {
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
    availableWorkerReplicas?: number;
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

/** Up to 1.3, KubeRay cuts a long name unless the spec gives it, so its own report comes first. */
export function headServiceName({ metadata, spec, status }: RayCluster): string {
  return spec.headGroupSpec.headService?.metadata?.name ?? status?.head?.serviceName ?? `${metadata.name}-head-svc`;
}

/** The most characters that KubeRay keeps of a name that it derives. */
export const MAX_DERIVED_NAME = 50;

/** A variable of the head's Ray container. */
export function headVariable({ headGroupSpec }: RayClusterSpec, name: string): EnvVar | undefined {
  return headGroupSpec.template.spec.containers[0]?.env?.findLast((variable) => variable.name === name);
}

/** Where a token-authenticated cluster's token is kept. */
export function tokenReference({ metadata, spec }: RayCluster): KeyReference {
  // KubeRay keeps the end of the name, and sees that it starts with a letter.
  const name = spec.authOptions?.secretName ?? metadata.name.slice(-MAX_DERIVED_NAME).replace(/^[^a-z]/, "r");
  return headVariable(spec, "RAY_AUTH_TOKEN")?.valueFrom?.secretKeyRef ?? { name, key: RAY_TOKEN_KEY };
}

export const RAY_TOKEN_KEY = "auth_token";
