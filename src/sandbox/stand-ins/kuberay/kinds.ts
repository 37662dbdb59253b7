// The stand-in's own reading of KubeRay's API. It shares none with the part that it tests.
import type { PodTemplate } from "../../../api/pod.js";
import type { Condition } from "../../../kube/conditions.js";
import { defineKind } from "../../../kube/kind.js";
import type { KubeObject, StringMap } from "../../../kube/objects.js";

export interface GroupSpec {
  template: PodTemplate;
  rayStartParams?: StringMap;
}

export interface WorkerGroupSpec extends GroupSpec {
  groupName: string;
  replicas?: number;
  minReplicas?: number;
  maxReplicas?: number;
  numOfHosts?: number;
  suspend?: boolean;
  scaleStrategy?: { workersToDelete?: string[] };
}

export interface RayCluster extends KubeObject {
  spec: {
    suspend?: boolean;
    rayVersion?: string;
    enableInTreeAutoscaling?: boolean;
    authOptions?: { mode?: string; secretName?: string };
    headGroupSpec: GroupSpec & { headService?: { metadata?: { name?: string } } };
    workerGroupSpecs?: WorkerGroupSpec[];
  };
  status?: { conditions?: Condition[]; [field: string]: unknown };
}

export interface RayJob extends KubeObject {
  spec: {
    entrypoint?: string;
    runtimeEnvYAML?: string;
    clusterSelector?: StringMap;
    rayClusterSpec?: RayCluster["spec"];
    submitterPodTemplate?: PodTemplate;
    shutdownAfterJobFinishes?: boolean;
    activeDeadlineSeconds?: number;
    ttlSecondsAfterFinished?: number;
    suspend?: boolean;
  };
  status?: Partial<
    Record<
      | "jobDeploymentStatus"
      | "jobStatus"
      | "jobId"
      | "rayClusterName"
      | "dashboardURL"
      | "reason"
      | "message"
      | "startTime"
      | "endTime",
      string
    >
  >;
}

export const RayJobs = defineKind<RayJob>("ray.io/v1", "RayJob", "rayjobs");
export const RayClusters = defineKind<RayCluster>("ray.io/v1", "RayCluster", "rayclusters");

export const CLUSTER_LABEL = "ray.io/cluster";
export const NODE_TYPE_LABEL = "ray.io/node-type";
export const GROUP_LABEL = "ray.io/group";
export const ORIGIN_LABELS = { name: "ray.io/originated-from-cr-name", kind: "ray.io/originated-from-crd" };
export const HEAD_GROUP = "headgroup";
export const METRICS_PORT = 8080;
export const RAY_PORTS = { gcs: 6379, dashboard: 8265, client: 10001 };
