import * as z from "zod";

export const timeSchema = z.string().meta({ format: "date-time" });

export const ownerSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
  createdAt: timeSchema,
});

/**
 * Keeps unknown fields. The API server would otherwise prune a grant of format 1 on reading it, before it has been
 * migrated.
 */
function keepingUnknown<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> {
  return z.object(shape).meta({ "x-kubernetes-preserve-unknown-fields": true });
}

const pool = keepingUnknown({
  id: z.string().describe("The value of slipway.dev/pool on the pool's Nodes."),
  podGroups: z.array(z.int()).describe("Indexes of the owner's pod groups that run here."),
  extras: z.array(z.int()).optional().describe("Those of them that fit in the room that the others leave over."),
});

export const machineGrantSchema = z.object({
  spec: keepingUnknown({
    format: z.int().optional().describe("The version of this record. Format 1 did not state it."),
    owner: ownerSchema,
    demand: z.string().describe("A digest of what the owner asked for."),
    attempt: z.int().min(0).describe("It is 0 for a request that was refused before its first."),
    failures: z.int().min(0).describe("How many of capacity.retries are spent."),
    avoid: z.array(z.string()).optional().describe("Offers that failed, as type@source, the latest last."),
    sequence: z.int().min(0).optional().describe("How many claims have been made for the owner."),
    pools: z.array(pool),
    grantedAt: timeSchema,
    readyAt: timeSchema.optional().describe("Since when the whole gang has had machines to start on."),
    started: z.boolean().optional().describe("The whole gang has run. From here on, machines follow its pods."),
    replacements: z
      .int()
      .min(0)
      .optional()
      .describe("Lost machines that no pause or budget keeps from being replaced."),
    warnings: z
      .array(z.string())
      .optional()
      .describe("Reasons that the owner has been warned of, and that still hold."),
    suspendAt: timeSchema.optional().describe("While it is set, the queue suspends the owner's work."),
    setback: z
      .object({
        reason: z.string(),
        message: z.string(),
        at: timeSchema,
        retryAt: timeSchema,
        templates: z.array(z.string()).optional().describe("Digests of the pods that could not run."),
      })
      .optional()
      .describe("The last time after the start that a machine failed or went back unused."),
    release: z
      .object({
        reason: z.string(),
        message: z.string(),
        at: timeSchema,
        retryAt: timeSchema.optional().describe("Set after a failure that will be tried again."),
        untilEdited: z.boolean().optional().describe("There will be no further attempt until the owner is edited."),
        final: z.boolean().optional().describe("There will be no further attempt."),
      })
      .optional()
      .describe("Once set, the machines of this attempt go back."),
  }),
  status: keepingUnknown({
    attempt: z.int(),
    phase: z.enum(["Waiting", "Provisioning", "Ready", "Releasing", "Released", "Failed"]),
    reason: z.string(),
    message: z.string(),
    heldSince: timeSchema.optional().describe("When the oldest machine that still exists was asked for."),
    expectedAt: timeSchema.optional().describe("When they should all have joined, by the last such boot."),
    machines: z
      .array(
        z.object({
          type: z.string(),
          market: z.enum(["on-demand", "spot"]).optional(),
          count: z.int(),
          ready: z.int(),
          drifted: z.int().optional().describe("How many came from a source that has changed since."),
          pricePerHour: z.number().optional(),
        }),
      )
      .optional(),
    awaitingMachines: z.boolean().optional().describe("Some of the owner's pods wait for a machine that will come."),
  }).optional(),
});
