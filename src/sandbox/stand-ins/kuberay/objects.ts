// What KubeRay makes of a RayCluster.
import type { Service } from "../../../api/core.js";
import type { Container, EnvVar, Pod } from "../../../api/pod.js";
import { isConditionTrue } from "../../../kube/conditions.js";
import { controllerReference, type Stored } from "../../../kube/objects.js";
import type { StatusReport } from "../../../runtime/index.js";
import { sum } from "../../../support/collections.js";
import {
  CLUSTER_LABEL,
  GROUP_LABEL,
  type GroupSpec,
  HEAD_GROUP,
  METRICS_PORT,
  NODE_TYPE_LABEL,
  RAY_PORTS,
  type RayCluster,
} from "./kinds.js";
import type { Release } from "./releases.js";

export interface Group extends GroupSpec {
  readonly name: string;
  readonly size: number;
  /** Pods that the autoscaler wants gone. */
  readonly doomed?: readonly string[] | undefined;
}

const UNBOUNDED = 2 ** 31 - 1;

/** The head's group first. */
export function groupsOf({ spec }: RayCluster): Group[] {
  const workers = (spec.workerGroupSpecs ?? []).map((group) => {
    const { groupName, replicas = 0, minReplicas = 0, maxReplicas = UNBOUNDED, numOfHosts = 1 } = group;
    const size = group.suspend ? 0 : Math.min(maxReplicas, Math.max(minReplicas, replicas)) * numOfHosts;
    return { ...group, name: groupName, size, doomed: group.scaleStrategy?.workersToDelete };
  });
  return [{ ...spec.headGroupSpec, name: HEAD_GROUP, size: 1 }, ...workers];
}

/** KubeRay keeps the last 50 characters of a name, and sees that they start with a letter. */
function shortened(name: string): string {
  return name.slice(-50).replace(/^[^a-z]/, "r");
}

export function tokenSecretName({ metadata, spec: { authOptions } }: RayCluster): string | undefined {
  return authOptions?.mode === "token" ? (authOptions.secretName ?? shortened(metadata.name)) : undefined;
}

/** The container with the variables that the cluster's token auth needs, unless it sets them itself. */
export function withTokenAuth(cluster: RayCluster, container: Container): Container {
  const secret = tokenSecretName(cluster);
  if (!secret) return container;
  const { env = [] } = container;
  const auth: EnvVar[] = [
    { name: "RAY_AUTH_MODE", value: "token" },
    { name: "RAY_AUTH_TOKEN", valueFrom: { secretKeyRef: { name: secret, key: "auth_token" } } },
  ];
  return { ...container, env: [...env, ...auth.filter(({ name }) => !env.some((own) => own.name === name))] };
}

export function headService(
  { metadata: { name, namespace }, spec: { headGroupSpec } }: RayCluster,
  release: Release,
): Service {
  const usual = release.wholeServiceName ? `${name}-head-svc` : shortened(`${name}-head-svc`);
  const declared = headGroupSpec.template.spec.containers[0]?.ports ?? [];
  const named = declared.map(({ name, containerPort }) => [name ?? `${containerPort}-port`, containerPort] as const);
  const ports = { metrics: METRICS_PORT, ...(named.length > 0 ? Object.fromEntries(named) : RAY_PORTS) };
  const selector = { [CLUSTER_LABEL]: name, [NODE_TYPE_LABEL]: "head" };
  return {
    metadata: { name: headGroupSpec.headService?.metadata?.name ?? usual, namespace, labels: selector },
    spec: {
      clusterIP: "None",
      selector,
      ports: Object.entries(ports).map(([name, port]) => ({ name, port, targetPort: port, protocol: "TCP" })),
    },
  };
}

export function podFor(cluster: Stored<RayCluster>, { name: group, template }: Group, release: Release): Pod {
  const { name, namespace } = cluster.metadata;
  const isHead = group === HEAD_GROUP;
  const address = {
    name: "FQ_RAY_IP",
    value: `${headService(cluster, release).metadata.name}.${namespace}.svc.cluster.local`,
  };
  const withEnv = (container: Container, ...env: EnvVar[]): Container => ({
    ...container,
    env: [...(container.env ?? []), ...env],
  });
  const own = { [CLUSTER_LABEL]: name, [NODE_TYPE_LABEL]: isHead ? "head" : "worker", [GROUP_LABEL]: group };
  return {
    metadata: {
      name: "",
      generateName: isHead ? `${name.slice(0, 50)}-head-` : `${`${name}-${group}`.slice(0, 50).toLowerCase()}-worker-`,
      namespace,
      labels: { ...template.metadata?.labels, ...own, "ray.io/is-ray-node": "yes" },
      annotations: template.metadata?.annotations,
      ownerReferences: [controllerReference(cluster)],
    },
    spec: {
      ...template.spec,
      initContainers: template.spec.initContainers?.map((container) => withEnv(container, address)),
      containers: template.spec.containers.map((container, i) =>
        i ? container : withTokenAuth(cluster, withEnv(container, address)),
      ),
    },
  };
}

export function statusFor(cluster: RayCluster, pods: readonly Pod[], release: Release): StatusReport<RayCluster> {
  const { spec, metadata } = cluster;
  const isReady = (pod: Pod | undefined): boolean => isConditionTrue(pod?.status?.conditions, "Ready");
  const head = pods.find((pod) => pod.metadata.labels?.[NODE_TYPE_LABEL] === "head");
  const workers = pods.filter((pod) => pod !== head);
  const desired = sum(groupsOf(cluster).map(({ size }) => size)) - 1;
  const allReady = !spec.suspend && isReady(head) && workers.length === desired && workers.every(isReady);
  const suspended = Boolean(spec.suspend) && pods.length === 0;
  const provisioned = !suspended && (allReady || isConditionTrue(cluster.status?.conditions, "RayClusterProvisioned"));
  const waiting = head?.status?.containerStatuses?.[0]?.state?.waiting?.reason ?? "ContainersNotReady";
  const service = headService(cluster, release);
  const groups = spec.workerGroupSpecs ?? [];
  const conditions: Array<[string, boolean, string]> = [
    ["HeadPodReady", isReady(head), isReady(head) ? "HeadPodRunningAndReady" : head ? waiting : "HeadPodNotFound"],
    [
      "RayClusterProvisioned",
      provisioned,
      provisioned ? "AllPodRunningAndReadyFirstTime" : "RayClusterPodsProvisioning",
    ],
    ["RayClusterSuspending", Boolean(spec.suspend) && !suspended, "RayClusterSuspending"],
    ["RayClusterSuspended", suspended, "RayClusterSuspended"],
  ];
  const common = {
    // As in KubeRay, `ready` stays after a pod has died.
    state: suspended ? "suspended" : allReady ? "ready" : cluster.status?.state,
    observedGeneration: metadata.generation,
    head: { podIP: head?.status?.podIP },
    endpoints: Object.fromEntries(service.spec?.ports?.map(({ name, port }) => [name, String(port)]) ?? []),
    // Go leaves a zero out.
    desiredWorkerReplicas: desired || undefined,
    availableWorkerReplicas: workers.filter(({ status }) => status?.phase === "Running").length || undefined,
    minWorkerReplicas: sum(groups.map(({ minReplicas = 0 }) => minReplicas)) || undefined,
    maxWorkerReplicas: Math.min(UNBOUNDED, sum(groups.map(({ maxReplicas = UNBOUNDED }) => maxReplicas))) || undefined,
  };
  if (!release.fullStatus) return common;
  return {
    ...common,
    head: { ...common.head, podName: head?.metadata.name, serviceName: service.metadata.name },
    readyWorkerReplicas: workers.filter(isReady).length || undefined,
    conditions: conditions.map(([type, holds, reason]) => ({ type, status: holds ? "True" : "False", reason })),
  };
}
