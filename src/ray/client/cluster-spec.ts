import type { Container, PodSpec, PodTemplate, Volume, VolumeMount } from "../../api/pod.js";
import { RAY_PORTS, type RayClusterSpec } from "../../api/ray.js";
import type { StringMap } from "../../kube/objects.js";
import { parseQuantity } from "../../kube/quantity.js";
import { InvalidInputError } from "../../support/errors.js";
import { ANNOTATIONS, MANAGED_LABEL } from "../conventions.js";
import { NVIDIA_GPU, type PodGroup } from "./shape.js";
import type { RayClusterOptions } from "./types.js";

export type Placement = Pick<PodSpec, "affinity" | "nodeSelector">;

const DEFAULT_RAY_VERSION = "2.55.1";
const AUTOSCALER_SIZE = { cpu: "500m", memory: "512Mi" };

// Open Data Hub publishes the cluster's trusted CAs in this ConfigMap. Elsewhere it is absent, and optional.
const CA_BUNDLES = [
  { name: "odh-trusted-ca-cert", key: "ca-bundle.crt", path: "odh-trusted-ca-bundle.crt" },
  { name: "odh-ca-cert", key: "odh-ca-bundle.crt", path: "odh-ca-bundle.crt" },
];
const CA_VOLUMES: Volume[] = CA_BUNDLES.map(({ name, key, path }) => ({
  name,
  configMap: { name: "odh-trusted-ca-bundle", optional: true, items: [{ key, path }] },
}));
const CA_MOUNTS: VolumeMount[] = CA_BUNDLES.flatMap(({ name, path }) =>
  ["/etc/pki/tls/certs", "/etc/ssl/certs"].map((folder) => ({ name, mountPath: `${folder}/${path}`, subPath: path })),
);

/** `placements` go with `groups`, by position. */
export function clusterSpec(
  options: RayClusterOptions,
  groups: readonly [PodGroup, ...PodGroup[]],
  placements: readonly Placement[],
): RayClusterSpec {
  const [head, ...workers] = groups;
  const rayVersion = options.rayVersion ?? /:(\d+\.\d+\.\d+)[^/]*$/.exec(options.image ?? "")?.[1];
  const flavour = groups.some(({ limits }) => NVIDIA_GPU in limits) ? "-gpu" : "";
  const image = options.image ?? `rayproject/ray:${rayVersion ?? DEFAULT_RAY_VERSION}${flavour}`;
  const ports = (["gcs", "dashboard", "client"] as const).map((name) => ({ name, containerPort: RAY_PORTS[name] }));
  return {
    rayVersion: rayVersion ?? DEFAULT_RAY_VERSION,
    authOptions: authOptions(options, rayVersion ?? DEFAULT_RAY_VERSION),
    enableInTreeAutoscaling: options.enableAutoscaling ?? false,
    autoscalerOptions: {
      upscalingMode: "Default",
      idleTimeoutSeconds: 60,
      resources: { requests: AUTOSCALER_SIZE, limits: AUTOSCALER_SIZE },
    },
    gcsFaultToleranceOptions: faultTolerance(options),
    headGroupSpec: {
      serviceType: "ClusterIP",
      enableIngress: false,
      rayStartParams: { "dashboard-host": "0.0.0.0", ...startParams(head) },
      template: podTemplate(options, head, { name: "ray-head", image, ports }, placements[0]),
    },
    workerGroupSpecs: workers.map((group, index) => ({
      groupName: group.name,
      replicas: group.replicas,
      minReplicas: group.minReplicas,
      maxReplicas: group.maxReplicas,
      rayStartParams: startParams(group),
      template: podTemplate(options, group, { name: "machine-learning", image }, placements[index + 1]),
    })),
  };
}

/** The user's own, and those that carry options to the operator. */
export function clusterMarks(options: RayClusterOptions): { labels: StringMap; annotations: StringMap } {
  const { auth, localInteractive, ingressDomain, ingressOptions, idleTimeout } = options;
  const carried = Object.entries({
    [ANNOTATIONS.auth]: auth === "token" ? undefined : auth,
    [ANNOTATIONS.clientAccess]: localInteractive?.toString(),
    [ANNOTATIONS.ingressDomain]: ingressDomain,
    [ANNOTATIONS.ingresses]: ingressOptions?.ingresses?.length ? JSON.stringify(ingressOptions.ingresses) : undefined,
    [ANNOTATIONS.idleTimeout]: idleTimeout,
  }).flatMap(([key, value]) => (value === undefined ? [] : [[key, value] as const]));
  return {
    labels: { [MANAGED_LABEL]: "true", ...options.labels },
    annotations: { ...options.annotations, ...Object.fromEntries(carried) },
  };
}

function authOptions({ auth = "token" }: RayClusterOptions, rayVersion: string): RayClusterSpec["authOptions"] {
  if (auth !== "token") return undefined;
  const [major = 0, minor = 0] = rayVersion.split(".").map((part) => Number.parseInt(part, 10));
  if (major > 2 || (major === 2 && minor >= 52)) return { mode: "token" };
  throw new InvalidInputError(`auth: Ray ${rayVersion} has no token authentication, which came with 2.52`, {
    hint: "Use a newer image, or --auth oauth on OpenShift. --auth none leaves the dashboard open to anyone.",
  });
}

function faultTolerance(options: RayClusterOptions): RayClusterSpec["gcsFaultToleranceOptions"] {
  const { enableGcsFt, redisAddress, redisPasswordSecret, externalStorageNamespace } = options;
  if (!enableGcsFt) return undefined;
  if (!redisAddress) throw new InvalidInputError("enableGcsFt needs redisAddress");
  const redisPassword = redisPasswordSecret && { valueFrom: { secretKeyRef: redisPasswordSecret } };
  return { redisAddress, redisPassword, externalStorageNamespace };
}

function startParams({ limits, rayResources }: PodGroup): StringMap {
  const { GPU = 0, ...others } = rayResources;
  return {
    block: "true",
    "num-cpus": String(Math.max(1, Math.floor(parseQuantity(limits.cpu ?? 1)))),
    "num-gpus": String(GPU),
    // KubeRay pastes this into a shell command.
    resources: `"${JSON.stringify(others).replace(/["\\$`]/g, "\\$&")}"`,
  };
}

function podTemplate(
  options: RayClusterOptions,
  { requests, limits, tolerations }: PodGroup,
  container: Container,
  placement: Placement | undefined,
): PodTemplate {
  const variables = { ...options.envs, RAY_USAGE_STATS_ENABLED: options.enableUsageStats ? "1" : "0" };
  const ray: Container = {
    ...container,
    imagePullPolicy: "Always",
    env: Object.entries(variables).map(([name, value]) => ({ name, value })),
    resources: { requests, limits },
    lifecycle: { preStop: { exec: { command: ["/bin/sh", "-c", "ray stop"] } } },
    volumeMounts: [...((options.volumeMounts ?? []) as object[] as VolumeMount[]), ...CA_MOUNTS],
  };
  return {
    metadata: options.annotations && { annotations: options.annotations },
    spec: {
      ...placement,
      containers: [ray],
      volumes: [...((options.volumes ?? []) as object[] as Volume[]), ...CA_VOLUMES],
      tolerations,
      imagePullSecrets: options.imagePullSecrets?.map((name) => ({ name })),
      priorityClassName: options.dispatchPriority,
    },
  };
}
