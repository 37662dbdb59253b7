import type { Container, PodSpec, PodTemplate, Volume, VolumeMount } from "../../api/pod.js";
import { RAY_PORTS, type RayClusterSpec } from "../../api/ray.js";
import type { StringMap } from "../../kube/objects.js";
import { parseQuantity } from "../../kube/quantity.js";
import { InvalidInputError } from "../../support/errors.js";
import { ANNOTATIONS, MANAGED_LABEL, RESTRICTED } from "../conventions.js";
import { checksTokens, rayVersionOf } from "../images.js";
import { NVIDIA_GPU, type PodGroup } from "./shape.js";
import type { RayClusterOptions } from "./types.js";

export type Placement = Pick<PodSpec, "affinity" | "nodeSelector">;

/** Annotations with this prefix configure a v1beta2 wrapper, and mean nothing on the objects that it holds. */
export const WRAPPER_TUNING_PREFIX = "workload.codeflare.dev.appwrapper/";

export const DEFAULT_RAY_VERSION = "2.55.1";
export const AUTOSCALER_SIZE = { cpu: "500m", memory: "512Mi" };

// Open Data Hub publishes the cluster's trusted CAs in this ConfigMap. Elsewhere it is absent, and optional.
const CA_BUNDLES = [
  { name: "odh-trusted-ca-cert", key: "ca-bundle.crt", path: "odh-trusted-ca-bundle.crt" },
  { name: "odh-ca-cert", key: "odh-ca-bundle.crt", path: "odh-ca-bundle.crt" },
];
const CA_VOLUMES: Volume[] = CA_BUNDLES.map(({ name, key, path }) => ({
  name,
  configMap: { name: "odh-trusted-ca-bundle", optional: true, items: [{ key, path }] },
}));
export const CA_VOLUME_NAMES = CA_BUNDLES.map(({ name }) => name);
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
  const rayVersion = options.rayVersion ?? rayVersionOf(options.image);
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
      securityContext: options.enableAutoscaling ? securityContextOf(options) : undefined,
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

/** The cluster's labels and annotations: the user's own, and those that carry options to the operator. */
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
    annotations: { ...innerAnnotations(options), ...Object.fromEntries(carried) },
  };
}

function innerAnnotations({ annotations = {} }: RayClusterOptions): StringMap {
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => !key.startsWith(WRAPPER_TUNING_PREFIX)));
}

function authOptions({ auth = "token" }: RayClusterOptions, rayVersion: string): RayClusterSpec["authOptions"] {
  if (auth !== "token") return undefined;
  if (checksTokens(rayVersion)) return { mode: "token" };
  throw new InvalidInputError(`auth: Ray ${rayVersion} has no token authentication, which came with 2.52`, {
    hint: "Use a newer image, set ray_version if the tag misleads, or use --auth oauth on OpenShift.",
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

function securityContextOf({ runAsRoot }: RayClusterOptions): Container["securityContext"] {
  return runAsRoot ? undefined : RESTRICTED;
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
    env: Object.entries(variables).map(([name, value]) =>
      typeof value === "string" ? { name, value } : { name, valueFrom: value },
    ),
    envFrom: options.secrets?.map((name) => ({ secretRef: { name } })),
    resources: { requests, limits },
    securityContext: securityContextOf(options),
    lifecycle: { preStop: { exec: { command: ["/bin/sh", "-c", "ray stop"] } } },
    volumeMounts: [...((options.volumeMounts ?? []) as object[] as VolumeMount[]), ...CA_MOUNTS],
  };
  return {
    metadata: options.annotations && { annotations: innerAnnotations(options) },
    spec: {
      ...placement,
      containers: [ray],
      // OpenShift runs a pod under a uid of its own, which needs this group to enter the home directory of Ray's
      // images.
      securityContext: container.image?.startsWith("rayproject/") ? { supplementalGroups: [100] } : undefined,
      volumes: [...((options.volumes ?? []) as object[] as Volume[]), ...CA_VOLUMES],
      tolerations,
      imagePullSecrets: options.imagePullSecrets?.map((name) => ({ name })),
      priorityClassName: options.dispatchPriority,
    },
  };
}
