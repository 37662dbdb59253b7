import * as z from "zod";
import { ownerSchema, timeSchema } from "./machine-grant-schema.js";
import { byStateSchema } from "./machine-usage-schema.js";

export const offerSchema = z.object({
  source: z.string().describe("The set to copy or grow, as namespace/name; for OCM, a zone or subnet."),
  revision: z.string().optional().describe("A digest of the source's template at the time of the purchase."),
  type: z.string(),
  zone: z.string().optional(),
  market: z.enum(["on-demand", "spot"]),
  gpus: z.int().min(0).describe("GPUs in one machine, as counted against the limits."),
  gpuModel: z.string().optional(),
  price: z
    .object({ perHour: z.number().min(0), origin: z.enum(["settings", "annotation", "list"]) })
    .optional()
    .describe("The price of one machine at the time of the purchase. Absent if it was not known."),
  node: z
    .object({
      labels: z.record(z.string(), z.string()),
      taints: z.array(z.object({ key: z.string(), value: z.string().optional(), effect: z.string() })),
      allocatable: z.record(z.string(), z.number()).describe("In thousandths."),
    })
    .optional()
    .describe("The Node that each machine is expected to become."),
  removable: z.boolean().describe("The backend can remove a named machine. If not, all machines go back together."),
});

const meter = z.object({
  state: byStateSchema.keyof(),
  since: timeSchema.describe("Time from here on is not yet in the last term."),
  terms: z
    .array(z.object({ namespace: z.string(), workload: z.string(), from: timeSchema, seconds: byStateSchema }))
    .describe("One for each workload that has paid for the machine. A term ends where the next begins."),
});

const claimedMachine = z.object({
  holder: z
    .object({
      owner: ownerSchema,
      pool: z.string().describe("The value of slipway.dev/pool on the Node."),
      podGroups: z.array(z.int()).describe("Indexes of the owner's pod groups that run in this pool."),
      extras: z.array(z.int()).optional(),
      since: timeSchema,
    })
    .optional(),
  lastHolder: z
    .object({ owner: ownerSchema, leftAt: timeSchema })
    .optional()
    .describe("Set in place of the holder while the machine waits for another. The last holder pays meanwhile."),
  meter: meter.optional(),
  node: z.string().optional().describe("The Node that was last seen ready."),
  readyAt: timeSchema.optional(),
  usedAt: timeSchema.optional().describe("When it first ran a container of its holder."),
  idleSince: timeSchema.optional(),
  unhealthySince: timeSchema.optional(),
  release: z
    .object({ reason: z.string(), message: z.string(), at: timeSchema })
    .optional()
    .describe("Once set, the machine goes back."),
});

const instance = z.object({
  name: z.string().optional().describe("Absent if this stands for earlier time, whose instances are not listed."),
  from: timeSchema,
  to: timeSchema.optional().describe("Absent while it runs."),
});

const observedMachine = z.object({
  name: z.string().optional().describe("The backend's name for it."),
  node: z.string().optional(),
  failure: z.string().optional().describe("Why it will never run."),
  launched: z.boolean().optional().describe("The backend has had a machine here that did not fail at once."),
  lostAt: timeSchema.optional().describe("When the machine that was here before disappeared."),
  goneAt: timeSchema.optional(),
  instances: z
    .array(instance)
    .optional()
    .describe("The instances that have run here, whose time is what is charged. Absent if the backend cannot tell."),
});

export const machineClaimSchema = z.object({
  spec: z.object({
    backend: z.object({
      type: z.string(),
      location: z.string().optional().describe("What else the backend needs to find the machines again."),
    }),
    offer: offerSchema,
    set: z.string().describe("The set or pool that holds the machines."),
    strategy: z.enum(["duplicate", "reuse"]).optional(),
    resources: z.array(z.string()).describe("Extended resources that a Node must advertise before it counts."),
    nodeLabels: z.record(z.string(), z.string()).optional(),
    adopted: z.boolean().optional().describe("InstaScale bought these machines."),
    sequence: z.int().min(0).describe("Its place among the claims that were made for its first holder."),
    orderedAt: timeSchema,
    deadline: timeSchema.describe("When to give up on machines that have not joined."),
    machines: z.array(claimedMachine).describe("One entry for each machine. The list never changes its length."),
  }),
  status: z
    .object({
      reason: z.string(),
      message: z.string(),
      failure: z.string().optional().describe("Why the backend will make no machine."),
      releaseAccepted: z.boolean().optional().describe("The backend has agreed to remove every machine."),
      machines: z.array(observedMachine),
    })
    .optional(),
});
