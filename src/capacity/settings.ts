import * as z from "zod";
import { MARKETS } from "../api/appwrapper.js";
import { tryParseQuantity } from "../kube/quantity.js";
import {
  duration,
  looseBoolean,
  looseCount,
  looseNumber,
  looseString,
  positiveDuration,
  section,
} from "../support/schema.js";
import { switches } from "./switches.js";

const limits = { maxMachines: looseCount().optional(), maxGpus: looseCount().optional() };
const money = looseNumber(z.number().min(0));
const budget = z.strictObject({
  cost: money.optional(),
  gpuHours: money.optional(),
  stopRunning: looseBoolean().default(false),
});
const namedLimit = z.strictObject({
  namespaceLabels: z.record(z.string(), looseString()).default({}),
  gpuModel: looseString().optional(),
  ...limits,
});
const namespaceRules = section({
  ...limits,
  allowedTypes: z.array(looseString()).optional(),
  market: z.enum(MARKETS).optional(),
  budget: budget.optional(),
});
const positive = positiveDuration();
const quantity = looseString()
  .refine((text) => (tryParseQuantity(text) ?? 0) > 0, "is not a quantity such as 4 or 16Gi")
  .meta({
    type: ["string", "number"],
    exclusiveMinimum: 0,
    pattern: "^(0*[1-9]\\d*(\\.\\d*)?|0*\\.0*[1-9]\\d*)([KMGTPE]i|[mkMGTPE])?$",
  });

const machineType = section({
  cpu: quantity.optional(),
  memory: quantity.optional(),
  gpus: looseCount().optional(),
  gpuModel: looseString().optional(),
  resources: z.record(z.string(), quantity).default({}),
  labels: z.record(z.string(), looseString()).default({}),
});

const common = {
  ...switches,
  strategy: z.enum(["duplicate", "reuse"]).optional(),
  ...limits,
  maxMachines: looseCount().default(10),
  perNamespace: namespaceRules,
  namespaces: z.record(z.string(), namespaceRules).default({}),
  limits: z.record(z.string(), namedLimit).default({}),
  machineTypes: z.record(z.string(), machineType).default({}),
  prices: z
    .record(z.string(), z.union([money, z.strictObject({ onDemand: money.optional(), spot: money.optional() })]))
    .default({}),
  provisioningTimeout: positive.prefault("15m"),
  retries: looseCount().default(3),
  retryDelay: positive.prefault("1m"),
  startTimeout: positive.prefault("30m"),
  idleTimeout: positive.prefault("30m"),
  replaceAfter: positive.prefault("5m"),
  maxHoldTime: positive.optional(),
  releaseTimeout: positive.prefault("15m"),
  handOver: z.enum(["namespace", "cluster", "off"]).default("namespace"),
  keepWarm: duration().prefault("0s"),
  gpuMetrics: section({
    url: z
      .string()
      .regex(/^https?:\/\/[\w.:[\]-]+(\/\S*)?$/, "is not an http or https URL")
      .optional(),
    tokenFile: z.string().optional(),
    caFile: z.string().optional(),
    interval: positive.prefault("1m"),
    idleAfter: positive.prefault("1h"),
    action: z.enum(["notify", "pause", "stop"]).default("notify"),
  }),
  nameLabels: looseBoolean().default(false),
  releaseAll: looseBoolean().default(false),
  /** Namespaces in which a Deployment with a predecessor's name is believed without a check of its rights. */
  predecessorNamespaces: z.array(z.string()).default([]),
};

/** The type leaves out the backends' blocks, since each backend reads its own. */
export type CapacitySettings = z.output<z.ZodObject<typeof common>> & { backend: string };

interface BackendSettings {
  readonly name: string;
  readonly settings?: { readonly key: string; readonly schema: z.ZodType };
}

export function settingsWith(backends: readonly BackendSettings[]): z.ZodType<CapacitySettings> {
  return section({
    backend: z.enum(["auto", ...backends.map(({ name }) => name)]).default("auto"),
    ...common,
    ...Object.fromEntries(backends.flatMap(({ settings }) => (settings ? [[settings.key, settings.schema]] : []))),
  }) as z.ZodType<CapacitySettings>;
}
