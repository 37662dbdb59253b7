import * as z from "zod";
import { offerSchema } from "./machine-claim-schema.js";
import { timeSchema } from "./machine-grant-schema.js";
import { usageRowSchema } from "./machine-usage-schema.js";

const count = z.int().min(0);
const ms = z.number().min(0);

const offer = offerSchema.extend({
  gpus: count.optional().describe("Absent if nobody says whether it has any."),
  node: offerSchema.shape.node.unwrap().describe("The Node that it becomes, less the requests of DaemonSets."),
  soldOutAt: timeSchema.optional().describe("When a purchase last failed, if that was within a day."),
  bootSeconds: count.optional().describe("How long its last machine took to become ready."),
});

const rules = z.object({
  maxMachines: count.optional(),
  maxGpus: count.optional(),
  allowedTypes: z.array(z.string()).optional(),
  market: z.enum(["on-demand", "spot", "spot-first"]).optional(),
  budget: z
    .object({ cost: z.number().optional(), gpuHours: z.number().optional(), stopRunning: z.boolean() })
    .optional(),
});

const limitUse = z.object({
  scope: z.string().describe("cluster, namespace/NAME, or limit/NAME for an entry of capacity.limits."),
  measure: z.enum(["machines", "gpus"]),
  limit: count,
  used: count,
});

export const machineCatalogSchema = z.object({
  catalog: z
    .object({
      offers: z.array(offer),
      outage: z.string().optional().describe("Why some offers may be missing."),
      runtimeClasses: z.array(z.looseObject({})).describe("What each RuntimeClass adds to its pods."),
      perNamespace: rules.describe("The rules of a namespace that has no MachineReport."),
      unknownNamespaces: z.array(z.string()).describe("Namespaces that the settings name, and that do not exist."),
      timeouts: z
        .object({ idleTimeout: ms, replaceAfter: ms, keepWarm: ms, maxHoldTime: ms.optional() })
        .describe("The settings that say when a machine goes back, in milliseconds."),
      limits: z.array(limitUse).describe("The limits that cover every namespace."),
    })
    .optional(),
});

export const machineReportSchema = z.object({
  report: z.object({
    rules,
    nodeSelector: z.string().optional().describe("What the namespace adds to its pods' selectors."),
    paused: z.string().optional().describe("Why purchases for this namespace are paused."),
    limits: z.array(limitUse).describe("The limits that cover this namespace but not all."),
    usage: z.array(usageRowSchema).describe("Its newest rows, and totals of the older ones."),
  }),
});
