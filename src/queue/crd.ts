import * as z from "zod";
import { AppWrappers } from "../api/appwrapper.js";
import { crdFor, intOrString } from "../api/crd-schema.js";
import { QueueReports } from "../api/queue-report.js";

const int32 = z.int().meta({ format: "int32" });
const time = z.string().meta({ format: "date-time" });
const amounts = z.record(z.string(), intOrString);
const ignored = z.looseObject({});

const item = z.object({
  generictemplate: z.looseObject({}).meta({ "x-kubernetes-embedded-resource": true }),
  custompodresources: z.array(z.object({ replicas: z.int(), requests: amounts, limits: amounts.optional() })),
  completionstatus: z.string(),
  replicas: int32,
  minavailable: int32,
  allocated: int32,
  priority: int32,
  priorityslope: z.number(),
  metadata: ignored,
});

const requeuing = z.object({
  timeInSeconds: z.int().meta({ default: 300 }),
  initialTimeInSeconds: z.int(),
  growthType: z.string().meta({ default: "exponential" }),
  maxTimeInSeconds: z.int(),
  maxNumRequeuings: z.int(),
  numRequeuings: z.int(),
});

const schedulingSpec = z.object({
  minAvailable: z.int(),
  requeuing: requeuing.partial(),
  dispatchDuration: z.object({ limit: z.int(), expected: z.int(), overrun: z.boolean() }).partial(),
  nodeSelector: z.record(z.string(), z.string()),
});

const condition = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastUpdateMicroTime: time.optional(),
  lastTransitionMicroTime: time.optional(),
});

const status = z.object({
  state: z.string(),
  queuejobstate: z.string(),
  canrun: z.boolean(),
  message: z.string(),
  conditions: z.array(condition),
  pending: int32,
  running: int32,
  Succeeded: int32,
  failed: int32,
  systempriority: z.number(),
  controllerfirsttimestamp: time,
  controllerfirstdispatchtimestamp: time,
  numberOfRequeueings: z.int(),
  requeueingTimeInSeconds: z.int(),
  pendingpodconditions: z.array(z.object({ podname: z.string(), conditions: z.array(ignored) }).partial()),
  totalcpu: int32,
  totalmemory: int32,
  totalgpu: int32,
  // Only MCAD writes the fields from here on.
  isdispatched: z.boolean(),
  filterignore: z.boolean(),
  sender: z.string(),
  local: z.boolean(),
  template: int32,
});

/** Accepts all that MCAD's CRD does, and the stray fields that the CodeFlare SDK writes. */
export const appWrapperCrd = crdFor(AppWrappers, {
  schema: z.object({
    spec: z.object({
      priority: int32.optional(),
      priorityslope: z.number().optional(),
      resources: z
        .object({ GenericItems: z.array(item.partial()), Items: z.array(ignored), metadata: ignored })
        .partial(),
      schedulingSpec: schedulingSpec.partial().optional(),
      selector: ignored.optional(),
      service: ignored.optional(),
    }),
    status: status.partial().optional(),
  }),
  columns: [
    { name: "State", type: "string", jsonPath: ".status.state" },
    { name: "Reason", type: "string", jsonPath: '.status.conditions[?(@.type=="Cause")].reason' },
    { name: "Running", type: "integer", jsonPath: ".status.running" },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
    { name: "Message", type: "string", jsonPath: ".status.message", priority: 1 },
  ],
});

export const queueReportCrd = crdFor(QueueReports, {
  schema: z.object({
    report: z.object({
      use: z
        .object({ running: z.number(), average: z.number(), at: time })
        .optional()
        .describe("What the namespace runs now, and its moving average, counted in GPUs."),
      priorityCap: z.int().optional().describe("Its priorities count across namespaces, up to this."),
      waiting: z.array(
        z.object({
          name: z.string(),
          position: z.int().describe("From 1, among all AppWrappers of the cluster that wait."),
          startsBy: time.optional().describe("Its start, if all work ahead of it ends by its stated time limit."),
          reservation: z.object({ nodes: z.int(), since: time }).optional(),
        }),
      ),
    }),
  }),
});
