// The objects that serve one model.
import { type PersistentVolumeClaim, PersistentVolumeClaims } from "../../api/core.js";
import { type InferenceService, InferenceServices, type ServingRuntime, ServingRuntimes } from "../../api/kserve.js";
import type { Container, KeyReference, ResourceRequirements } from "../../api/pod.js";
import { manifest } from "../../kube/kind.js";
import { fitName } from "../../kube/names.js";
import type { KubeObject, Manifest, ObjectMeta, StringMap } from "../../kube/objects.js";
import { parseQuantity } from "../../kube/quantity.js";
import { InvalidInputError } from "../../support/errors.js";
import { type NimModel, REGISTRY } from "../model.js";
import { DASHBOARD_LABEL, KEY_VARIABLE, MANAGED_LABEL, PLACEHOLDER, SERVING_PORT } from "../serving-runtime.js";
import { requireName } from "./account.js";
import type { NimDeployOptions } from "./types.js";

/** Marks what `deploy` made. `undeploy` deletes no runtime, claim or Secret without it. */
const DEPLOYED_LABEL = "slipway.dev/nim-deployed";

/** KServe appends "-predictor" and more to make the names of Services. */
const MAX_NAME_LENGTH = 45;
const PROBE_SECONDS = 10;

/** The Secrets that the pod uses. An air-gapped one needs neither. */
export interface Credentials {
  readonly key?: KeyReference | undefined;
  readonly pullSecret?: string | undefined;
}

export interface Target {
  readonly name: string;
  readonly namespace: string;
  readonly model: string;
  readonly tag: string;
  readonly image: string;
  readonly claim: string;
}

export function resolveTarget(options: NimDeployOptions, models: readonly NimModel[], namespace: string): Target {
  requireName(
    "model",
    options.model,
    models.map(({ name }) => name),
  );
  const model = models.find(({ name }) => name === options.model) as NimModel;
  const tag = options.tag ?? model.latestTag;
  requireName(`${model.name} tag`, tag, [...new Set([model.latestTag, ...model.tags])].filter(Boolean));

  const derived = model.name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^(?![a-z])/, "nim-")
    .replace(/-$/, "");
  const name = options.name ?? fitName(derived, MAX_NAME_LENGTH);
  if (name.length > MAX_NAME_LENGTH || !/^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(name)) {
    throw new InvalidInputError(
      `name: "${name}" must be up to ${MAX_NAME_LENGTH} lower-case letters, digits and dashes, starting with a letter`,
    );
  }
  for (const field of ["gpus", "replicas"] as const) {
    const count = options[field] ?? 1;
    if (!Number.isInteger(count) || count < 0)
      throw new InvalidInputError(`${field}: ${count} is not a whole number, 0 or more`);
  }
  for (const field of ["cpu", "memory", "storageSize"] as const) parseQuantity(options[field] ?? 1, field);

  const image = `${(options.registry ?? REGISTRY).replace(/\/$/, "")}/${model.namespace}/${model.name}:${tag}`;
  return { name, namespace, model: model.name, tag, image, claim: options.claim ?? cacheName(name) };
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

/** The claim that a model gets unless it brings one. */
export function cacheName(name: string): string {
  return `${PLACEHOLDER.claim}-${name}`;
}

export function claimFor({ claim, namespace }: Target, options: NimDeployOptions): PersistentVolumeClaim & Manifest {
  return manifest(PersistentVolumeClaims, {
    metadata: deployedMetadata(claim, namespace, MANAGED_LABEL, { "dashboard.opendatahub.io/nim-pvc": "true" }),
    spec: {
      accessModes: ["ReadWriteOnce"],
      storageClassName: options.storageClass,
      resources: { requests: { storage: options.storageSize ?? "50Gi" } },
    },
  });
}

export function runtimeFor(
  target: Target,
  base: ServingRuntime,
  credentials: Credentials,
  options: NimDeployOptions,
): ServingRuntime & Manifest {
  const probe = { httpGet: { path: "/v1/health/ready", port: SERVING_PORT }, periodSeconds: PROBE_SECONDS };
  const startupSeconds = (options.startupTimeoutMs ?? 30 * 60_000) / 1000;
  const fill = (container: Container): Container => ({
    ...container,
    image: target.image,
    resources: undefined,
    env: container.env?.map((variable) =>
      variable.name === KEY_VARIABLE ? { name: KEY_VARIABLE, valueFrom: { secretKeyRef: credentials.key } } : variable,
    ),
    volumeMounts: container.volumeMounts?.map((mount) =>
      mount.name === PLACEHOLDER.claim ? { ...mount, subPath: options.subPath } : mount,
    ),
    startupProbe: { ...probe, failureThreshold: Math.max(1, Math.ceil(startupSeconds / PROBE_SECONDS)) },
    readinessProbe: probe,
  });
  return manifest(ServingRuntimes, {
    metadata: deployedMetadata(target.name, target.namespace, base.metadata.labels, base.metadata.annotations),
    spec: {
      ...base.spec,
      supportedModelFormats: [{ name: target.model, version: target.tag, autoSelect: false, priority: 1 }],
      imagePullSecrets: credentials.pullSecret ? [{ name: credentials.pullSecret }] : undefined,
      containers: base.spec.containers.map((container, index) => (index === 0 ? fill(container) : container)),
      volumes: base.spec.volumes?.map((volume) =>
        volume.name === PLACEHOLDER.claim
          ? { name: volume.name, persistentVolumeClaim: { claimName: target.claim } }
          : volume,
      ),
    },
  });
}

export function serviceFor(
  target: Target,
  base: ServingRuntime,
  options: NimDeployOptions,
): InferenceService & Manifest {
  const { gpus = 1, replicas = 1, cpu, memory, env = {}, nodeSelector, tolerations } = options;
  const sized = (side: keyof ResourceRequirements): ResourceRequirements["limits"] => ({
    ...base.spec.containers[0]?.resources?.[side],
    ...(cpu && { cpu }),
    ...(memory && { memory }),
    "nvidia.com/gpu": String(gpus),
  });
  return manifest(InferenceServices, {
    metadata: deployedMetadata(target.name, target.namespace, DASHBOARD_LABEL, {
      "serving.kserve.io/deploymentMode": "RawDeployment",
    }),
    spec: {
      predictor: {
        minReplicas: replicas,
        maxReplicas: replicas,
        nodeSelector,
        tolerations: tolerations && [...tolerations],
        model: {
          modelFormat: { name: target.model },
          runtime: target.name,
          resources: { requests: sized("requests"), limits: sized("limits") },
          env: Object.entries(env).map(([name, value]) => ({ name, value: String(value) })),
        },
      },
    },
  });
}
