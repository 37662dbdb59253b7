import { describe, expect, it } from "vitest";
import { remainingAfter, wrapperGroups } from "./demand.js";
import { byRank, rankOf } from "./order.js";
import { containerDefaults, podResources } from "./pod-request.js";
import { quotaShortfall } from "./quota.js";

const cpu = (amount, more = {}) => ({ name: "c", resources: { requests: { cpu: amount } }, ...more });
const template = (amount = 1, spec = {}) => ({ spec: { containers: [cpu(amount)], ...spec } });
const groupsOf = (apiVersion, kind, spec, item = {}) =>
  wrapperGroups({
    spec: {
      resources: { GenericItems: [{ generictemplate: { apiVersion, kind, metadata: { name: "x" }, spec }, ...item }] },
    },
  });
const ray = {
  headGroupSpec: { template: template() },
  workerGroupSpecs: [{ replicas: 3, template: template(2, { nodeSelector: { a: "b" } }) }],
};

describe("a pod's request", () => {
  it.each([
    ["adds containers", { containers: [cpu("100m"), cpu(1)] }, 1100],
    ["takes the limit when there is no request", { containers: [{ resources: { limits: { cpu: 2 } } }] }, 2000],
    ["is at least the largest init container", { containers: [cpu(1)], initContainers: [cpu(3), cpu(2)] }, 3000],
    [
      "counts a sidecar beside later init containers",
      { containers: [cpu(1)], initContainers: [cpu(1, { restartPolicy: "Always" }), cpu(3)] },
      4000,
    ],
    [
      "counts a sidecar beside the main containers",
      { containers: [cpu(3)], initContainers: [cpu(2), cpu(1, { restartPolicy: "Always" })] },
      4000,
    ],
    [
      "adds overhead to a pod-level amount",
      { containers: [cpu(1)], resources: { requests: { cpu: 2 } }, overhead: { cpu: "250m" } },
      2250,
    ],
  ])("%s", (_, spec, milli) => expect(podResources(spec).requests).toEqual({ cpu: milli, pods: 1000 }));

  it("takes LimitRange defaults only where it names no amount", () => {
    const limits = [{ type: "Container", default: { cpu: 4 }, defaultRequest: { cpu: 2 } }];
    const defaults = containerDefaults([{ metadata: { name: "r" }, spec: { limits } }]);
    expect(podResources({ containers: [cpu(1), {}] }, "spec", defaults)).toEqual({
      requests: { cpu: 3000, pods: 1000 },
      limits: { cpu: 8000 },
    });
  });
});

describe("a wrapper's groups", () => {
  it.each([
    ["v1", "Pod", template().spec, [1]],
    ["apps/v1", "StatefulSet", { template: template() }, [1]],
    ["batch/v1", "Job", { parallelism: 5, completions: 3, template: template() }, [3]],
    ["ray.io/v1alpha1", "RayCluster", ray, [1, 3]],
    ["ray.io/v1", "RayJob", { rayClusterSpec: ray }, [1, 3]],
    [
      "kubeflow.org/v1",
      "PyTorchJob",
      { pytorchReplicaSpecs: { Worker: { replicas: 4, template: template() }, Master: { template: template() } } },
      [1, 4],
    ],
    [
      "kubeflow.org/v2beta1",
      "MPIJob",
      { mpiReplicaSpecs: { Worker: { replicas: 2, template: template() }, Launcher: { template: template() } } },
      [1, 2],
    ],
    [
      "jobset.x-k8s.io/v1alpha2",
      "JobSet",
      { replicatedJobs: [{ replicas: 2, template: { spec: { parallelism: 3, template: template() } } }] },
      [6],
    ],
    ["v1", "Service", { ports: [] }, []],
  ])("are found in a %s %s", (apiVersion, kind, spec, counts) => {
    expect(groupsOf(apiVersion, kind, spec).map(({ count }) => count)).toEqual(counts);
  });

  it("take declared amounts, and the constraints of the matching template", () => {
    const custompodresources = [
      { replicas: 1, requests: { cpu: 5 } },
      { replicas: 2, requests: { cpu: 0 }, limits: { cpu: 7 } },
    ];
    expect(groupsOf("ray.io/v1", "RayCluster", ray, { custompodresources })).toMatchObject([
      { count: 1, requests: { cpu: 5000 }, template: 0 },
      { count: 2, requests: { cpu: 7000 }, nodeSelector: { a: "b" }, template: 1 },
    ]);
  });

  it.each([
    [{ replicas: "two", template: template() }, 'spec.replicas: "two"'],
    [{ template: template(-1) }, "requests.cpu: must not be negative"],
    [{ template: template(1, { tolerations: "all" }) }, "spec.template.spec.tolerations: must be a list"],
    [
      { template: { spec: { containers: [{ resources: { limits: { constructor: 1 } } }] } } },
      '"constructor" is not a resource',
    ],
  ])("name the field that is wrong: %#", (spec, message) => {
    expect(() => groupsOf("apps/v1", "Deployment", spec)).toThrow(message);
  });

  it("lose the group that a pod matches, or else the smallest", () => {
    const groups = groupsOf("ray.io/v1", "RayCluster", ray);
    expect(remainingAfter(groups, [{ cpu: 2000 }, { cpu: 1234 }])).toMatchObject([
      { count: 2, requests: { cpu: 2000 } },
    ]);
  });
});

describe("a ResourceQuota", () => {
  const gang = groupsOf("apps/v1", "Deployment", { replicas: 2, template: template(2) });
  it.each([
    ["holds what is left exactly", { hard: { "requests.cpu": "5" } }, [], false],
    ["counts what is used", { hard: { "requests.cpu": "4" } }, [], true],
    ["counts pods that are promised", { hard: { "requests.cpu": "8" } }, gang, true],
    ["counts pods", { hard: { "count/pods": "1" } }, [], true],
    ["ignores pods outside its scope", { hard: { pods: "0" }, scopes: ["BestEffort"] }, [], false],
  ])("%s", (_, spec, promised, refuses) => {
    const quota = { metadata: { name: "q" }, spec, status: { used: { "requests.cpu": "1" } } };
    expect(quotaShortfall(gang, [quota], promised)?.reason).toBe(refuses ? "QuotaExceeded" : undefined);
  });
});

it("orders by priority, then age, and lets a slope overtake only when asked", () => {
  const made = (name, second, spec) => ({
    metadata: { name, creationTimestamp: new Date(second * 1000).toISOString() },
    spec: { resources: {}, ...spec },
  });
  const wrappers = [made("late", 9, {}), made("rising", 0, { priorityslope: 1 }), made("high", 9, { priority: 5 })];
  const order = (now?) =>
    wrappers
      .map((one) => rankOf(one, now))
      .sort(byRank)
      .map(({ key }) => key);
  expect([order(), order(10_000)]).toEqual([
    ["high", "rising", "late"],
    ["rising", "high", "late"],
  ]);
});
