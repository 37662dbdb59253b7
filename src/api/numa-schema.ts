import * as z from "zod";
import { conditionsSchema } from "./crd-schema.js";

const text = z.string().optional();
const strings = z.record(z.string(), z.string());
const logLevel = z.enum(["", "Normal", "Debug", "Trace", "TraceAll"]).default("Normal");
const namespacedName = z.object({ namespace: text, name: text });
const relatedObjects = z
  .array(z.object({ group: z.string(), resource: z.string(), name: z.string(), namespace: text }))
  .optional();

const labelSelector = z.object({
  matchLabels: strings.optional(),
  matchExpressions: z
    .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() }))
    .optional(),
});

export const groupConfigSchema = z.object({
  podsFingerprinting: z.enum(["Disabled", "Enabled", "EnabledExclusiveResources"]).optional(),
  infoRefreshMode: z.enum(["Periodic", "Events", "PeriodicAndEvents"]).optional(),
  infoRefreshPeriod: text.describe("A Go duration. 0 means no timer."),
  infoRefreshPause: z.enum(["Disabled", "Enabled"]).optional(),
  tolerations: z
    .array(z.object({ key: text, operator: text, value: text, effect: text, tolerationSeconds: z.int().optional() }))
    .optional(),
});

const poolCondition = z.object({
  type: text,
  status: text,
  reason: text,
  message: text,
  lastTransitionTime: text.nullable(),
});

export const numaOperatorSchema = z.object({
  spec: z
    .object({
      logLevel,
      imageSpec: text.describe("Another build of the exporter's image."),
      podExcludes: z.array(namespacedName).optional().describe("Globs of pods that the exporter leaves out."),
      nodeGroups: z
        .array(
          z.object({
            poolName: text,
            machineConfigPoolSelector: labelSelector.optional(),
            annotations: strings.optional(),
            config: groupConfigSchema.optional(),
          }),
        )
        .optional()
        .describe("Where to run the exporter. Each group has a poolName or, on OpenShift, a selector."),
    })
    .optional(),
  status: z
    .object({
      conditions: conditionsSchema.optional(),
      daemonsets: z.array(namespacedName).optional(),
      machineconfigpools: z
        .array(
          z.object({
            name: z.string(),
            config: groupConfigSchema.optional(),
            conditions: z.array(poolCondition).optional(),
          }),
        )
        .optional(),
      nodeGroups: z
        .array(z.object({ selector: z.string(), daemonsets: namespacedName, config: groupConfigSchema }))
        .optional(),
      relatedObjects,
    })
    .optional(),
});

export const numaSchedulerSchema = z.object({
  spec: z
    .object({
      imageSpec: z.string().describe("A scheduler image that has the NodeResourceTopologyMatch plugin."),
      logLevel,
      schedulerName: text,
      replicas: z.int().min(0).optional(),
      cacheResyncPeriod: text,
      cacheResyncDetection: z.enum(["Relaxed", "Aggressive"]).optional(),
      cacheResyncDebug: z.enum(["Disabled", "DumpJSONFile"]).optional(),
      schedulerInformer: z.enum(["Shared", "Dedicated"]).optional(),
      preemptionMode: z.enum(["Enabled", "Disabled"]).optional(),
      scoringStrategy: z
        .object({
          type: z.enum(["LeastAllocated", "MostAllocated", "BalancedAllocation"]).optional(),
          resources: z.array(z.object({ name: z.string(), weight: z.int().optional() })).optional(),
        })
        .optional(),
    })
    .optional(),
  status: z
    .object({
      conditions: conditionsSchema.optional(),
      deployment: namespacedName.optional(),
      schedulerName: text,
      cacheResyncPeriod: text,
      relatedObjects,
    })
    .optional(),
});
