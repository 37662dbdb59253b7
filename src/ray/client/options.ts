// Checks options from a program or a file. CodeFlare's names of both generations are accepted beside our own.
import * as z from "zod";
import { MARKETS } from "../../api/appwrapper.js";
import { isDnsLabel, isDnsSubdomain, isLabelKey, isLabelValue } from "../../kube/names.js";
import { tryParseQuantity } from "../../kube/quantity.js";
import { parseDuration } from "../../support/duration.js";
import { InvalidInputError } from "../../support/errors.js";
import { isRecord, type JsonObject } from "../../support/json.js";
import { didYouMean } from "../../support/nearest.js";
import { looseBoolean, looseCount, looseString, parseInput } from "../../support/schema.js";
import { ingressList } from "../ingress-options.js";
import type { RayClusterOptions, RayWorkerOptions } from "./types.js";

type Fields = Readonly<Record<string, z.ZodType>>;

const trimmed = (): z.ZodString => z.string().trim().min(1, "is empty");
const text = looseString(trimmed());
const flag = looseBoolean();
const count = looseCount().refine((value) => value < 2 ** 31, "is too large");
const label = looseString(trimmed().refine(isDnsLabel, "must be lower-case letters, digits and hyphens"));
const objectName = looseString(trimmed().refine(isDnsSubdomain, "must be lower-case letters, digits, - and ."));
const labelValue = looseString(z.string().trim().refine(isLabelValue, "is not a valid label value"));
const key = z.string().refine(isLabelKey, "is not a valid key");
const word = <const T extends string>(...words: T[]): z.ZodType<T> =>
  z.preprocess((value) => String(value).trim().toLowerCase(), z.enum(words));
const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.preprocess((value) => (typeof value === "string" ? value.split(",") : [value].flat()), z.array(item));
const blankAsEmpty = z.preprocess((value) => value ?? "", looseString());
const secretKey = z.strictObject({ name: objectName, key: text });
/** A value, or `secretKeyRef`, also under Kubernetes' `valueFrom`. */
const variable = z.preprocess(
  (value) => (isRecord(value) && "valueFrom" in value ? value.valueFrom : value),
  z.union(
    [blankAsEmpty, z.strictObject({ secretKeyRef: secretKey })],
    "give a string, or secretKeyRef with a name and a key",
  ),
);

/** A bare number takes `unit`. */
function amount(unit: string, example: string): z.ZodType<string | number> {
  return text
    .transform((value) => value.replace(/(?<=\d)\s+/, ""))
    .transform((value) => (!/^[\d.]+$/.test(value) ? value : unit ? value + unit : Number(value) % 1 ? value : +value))
    .refine((value) => (tryParseQuantity(value) ?? -1) >= 0, `is not an amount such as ${example}`);
}
const cpu = amount("", "2 or 500m");
const memory = amount("G", "8 (gigabytes), 8G or 8Gi");
const resources = z.record(key, count);
const tolerations = listOf(z.looseObject({ value: looseString().optional() }));

const WORKER: Record<keyof RayWorkerOptions, z.ZodType> = {
  numWorkers: count,
  minWorkers: count,
  maxWorkers: count,
  workerCpuRequests: cpu,
  workerCpuLimits: cpu,
  workerMemoryRequests: memory,
  workerMemoryLimits: memory,
  workerGpus: count,
  workerExtendedResourceRequests: resources,
  workerTolerations: tolerations,
};

const CLUSTER: Record<keyof RayClusterOptions, z.ZodType> = {
  ...WORKER,
  name: text,
  namespace: label,
  image: text,
  rayVersion: looseString(trimmed().regex(/^\d+\.\d+/, "is not a version such as 2.55.1")),
  headCpuRequests: cpu,
  headCpuLimits: cpu,
  headMemoryRequests: memory,
  headMemoryLimits: memory,
  headGpus: count,
  headExtendedResourceRequests: resources,
  headTolerations: tolerations,
  workerGroups: z.array(z.unknown()).min(1, "name at least one group"),
  extendedResourceMapping: z.record(key, text),
  overwriteDefaultResourceMapping: flag,
  envs: z.record(z.string().min(1), variable),
  secrets: listOf(objectName),
  runAsRoot: flag,
  imagePullSecrets: listOf(objectName),
  volumes: listOf(z.looseObject({ name: label })),
  volumeMounts: listOf(z.looseObject({ name: label, mountPath: text })),
  labels: z.record(key, labelValue),
  annotations: z.record(key, blankAsEmpty),
  via: word("plain", "kueue", "appwrapper"),
  localQueue: labelValue,
  priorityClass: labelValue,
  dispatchPriority: objectName,
  machineTypes: listOf(looseString(trimmed().refine(isLabelValue, "is not an instance type"))),
  market: z.enum(MARKETS),
  idleTimeout: text
    .transform((value) => (/^(never|off|false)$/i.test(value) ? "0" : value))
    .refine((value) => (parseDuration(value) ?? -1) >= 0, "is not a duration such as 30m, or 0 for never"),
  auth: word("token", "oauth", "none"),
  localInteractive: flag,
  ingressDomain: objectName,
  ingressOptions: z.strictObject({ ingresses: ingressList.optional() }),
  enableAutoscaling: flag,
  enableGcsFt: flag,
  redisAddress: text,
  redisPasswordSecret: secretKey,
  externalStorageNamespace: text,
  enableUsageStats: flag,
};

/** CodeFlare's other names, each with the options that it sets. */
const ALIASES: Readonly<Record<string, readonly (keyof RayClusterOptions)[]>> = {
  headCpus: ["headCpuRequests", "headCpuLimits"],
  headMemory: ["headMemoryRequests", "headMemoryLimits"],
  minCpus: ["workerCpuRequests"],
  maxCpus: ["workerCpuLimits"],
  minMemory: ["workerMemoryRequests"],
  maxMemory: ["workerMemoryLimits"],
  numGpus: ["workerGpus"],
  headAccelerators: ["headExtendedResourceRequests"],
  workerAccelerators: ["workerExtendedResourceRequests"],
};

/** CodeFlare's switches, which `translate` turns into options. */
const SWITCHES: Fields = {
  appwrapper: flag,
  mcad: flag,
  instascale: flag,
  openshiftOauth: flag,
  headInfo: z.unknown(),
  template: z.never("is not supported: write the RayCluster yourself and apply it with kubectl"),
  verifyTls: flag.refine(Boolean, "is not stored with a cluster: pass --insecure-skip-tls-verify where it is needed"),
  writeToFile: flag.refine((on) => !on, "is not supported: use --dry-run -o yaml, and redirect it to a file"),
};

/** A file that uses one of these was written for the 2023 SDK, and gets that SDK's default sizes. */
const NAMES_OF_2023 = ["headCpus", "headMemory", "minCpus", "maxCpus", "minMemory", "maxMemory", "mcad", "instascale"];

const KNOWN: Fields = {
  ...CLUSTER,
  ...SWITCHES,
  ...Object.fromEntries(Object.entries(ALIASES).map(([alias, [target = "name"]]) => [alias, CLUSTER[target]])),
};

/** The options under our names, with sizes as quantities. Whether they make a cluster together is checked later. */
export function readOptions(input: unknown, source: string): Partial<RayClusterOptions> {
  const fields = readFields(input, KNOWN, source);
  if (Array.isArray(fields.workerGroups)) {
    fields.workerGroups = fields.workerGroups.map((group, index) => {
      const where = `${source}: worker group ${index + 1}`;
      const read = readFields(group, { name: label, ...WORKER }, where);
      if (!read.name) throw new InvalidInputError(`${where}: name: is required`);
      return read;
    });
  }
  return translate(fields, source);
}

/** `base` with `changes` laid over it. A change to the workers reaches every group, also one that has its own value.
 * Secrets and volumes are added to those that are there. */
export function overlay(
  base: Partial<RayClusterOptions>,
  changes: Partial<RayClusterOptions>,
): Partial<RayClusterOptions> {
  const forWorkers = Object.fromEntries(Object.entries(changes).filter(([name]) => name in WORKER));
  const workerGroups = changes.workerGroups ?? base.workerGroups?.map((group) => ({ ...group, ...forWorkers }));
  const added = (["secrets", "volumes", "volumeMounts"] as const).flatMap((name) => {
    const items: unknown[] = [...(base[name] ?? []), ...(changes[name] ?? [])];
    return items.length > 0 ? [[name, [...new Map(items.map((item) => [JSON.stringify(item), item])).values()]]] : [];
  });
  const labels = base.labels && changes.labels && { labels: { ...base.labels, ...changes.labels } };
  return { ...base, ...changes, ...labels, ...(workerGroups && { workerGroups }), ...Object.fromEntries(added) };
}

function readFields(input: unknown, known: Fields, source: string): JsonObject {
  if (!isRecord(input)) throw new InvalidInputError(`${source}: expected option names with their values`);
  if (input.apiVersion && input.kind) {
    throw new InvalidInputError(`${source} holds a Kubernetes object, not cluster options`, {
      hint: "Apply it with kubectl. To print the object that options make, use --dry-run -o yaml.",
    });
  }
  const fields: JsonObject = {};
  for (const [typed, value] of Object.entries(input)) {
    const name = Object.keys(known).find((candidate) => squash(candidate) === squash(typed));
    const schema = name && known[name];
    if (!name || !schema) {
      const names = Object.keys(known).map((candidate) => (/[A-Z]/.test(typed) ? candidate : snakeCase(candidate)));
      throw new InvalidInputError(`${source}: unknown option "${typed}".${didYouMean(typed, names)}`);
    }
    if (value === undefined || value === null) continue;
    if (name in fields) throw new InvalidInputError(`${source}: ${typed} is given twice`);
    fields[name] = parseInput(z.object({ [typed]: schema }), { [typed]: value }, source)[typed];
  }
  return fields;
}

function translate(fields: JsonObject, source: string): Partial<RayClusterOptions> {
  const options = Object.fromEntries(Object.entries(fields).filter(([name]) => name in CLUSTER));
  const set = (alias: string, name: keyof RayClusterOptions, value: unknown): void => {
    if (name in options && options[name] !== value) {
      throw new InvalidInputError(`${source}: ${snakeCase(alias)} contradicts ${snakeCase(name)}; give one of them`);
    }
    options[name] = value;
  };
  for (const [alias, names] of Object.entries(ALIASES)) {
    if (alias in fields) for (const name of names) set(alias, name, fields[alias]);
  }
  if (fields.openshiftOauth) set("openshiftOauth", "auth", "oauth");
  if (fields.appwrapper || fields.mcad) set(fields.mcad ? "mcad" : "appwrapper", "via", "appwrapper");
  else if (fields.mcad === false && !options.localQueue) options.via ??= "plain";

  const hasTypes = Array.isArray(options.machineTypes) && options.machineTypes.length > 0;
  if (fields.instascale && !hasTypes) throw new InvalidInputError(`${source}: instascale needs machine_types`);
  if (fields.instascale === false || !hasTypes) delete options.machineTypes;

  if (NAMES_OF_2023.some((name) => name in fields)) {
    const sizes = { headCpu: 2, headMemory: "8G", workerMemory: "2G" };
    for (const [size, value] of Object.entries(sizes)) {
      const pair = [`${size}Requests`, `${size}Limits`];
      if (!pair.some((name) => name in options)) for (const name of pair) options[name] = value;
    }
  }
  return options;
}

function squash(name: string): string {
  return name.replace(/[-_\s]/g, "").toLowerCase();
}

export function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}
