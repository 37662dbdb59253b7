import { expect, it } from "vitest";
import { causeOf } from "../../api/reasons.js";
import { DELETED, stateOf } from "../../placement/item-state.js";
import { workOf } from "../controllers/completion.js";
import { renderItems } from "../controllers/items.js";
import { considered, dispatched, queued, tearingDown, withCause } from "../status.js";
import { allowanceSeconds, CREATED, planProgress } from "./progress.js";

const pod = (phase, node = "n") => ({
  metadata: { name: "p" },
  node,
  requests: {},
  ended: phase === "Succeeded",
  member: { phase },
});
const WORKING = { finished: false, exhausted: false, succeeded: false };
const DONE = { finished: true, exhausted: true, succeeded: true };
const released = (release) => ({ metadata: { name: "g" }, spec: { release } });

function plan({ schedulingSpec = {}, placement = "Cluster", status = {}, seconds = 0, finalizers = [], ...observed }) {
  const wrapper = {
    metadata: { name: "w", finalizers },
    spec: { resources: {}, schedulingSpec },
    status: { ...dispatched({}, placement as never, 0), ...status },
  };
  return planProgress({
    wrapper,
    pods: [],
    size: 1,
    work: WORKING,
    grant: undefined,
    autoscalerTimeoutMs: 60_000,
    now: seconds * 1000,
    ...observed,
  });
}

it.each([
  [undefined, [300, 600, 1200]],
  [{ timeInSeconds: 10, growthType: "linear" }, [10, 20, 30]],
  [{ timeInSeconds: 10, initialTimeInSeconds: 2, growthType: "none" }, [2, 2, 2]],
  [{ timeInSeconds: 10, maxTimeInSeconds: 25 }, [10, 20, 25]],
])("grows the allowance of %j", (requeuing, seconds) => {
  expect([0, 1, 2].map((requeues) => allowanceSeconds(requeuing, requeues))).toEqual(seconds);
});

it.each([
  ["waits out the allowance", { schedulingSpec: { minAvailable: 1 }, seconds: 299 }, "Running", false],
  ["requeues after it", { schedulingSpec: { minAvailable: 1 }, seconds: 300 }, "Pending", true],
  [
    "counts pods that have succeeded",
    { schedulingSpec: { minAvailable: 2 }, seconds: 999, pods: [pod("Running"), pod("Succeeded")] },
    "Running",
    false,
  ],
  [
    "ends when its requeues are spent",
    {
      schedulingSpec: { minAvailable: 1, requeuing: { maxNumRequeuings: 1 } },
      status: { numberOfRequeueings: 1 },
      seconds: 600,
    },
    "Deleted",
    true,
  ],
  [
    "prefers completion to its deadline",
    { schedulingSpec: { dispatchDuration: { limit: 1 } }, seconds: 9, work: DONE },
    "Completed",
    false,
  ],
  [
    "does not count the pods of what MCAD dispatched",
    { schedulingSpec: { minAvailable: 1 }, status: { conditions: [] }, seconds: 999 },
    "Running",
    false,
  ],
  [
    "keeps the deadline of what MCAD dispatched",
    { schedulingSpec: { dispatchDuration: { limit: 1 } }, status: { conditions: [] }, seconds: 999 },
    "Failed",
    true,
  ],
  [
    "waits for a deleted grant to be rebuilt",
    { placement: "Machines", finalizers: ["slipway.dev/machines"] },
    "Running",
    false,
  ],
  [
    "needs no more pods than it was scaled to",
    { schedulingSpec: { minAvailable: 3 }, seconds: 999, pods: [pod("Running")], work: { ...WORKING, scaledTo: 1 } },
    "Running",
    false,
  ],
  [
    "stops the allowance while a machine is replaced",
    {
      schedulingSpec: { minAvailable: 1 },
      seconds: 999,
      placement: "Machines",
      grant: { ...released(undefined), status: { awaitingMachines: true } },
    },
    "Running",
    false,
  ],
  ["requeues when its grant is gone", { placement: "Machines" }, "Pending", true],
  [
    "fails when its grant has",
    { placement: "Machines", grant: released({ final: true, message: "m" }) },
    "Failed",
    true,
  ],
  ["requeues when the autoscaler is late", { placement: "Autoscaler", seconds: 60 }, "Pending", true],
])("%s", (_, given, state, removes) => {
  const { status, removeItems = false } = plan(given);
  expect([status.state, removeItems]).toEqual([state, removes]);
});

it("has nothing to write when nothing has changed", () => {
  const { status } = plan({ pods: [pod("Running")], seconds: 1 });
  expect(plan({ pods: [pod("Running")], status, seconds: 2 }).status).toEqual(status);
});

it("writes a status that MCAD's readers accept", () => {
  const wrapper = { metadata: { name: "w" }, spec: { resources: {} } };
  const status = dispatched(queued(considered(wrapper, { priority: 1, total: { memory: 8e12 } }, 0), 0), "Cluster", 0);
  expect(status).toMatchObject({
    totalmemory: 2 ** 31 - 1,
    queuejobstate: "Dispatched",
    controllerfirstdispatchtimestamp: "1970-01-01T00:00:00.000000Z",
  });
  expect(status.conditions.slice(-4).map(({ type }) => type)).toEqual(["Init", "Queueing", "HeadOfLine", "Dispatched"]);
  expect(causeOf({ status })?.reason).toBe("CreatingItems");
});

it("gives a gang that loses a pod its whole allowance again", () => {
  const schedulingSpec = { minAvailable: 1 };
  const whole = plan({ schedulingSpec, pods: [pod("Running")], seconds: 1 }).status;
  const short = plan({ schedulingSpec, status: whole, seconds: 1000 }).status;
  const states = [1299, 1300].map((seconds) => plan({ schedulingSpec, status: short, seconds }).status.state);
  expect(states).toEqual(["Running", "Pending"]);
});

const template = { spec: { containers: [] } };
const seen = (kind, completionstatus, live, spec = {}) => {
  const apiVersion = { Job: "batch/v1", Deployment: "apps/v1" }[kind] ?? "ray.io/v1";
  const generictemplate = { apiVersion, kind, metadata: { name: "x" }, spec: { template } };
  const state = live && stateOf({ ...generictemplate, spec: { template, ...spec }, status: live } as never);
  return { item: { generictemplate, completionstatus }, state: state ?? DELETED };
};
const is = (type, status = "True") => ({ conditions: [{ type, status }] });

it.each([
  ["a Job that is not complete", [seen("Job", "Complete", is("Complete", "False"))], "Running", "ItemsCreated"],
  ["another condition", [seen("Job", "Complete", is("NotComplete"))], "Running", "ItemsCreated"],
  ["one of several conditions", [seen("Job", "x, complete ", is("Complete"))], "Completed", "Completed"],
  ["a Job with no completionstatus", [seen("Job", undefined, is("Complete"))], "Completed", "Completed"],
  ["a failed Job", [seen("Job", "Complete", is("Failed"))], "Failed", "ItemFailed"],
  ["a failure that completionstatus names", [seen("Job", "Complete,Failed", is("Failed"))], "Failed", "ItemFailed"],
  [
    "an invalid RayJob",
    [seen("RayJob", undefined, { jobDeploymentStatus: "ValidationFailed" })],
    "Failed",
    "ItemFailed",
  ],
  ["a deleted Job", [seen("Job", "Complete", undefined)], "Deleted", "ItemsDeleted"],
  [
    "one Job removed by its TTL, and one complete",
    [seen("Job", "Complete", undefined), seen("Job", "Complete", is("Complete"))],
    "Completed",
    "Completed",
  ],
  ["a suspended Job", [seen("Job", "Complete", {}, { suspend: true })], "Pending", "Suspended"],
  ["a Deployment at zero", [seen("Deployment", undefined, {}, { replicas: 0 })], "Pending", "Suspended"],
  [
    "a finished Job beside a server",
    [seen("Job", undefined, is("Complete")), seen("Deployment", undefined, {})],
    "Running",
    "ItemsCreated",
  ],
  [
    "a finished Job with a completionstatus beside a server",
    [seen("Job", "Complete", is("Complete")), seen("Deployment", undefined, {})],
    "RunningHoldCompletion",
    "ItemsCreated",
  ],
])("with %s and no pod, the state tells the truth", (_, items, state, reason) => {
  const { status, removeItems = false } = plan({
    work: workOf(items),
    status: withCause(dispatched({}, "Cluster", 0), CREATED, 0),
  });
  expect([status.state, causeOf({ status }).reason, removeItems]).toEqual([state, reason, false]);
});

it("finishes a requeue that was cut short", () => {
  const status = tearingDown(dispatched({}, "Cluster", 0), 0);
  expect(plan({ status, pods: [pod("Running")] })).toMatchObject({ status: { state: "Pending" }, removeItems: true });
});

it("remembers a failure that a TTL has removed", () => {
  const other = (status) => seen("Job", "Complete", status);
  const { status } = plan({ work: workOf([seen("Job", "Complete", is("Failed")), other({})]) });
  expect(plan({ status, work: workOf([seen("Job", "Complete", undefined), other(is("Complete"))]) }).status.state).toBe(
    "Failed",
  );
});

it("pins only the granted groups, and never shortens a name", () => {
  const name = "r".repeat(70);
  const template = () => ({ spec: { containers: [] } });
  const spec = { headGroupSpec: { template: template() }, workerGroupSpecs: [{ replicas: 1, template: template() }] };
  const GenericItems = [{ generictemplate: { apiVersion: "ray.io/v1", kind: "RayCluster", metadata: { name }, spec } }];
  const wrapper = { metadata: { name: "w", namespace: "n", uid: "u" }, spec: { resources: { GenericItems } } };
  const [item] = renderItems(
    wrapper as never,
    { owner: wrapper.metadata, pools: [{ id: "p", podGroups: [1] }] } as never,
  ) as never[];
  const { metadata, spec: made } = item;
  expect(metadata).toMatchObject({ name });
  expect(metadata.labels).toEqual({ "appwrapper.mcad.ibm.com": "w" });
  expect(made.headGroupSpec.template).toEqual({
    metadata: { labels: expect.objectContaining(metadata.labels) },
    spec: { containers: [] },
  });
  expect(made.workerGroupSpecs[0].template.spec.nodeSelector).toEqual({
    "slipway.dev/owner": "u",
    "slipway.dev/pool": "p",
  });
});
