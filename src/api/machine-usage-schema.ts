import * as z from "zod";
import { timeSchema } from "./machine-grant-schema.js";

const amount = z.number().min(0).optional();
export const byStateSchema = z.object({ booting: amount, used: amount, gpusIdle: amount, idle: amount });

export const usageRowSchema = z.object({
  claim: z.string().optional().describe("The claim and the time of its order. Absent from totals."),
  workload: z.string().optional().describe("As kind/name. Absent from totals."),
  type: z.string(),
  market: z.enum(["on-demand", "spot"]),
  gpus: z.int().min(0).describe("GPUs in one machine."),
  pricePerHour: z.number().min(0).optional().describe("Of one machine at its purchase. Absent if it was not known."),
  from: timeSchema,
  to: timeSchema,
  seconds: byStateSchema.describe("Machine-seconds between from and to."),
  accruing: byStateSchema.optional().describe("How many machines still existed at `to`, by what they were doing."),
});

export const machineUsageSchema = z.object({
  spec: z.object({
    namespace: z.string(),
    page: z.int().min(0).describe("Page 0 holds the monthly totals of the pages that have expired."),
    through: z.int().min(0).optional().describe("On page 0: the last page that the totals include."),
    rows: z.array(usageRowSchema),
  }),
});
