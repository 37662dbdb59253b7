import * as z from "zod";

const time = z.string().meta({ format: "date-time" });

const pool = z.object({
  id: z.string().describe("The value of slipway.dev/pool on the pool's Nodes."),
  type: z.string(),
  count: z.int().min(0),
  gpus: z.int().min(0).describe("GPUs in the whole pool, as counted against the limits."),
  source: z.string().describe("The set to copy or grow, as namespace/name; for OCM, a zone or subnet."),
  name: z.string().describe("The set or OCM pool that holds the machines."),
  strategy: z.enum(["duplicate", "reuse"]).optional(),
  podGroups: z.array(z.int()).describe("Indexes of the owner's pod groups that run here."),
  resources: z.array(z.string()).describe("Extended resources that a Node must advertise before it counts."),
});

export const machineGrantSchema = z.object({
  spec: z.object({
    owner: z.object({
      apiVersion: z.string(),
      kind: z.string(),
      namespace: z.string(),
      name: z.string(),
      uid: z.string(),
      createdAt: time,
    }),
    demand: z.string().describe("A digest of what the owner asked for."),
    attempt: z.int().min(1),
    failures: z.int().min(0).describe("How many attempts have failed."),
    avoid: z.array(z.string()).optional().describe("Sources that failed, as type@source."),
    backend: z.object({
      type: z.enum(["MachineAPI", "ClusterAPI", "OCMMachinePool", "OCMNodePool"]),
      kubeconfig: z.string().optional().describe("Path of the management cluster's kubeconfig."),
      clusterId: z.string().optional().describe("The cluster's id in OCM."),
    }),
    pools: z.array(pool),
    nodeLabels: z.record(z.string(), z.string()).optional(),
    adopted: z.boolean().optional().describe("InstaScale bought these machines."),
    grantedAt: time,
    deadline: time.describe("When to give up if the machines have not all joined."),
    started: z.boolean().optional().describe("The owner runs on the machines."),
    idleSince: time.optional().describe("When the owner last went back to the queue."),
    release: z
      .object({
        reason: z.string(),
        message: z.string(),
        at: time,
        retryAt: time.optional().describe("Set after a failure that will be tried again."),
        final: z.boolean().optional().describe("There will be no further attempt."),
      })
      .optional()
      .describe("Once set, the machines of this attempt go back."),
  }),
  status: z
    .object({
      attempt: z.int(),
      phase: z.enum(["Provisioning", "Ready", "Releasing", "Released"]),
      reason: z.string(),
      message: z.string(),
      readyAt: time.optional(),
      releaseAccepted: z.boolean().optional().describe("The backend has agreed to remove every machine."),
      pools: z.array(
        z.object({
          id: z.string(),
          ready: z.int(),
          machines: z.array(z.object({ name: z.string(), node: z.string().optional() })),
          failure: z.string().optional().describe("Why a machine will never come."),
        }),
      ),
    })
    .optional(),
});
