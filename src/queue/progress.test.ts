import { expect, it } from "vitest";
import { causeOf } from "../api/reasons.js";
import { hasItemFinished, outcomeOf } from "./completion.js";
import { renderItems } from "./items.js";
import { allowanceSeconds, planProgress } from "./progress.js";
import { considered, dispatched } from "./status.js";

const pod = (phase, node = "n") => ({
  metadata: { name: "p" },
  node,
  requests: {},
  ended: phase === "Succeeded",
  member: { phase },
});
const released = (release) => ({ metadata: { name: "g" }, spec: { release } });

function plan({ schedulingSpec = {}, placement = "Cluster", status = {}, seconds = 0, ...observed }) {
  const wrapper = {
    metadata: { name: "w" },
    spec: { resources: {}, schedulingSpec },
    status: { ...dispatched({}, placement as never, 0), ...status },
  };
  return planProgress({
    wrapper,
    pods: [],
    size: 1,
    itemsFinished: false,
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
    { schedulingSpec: { dispatchDuration: { limit: 1 } }, seconds: 9, itemsFinished: true },
    "Completed",
    false,
  ],
  [
    "exempts what MCAD dispatched",
    { schedulingSpec: { minAvailable: 1, dispatchDuration: { limit: 1 } }, status: { conditions: [] }, seconds: 999 },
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
  const status = dispatched(considered(wrapper, { priority: 1, total: { memory: 8e12 } }, 0), "Cluster", 0);
  expect(status).toMatchObject({
    totalmemory: 2 ** 31 - 1,
    queuejobstate: "Dispatched",
    controllerfirstdispatchtimestamp: "1970-01-01T00:00:00.000000Z",
  });
  expect(status.conditions.slice(-4).map(({ type }) => type)).toEqual(["Init", "Queueing", "HeadOfLine", "Dispatched"]);
  expect(causeOf({ status })?.reason).toBe("CreatingItems");
});

it.each([
  ["Complete", { conditions: [{ type: "Complete", status: "False" }] }, false],
  ["Complete", { conditions: [{ type: "NotComplete", status: "True" }] }, false],
  ["x, complete ", { conditions: [{ type: "Complete", status: "True" }] }, true],
  [undefined, { jobDeploymentStatus: "ValidationFailed" }, true],
])("with completionstatus %j and %j, finished is %s", (completionstatus, status, finished) => {
  expect(hasItemFinished({ completionstatus }, outcomeOf({ metadata: { name: "x" }, status } as never))).toBe(finished);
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
