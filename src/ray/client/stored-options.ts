// Recovers the options that a stored cluster was made from, and compares two sets of options. Pure.
import { MACHINE_TYPES_LABEL, MARKET_ANNOTATION } from "../../api/appwrapper.js";
import { NODE_TYPE_LABEL } from "../../api/core.js";
import type { PodTemplate, ResourceList } from "../../api/pod.js";
import { podTemplatesOf, type RayCluster, type WorkerGroupSpec } from "../../api/ray.js";
import type { KubeObject, StringMap } from "../../kube/objects.js";
import { isRecord, type JsonObject, tryParseJson } from "../../support/json.js";
import { annotationOf } from "../conventions.js";
import { rayVersionOf } from "../images.js";
import { CA_VOLUME_NAMES, DEFAULT_RAY_VERSION, WRAPPER_TUNING_PREFIX } from "./cluster-spec.js";
import { PRIORITY_CLASS_LABEL } from "./manifests.js";
import { snakeCase } from "./options.js";
import { defaultGroupName, NVIDIA_GPU } from "./shape.js";
import type { RayClusterOptions } from "./types.js";

// What Slipway, its webhook and the queues add to a cluster by themselves.
const ADDED_VARIABLE = /^RAY_(USAGE_STATS_ENABLED|AUTH_MODE|AUTH_TOKEN|USE_TLS|TLS_\w+)$/;
const ADDED_VOLUMES = [...CA_VOLUME_NAMES, "ca-vol", "server-cert", "proxy-tls-secret", "proxy-cookie-secret"];
const ADDED_KEY = /^(slipway\.dev|ray\.io|ray\.openshift\.ai|kueue\.x-k8s\.io|kubectl\.kubernetes\.io)\//;

/**
 * The options of a stored cluster. `holder` is its wrapper if it has one, and otherwise the cluster itself. An option
 * that is not set is left out.
 */
export function optionsOf(cluster: RayCluster, holder: KubeObject): RayClusterOptions {
  const { metadata, spec } = cluster;
  const { spec: pod } = spec.headGroupSpec.template;
  const [ray] = pod.containers;
  const isAdded = ({ name }: { name: string }): boolean => ADDED_VOLUMES.includes(name);
  const isPrepared = annotationOf(cluster, "preparedBy") !== undefined;
  const variables = ray?.env?.filter(({ name }) => !ADDED_VARIABLE.test(name) || (!isPrepared && name.includes("TLS")));
  const groups = (spec.workerGroupSpecs ?? []).map((group) => ({
    name: group.groupName,
    ...workersOf(cluster, group),
  }));
  const [{ name: firstName, ...first } = { name: "" }] = groups;
  const tuning = Object.entries(holder.metadata.annotations ?? {}).filter(([key]) =>
    key.startsWith(WRAPPER_TUNING_PREFIX),
  );
  const ingresses = tryParseJson(annotationOf(cluster, "ingresses") ?? "");
  const redis = spec.gcsFaultToleranceOptions;
  const options: { [Name in keyof RayClusterOptions]?: unknown } = {
    name: metadata.name,
    image: ray?.image,
    rayVersion: spec.rayVersion === (rayVersionOf(ray?.image) ?? DEFAULT_RAY_VERSION) ? undefined : spec.rayVersion,
    ...sizeOf("head", spec.headGroupSpec.template),
    ...(groups.length === 1 && firstName === defaultGroupName(metadata.name) ? first : { workerGroups: groups }),
    envs: Object.fromEntries(variables?.map(({ name, value, valueFrom }) => [name, valueFrom ?? value ?? ""]) ?? []),
    secrets: ray?.envFrom?.flatMap(({ secretRef }) => secretRef?.name ?? []),
    runAsRoot: !ray?.securityContext?.runAsNonRoot,
    imagePullSecrets: pod.imagePullSecrets?.map(({ name }) => name),
    volumes: pod.volumes?.filter((volume) => !isAdded(volume)),
    volumeMounts: ray?.volumeMounts?.filter((mount) => !isAdded(mount)),
    labels: usersOwn(metadata.labels),
    annotations: { ...usersOwn(metadata.annotations), ...Object.fromEntries(tuning) },
    priorityClass: holder.metadata.labels?.[PRIORITY_CLASS_LABEL],
    dispatchPriority: pod.priorityClassName,
    machineTypes:
      holder.metadata.labels?.[MACHINE_TYPES_LABEL]?.split("_") ??
      podTemplatesOf(spec).flatMap((template) => template.spec.nodeSelector?.[NODE_TYPE_LABEL] ?? []),
    market:
      holder.metadata.annotations?.[MARKET_ANNOTATION] ??
      spec.headGroupSpec.template.metadata?.annotations?.[MARKET_ANNOTATION],
    idleTimeout: annotationOf(cluster, "idleTimeout"),
    auth: annotationOf(cluster, "auth") ?? "token",
    localInteractive: annotationOf(cluster, "clientAccess"),
    ingressDomain: annotationOf(cluster, "ingressDomain"),
    ingressOptions: ingresses && { ingresses },
    enableAutoscaling: spec.enableInTreeAutoscaling,
    enableGcsFt: redis !== undefined,
    redisAddress: redis?.redisAddress,
    redisPasswordSecret: redis?.redisPassword?.valueFrom?.secretKeyRef,
    externalStorageNamespace: redis?.externalStorageNamespace,
    enableUsageStats: ray?.env?.some(({ name, value }) => name === "RAY_USAGE_STATS_ENABLED" && value === "1"),
  };
  return onlySet(options) as object as RayClusterOptions;
}

function workersOf(
  { spec }: RayCluster,
  { replicas, minReplicas, maxReplicas, template }: WorkerGroupSpec,
): JsonObject {
  const range = spec.enableInTreeAutoscaling && { minWorkers: minReplicas, maxWorkers: maxReplicas };
  return onlySet({ numWorkers: replicas, ...range, ...sizeOf("worker", template) });
}

function sizeOf(role: "head" | "worker", { spec }: PodTemplate): JsonObject {
  const { requests = {}, limits = {} }: Record<string, ResourceList | undefined> = { ...spec.containers[0]?.resources };
  const { cpu, memory, [NVIDIA_GPU]: gpus, ...others } = limits;
  return {
    [`${role}CpuRequests`]: requests.cpu,
    [`${role}CpuLimits`]: cpu,
    [`${role}MemoryRequests`]: requests.memory,
    [`${role}MemoryLimits`]: memory,
    [`${role}Gpus`]: gpus,
    [`${role}ExtendedResourceRequests`]: others,
    [`${role}Tolerations`]: spec.tolerations?.filter(({ key = "" }) => !ADDED_KEY.test(key)),
  };
}

function usersOwn(marks: StringMap = {}): StringMap {
  return Object.fromEntries(Object.entries(marks).filter(([key]) => !ADDED_KEY.test(key)));
}

function onlySet(options: JsonObject): JsonObject {
  const isEmpty = (value: unknown): boolean => typeof value === "object" && Object.keys(value ?? {}).length === 0;
  return Object.fromEntries(
    Object.entries(options).filter(([, value]) => value !== undefined && value !== false && !isEmpty(value)),
  );
}

/** One line for each option that differs, such as `num_workers: 1 -> 2`. It shows no variable's value. */
export function changesBetween(before: RayClusterOptions, after: RayClusterOptions): string[] {
  const [was, is] = [flatten(before), flatten(after)];
  return [...new Set([...was.keys(), ...is.keys()])].flatMap((name) => {
    const [from, to] = [was.get(name), is.get(name)];
    if (from === to) return [];
    if (to === undefined) return `${name}: removed`;
    if (name.startsWith("envs.")) return `${name}: ${from === undefined ? "added" : "changed"}`;
    return `${name}: ${from ?? "none"} -> ${to}`;
  });
}

function flatten({ workerGroups = [], ...options }: RayClusterOptions): Map<string, string> {
  const text = (value: unknown): string =>
    Array.isArray(value)
      ? value.map(text).join(",")
      : isRecord(value)
        ? JSON.stringify(Object.fromEntries(Object.entries(value).sort()))
        : String(value);
  const entries = (prefix: string, fields: object): Array<[string, string]> =>
    Object.entries(fields).flatMap(([name, value]): Array<[string, string]> => {
      const path = prefix + snakeCase(name);
      return isRecord(value)
        ? Object.entries(value).map(([key, item]) => [`${path}.${key}`, text(item)])
        : [[path, text(value)]];
    });
  return new Map([
    ...entries("", options),
    ...workerGroups.flatMap(({ name, ...group }) => entries(`worker_groups.${name}.`, group)),
  ]);
}
