// The objects that serve one model.
import { type AppWrapper, AppWrappers, MACHINE_TYPES_LABEL } from "../../api/appwrapper.js";
import { type PersistentVolumeClaim, PersistentVolumeClaims } from "../../api/core.js";
import {
  ENABLE_AUTH,
  type InferenceService,
  InferenceServices,
  type ServingRuntime,
  ServingRuntimes,
  VISIBILITY_LABEL,
} from "../../api/kserve.js";
import type { Container, EnvVar, KeyReference, PodSpec, Volume } from "../../api/pod.js";
import { manifest } from "../../kube/kind.js";
import { isLabelValue } from "../../kube/names.js";
import type { KubeObject, Manifest, ObjectMeta, StringMap } from "../../kube/objects.js";
import { parseQuantity } from "../../kube/quantity.js";
import { InvalidInputError } from "../../support/errors.js";
import { DASHBOARD_LABEL, KEY_VARIABLE, MANAGED_LABEL, PLACEHOLDER, SERVING_PORT } from "../serving-runtime.js";
import type { Target } from "./target.js";
import type { NimDeployOptions, NimStorageOptions } from "./types.js";

/** Marks what `deploy` made. `undeploy` deletes no runtime, claim or Secret without it. */
export const DEPLOYED_LABEL = "slipway.dev/nim-deployed";

/** On an InferenceService: what requests call its model. */
export const SERVED_NAME_ANNOTATION = "slipway.dev/nim-model";

/** The fsGroup that NVIDIA's own operator uses. */
const FS_GROUP = 2000;
/**
 * The default resources for each GPU. The requests fit the smallest GPU machines of the large clouds, which have 4 CPUs
 * and 16 GiB.
 */
const PER_GPU = { requests: { cpu: 2, gibibytes: 12 }, limits: { cpu: 8, gibibytes: 32 }, sharedGibibytes: 8 };
const PROBE_SECONDS = 10;

/** The Secrets that the pod uses. An air-gapped one needs neither. */
export interface Credentials {
  readonly key?: KeyReference | undefined;
  readonly pullSecret?: string | undefined;
}

/** The facts about the cluster and the Account that a model's objects depend on. */
export interface Platform {
  /** The Account's runtime. */
  readonly base: ServingRuntime;
  readonly credentials: Credentials;
  readonly openShift: boolean;
  /** Whether the platform can put a login in front of a model. */
  readonly authenticates: boolean;
}

export function validate(
  options: Omit<NimDeployOptions, "profile">,
  { authenticates }: Pick<Platform, "authenticates">,
): void {
  const { gpus = 1, replicas = 1, machineTypes, expose, allowUnauthenticated } = options;
  if (!Number.isInteger(gpus) || gpus < 0)
    throw new InvalidInputError(`gpus: ${gpus} is not a whole number, 0 or more`);
  if (!Number.isInteger(replicas) || replicas < 1) {
    throw new InvalidInputError(`replicas: ${replicas} is not a whole number, 1 or more`, {
      hint: "KServe would run one replica anyway. To download a model without serving it, use: slipway nim cache",
    });
  }
  for (const field of ["cpu", "memory", "sharedMemory", "storageSize"] as const)
    parseQuantity(options[field] ?? 1, field);
  if (machineTypes && (machineTypes.length !== 1 || !isLabelValue(machineTypes[0] || " ")))
    throw new InvalidInputError('machineTypes: give one instance type, or "auto"');
  if (allowUnauthenticated && !expose) throw new InvalidInputError("allowUnauthenticated: applies only with expose");
  if (expose && !authenticates && !allowUnauthenticated) {
    throw new InvalidInputError("expose: this cluster has no Open Data Hub to put a login in front of the model", {
      hint: "If anyone who reaches the cluster's ingress may use the model, add --allow-unauthenticated.",
    });
  }
}

/** A new volume belongs to root, and a NIM does not run as root. OpenShift sets a group itself, and refuses any other. */
export function podSecurity({ openShift }: Pick<Platform, "openShift">): PodSpec["securityContext"] {
  return openShift ? undefined : { fsGroup: FS_GROUP, fsGroupChangePolicy: "OnRootMismatch" };
}

export function variables(env: NimDeployOptions["env"] = {}): EnvVar[] {
  return Object.entries(env).map(([name, value]) => ({ name, value: String(value) }));
}

export function deployedMetadata(
  name: string,
  namespace: string,
  labels?: StringMap,
  annotations?: StringMap,
): ObjectMeta {
  return { name, namespace, labels: { ...labels, [DEPLOYED_LABEL]: "true" }, annotations };
}

export function wasDeployed({ metadata }: KubeObject): boolean {
  return metadata.labels?.[DEPLOYED_LABEL] === "true";
}

export function claimFor({ claim, namespace }: Target, options: NimStorageOptions): PersistentVolumeClaim & Manifest {
  return manifest(PersistentVolumeClaims, {
    metadata: deployedMetadata(claim, namespace, MANAGED_LABEL, { "dashboard.opendatahub.io/nim-pvc": "true" }),
    spec: {
      accessModes: ["ReadWriteOnce"],
      storageClassName: options.storageClass,
      resources: { requests: { storage: options.storageSize ?? "50Gi" } },
    },
  });
}

function cacheVolume({ claim }: Target): Volume {
  return { name: PLACEHOLDER.claim, persistentVolumeClaim: { claimName: claim } };
}

/** The Account's runtime with this model's image, key and cache filled in. */
export function podFor(
  target: Target,
  { base, credentials }: Platform,
): Pick<PodSpec, "containers" | "volumes" | "imagePullSecrets"> {
  const fill = (container: Container): Container => ({
    ...container,
    image: target.image,
    resources: undefined,
    env: container.env?.map((variable) =>
      variable.name === KEY_VARIABLE ? { name: KEY_VARIABLE, valueFrom: { secretKeyRef: credentials.key } } : variable,
    ),
    volumeMounts: container.volumeMounts?.map((mount) =>
      mount.name === PLACEHOLDER.claim ? { ...mount, subPath: target.subPath } : mount,
    ),
  });
  return {
    imagePullSecrets: credentials.pullSecret ? [{ name: credentials.pullSecret }] : undefined,
    containers: base.spec.containers.map((container, index) => (index === 0 ? fill(container) : container)),
    volumes: base.spec.volumes?.map((volume) => (volume.name === PLACEHOLDER.claim ? cacheVolume(target) : volume)),
  };
}

export function runtimeFor(target: Target, platform: Platform, options: NimDeployOptions): ServingRuntime & Manifest {
  const { metadata, spec } = platform.base;
  const probe = { httpGet: { path: "/v1/health/ready", port: SERVING_PORT }, periodSeconds: PROBE_SECONDS };
  const startupSeconds = (options.startupTimeoutMs ?? 30 * 60_000) / 1000;
  const probes = {
    startupProbe: { ...probe, failureThreshold: Math.max(1, Math.ceil(startupSeconds / PROBE_SECONDS)) },
    readinessProbe: probe,
  };
  const sizeLimit = options.sharedMemory ?? `${PER_GPU.sharedGibibytes * (options.gpus || 1)}Gi`;
  const { containers, volumes, imagePullSecrets } = podFor(target, platform);
  return manifest(ServingRuntimes, {
    metadata: deployedMetadata(target.name, target.namespace, metadata.labels, metadata.annotations),
    spec: {
      ...spec,
      supportedModelFormats: [{ name: target.model, version: target.tag, autoSelect: false, priority: 1 }],
      imagePullSecrets,
      containers: containers.map((container, index) => (index === 0 ? { ...container, ...probes } : container)),
      volumes: volumes?.map((volume) =>
        volume.name === "shm" ? { ...volume, emptyDir: { medium: "Memory", sizeLimit } } : volume,
      ),
    },
  });
}

/** `options.profile` is a whole ID here. */
export function serviceFor(target: Target, platform: Platform, options: NimDeployOptions): InferenceService & Manifest {
  const { gpus = 1, replicas = 1, cpu, memory, env, profile, nodeSelector, tolerations, expose } = options;
  const sized = (side: "requests" | "limits"): StringMap => ({
    cpu: cpu ?? String(PER_GPU[side].cpu * (gpus || 1)),
    memory: memory ?? `${PER_GPU[side].gibibytes * (gpus || 1)}Gi`,
    "nvidia.com/gpu": String(gpus),
  });
  // Earlier releases of Open Data Hub read a label, and later ones an annotation.
  const login = expose && !options.allowUnauthenticated ? { [ENABLE_AUTH]: "true" } : undefined;
  return manifest(InferenceServices, {
    metadata: deployedMetadata(
      target.name,
      target.namespace,
      { ...DASHBOARD_LABEL, ...login, [VISIBILITY_LABEL]: expose ? "exposed" : "cluster-local" },
      { ...login, "serving.kserve.io/deploymentMode": "RawDeployment", [SERVED_NAME_ANNOTATION]: target.servedName },
    ),
    spec: {
      predictor: {
        minReplicas: replicas,
        maxReplicas: replicas,
        nodeSelector,
        tolerations: tolerations && [...tolerations],
        securityContext: podSecurity(platform),
        // The runtime has this volume too. It is repeated here so that the capacity part buys machines in the volume's
        // zone.
        volumes: options.machineTypes && [cacheVolume(target)],
        model: {
          modelFormat: { name: target.model },
          runtime: target.name,
          resources: { requests: sized("requests"), limits: sized("limits") },
          env: variables({ ...env, ...(profile && { NIM_MODEL_PROFILE: profile }) }),
        },
      },
    },
  });
}

/** The queue creates the InferenceService once its pods fit, and the machines go back when the wrapper is deleted. */
export function wrapperFor(
  service: InferenceService & Manifest,
  machineTypes: readonly string[],
): AppWrapper & Manifest {
  const { name, namespace = "" } = service.metadata;
  return manifest(AppWrappers, {
    metadata: deployedMetadata(name, namespace, { [MACHINE_TYPES_LABEL]: machineTypes.join("_") }),
    spec: { resources: { GenericItems: [{ generictemplate: service }] } },
  });
}
