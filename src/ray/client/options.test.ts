import { describe, expect, it } from "vitest";
import { rayVersionOf } from "../images.js";
import { renderCluster } from "./launch.js";
import { overlay } from "./options.js";
import { type AvailableQueues, chooseQueueing } from "./queueing.js";

// biome-ignore lint/suspicious/noExplicitAny: tests reach into whichever kind was rendered
const render = (options: object): any => JSON.parse(JSON.stringify(renderCluster({ name: "a", ...options }).manifest));
const rayOf = (group: { template: { spec: { containers: object[] } } }) => group.template.spec.containers[0];

describe("cluster options", () => {
  it("reads a loosely typed file like a clean one", () => {
    const loose = {
      "Num-Workers": " 2",
      head_memory_limits: "16 Gi",
      worker_cpu_limits: "2",
      envs: { A: 1 },
      image: null,
    };
    const clean = { numWorkers: 2, headMemoryLimits: "16Gi", workerCpuLimits: 2, envs: { A: "1" } };
    expect(render({ ...loose, enable_usage_stats: "Yes", machine_types: "x, y" })).toEqual(
      render({ ...clean, enableUsageStats: true, machineTypes: ["x", "y"] }),
    );
  });

  it("moves a default out of the way of the one number that was given", () => {
    const { spec } = render({ workerCpuRequests: 4, headMemoryLimits: 2 });
    expect(rayOf(spec.workerGroupSpecs[0])).toMatchObject({ resources: { requests: { cpu: 4 }, limits: { cpu: 4 } } });
    expect(rayOf(spec.headGroupSpec)).toMatchObject({ resources: { requests: { memory: "2G" } } });
  });

  it("turns 2023's names into a wrapper with machine types, affinity and that SDK's sizes", () => {
    const wrapper = render({
      mcad: true,
      instascale: true,
      machine_types: ["s", "l"],
      num_gpus: 7,
      max_cpus: 4,
      head_info: [],
    });
    const [item] = wrapper.spec.resources.GenericItems;
    expect(wrapper.metadata.labels).toEqual({ orderedinstance: "s_l" });
    expect(item.custompodresources).toMatchObject([
      { replicas: 1, requests: { cpu: 2, memory: "8G" } },
      { replicas: 1, requests: { cpu: 1, memory: "2G", "nvidia.com/gpu": 7 }, limits: { cpu: 4 } },
    ]);
    expect(JSON.stringify(item.generictemplate.spec.headGroupSpec)).toContain(
      '{"key":"a","operator":"In","values":["a"]}',
    );
    expect(item.generictemplate.metadata.annotations).toEqual({ "slipway.dev/idle-timeout": "1h" });
  });

  it("gives each worker group its own size, on top of the shared one", () => {
    const workerGroups = [
      { name: "gpu", workerGpus: 2 },
      { name: "cpu", num_workers: 5 },
    ];
    const { spec } = render({ numWorkers: 3, workerGroups, localQueue: "q", machineTypes: ["h", "g", "c"] });
    expect(spec.workerGroupSpecs).toMatchObject([
      { groupName: "gpu", replicas: 3, rayStartParams: { "num-gpus": "2" } },
      {
        groupName: "cpu",
        replicas: 5,
        template: { spec: { nodeSelector: { "node.kubernetes.io/instance-type": "c" } } },
      },
    ]);
  });

  it("lets flags win over a file's worker groups", () => {
    const file = { workerGroups: [{ name: "a", numWorkers: 5, workerGpus: 4 }, { name: "b" }] };
    expect(render(overlay(file, { numWorkers: 2, workerGpus: 1 })).spec.workerGroupSpecs).toMatchObject(
      Array(2).fill({ replicas: 2, rayStartParams: { "num-gpus": "1" } }),
    );
  });

  it.each([
    ["rayproject/ray:2.53.0-gpu", "2.53.0"],
    ["registry.example.test:5000/team/ray-ml:2.52.1", "2.52.1"],
    ["team/train:1.4.0", undefined],
    ["team/xray:2.55.1", undefined],
    ["rayproject/ray:latest", undefined],
    ["rayproject/ray:2.55.1@sha256:abc", undefined],
  ])("reads from %s the Ray version %s", (image, version) => {
    expect([rayVersionOf(image), render({ image }).spec.authOptions]).toEqual([version, { mode: "token" }]);
  });

  it("takes variables from Secrets by reference", () => {
    const secretKeyRef = { name: "hub", key: "token" };
    const { spec } = render({ secrets: "s3", envs: { A: { secretKeyRef }, B: { valueFrom: { secretKeyRef } } } });
    expect(rayOf(spec.workerGroupSpecs[0])).toMatchObject({
      envFrom: [{ secretRef: { name: "s3" } }],
      env: [{ name: "A", valueFrom: { secretKeyRef } }, { name: "B", valueFrom: { secretKeyRef } }, {}],
    });
  });

  it("keeps a resource's name text in KubeRay's shell command, and a group's name within a label", () => {
    const mapped = { extendedResourceMapping: { "x.io/y": '$(a)"' }, headExtendedResourceRequests: { "x.io/y": 1 } };
    const { spec } = render({ ...mapped, name: "n".repeat(53) });
    expect(spec.headGroupSpec.rayStartParams.resources).toBe(String.raw`"{\"\$(a)\\\"\":1}"`);
    expect(spec.workerGroupSpecs[0].groupName).toHaveLength(63);
  });

  it.each([
    [{ name: "n".repeat(54) }, "name: has 54 characters"],
    [{ name: "1a" }, "with a letter first"],
    [{ num_worker: 1 }, 'unknown option "num_worker". Did you mean "num_workers"?'],
    [{ numWorker: 1 }, 'Did you mean "numWorkers"?'],
    [{ num_workers: -1 }, "num_workers:"],
    [{ num_workers: 1, numWorkers: 2 }, "given twice"],
    [{ min_cpus: 1, worker_cpu_requests: 2 }, "min_cpus contradicts worker_cpu_requests"],
    [{ head_memory: "lots" }, "head_memory: is not an amount"],
    [{ workerCpuRequests: 4, workerCpuLimits: 2 }, "4 is more than workerCpuLimits"],
    [{ enableAutoscaling: true, minWorkers: 2, maxWorkers: 1 }, "maxWorkers: 1 is less than minWorkers"],
    [{ enableAutoscaling: true, minWorkers: 2 }, "needs maxWorkers"],
    [{ enableAutoscaling: true, minWorkers: 0, maxWorkers: 1, localQueue: "q" }, "one fixed size"],
    [{ workerExtendedResourceRequests: { "nvidia.com/gpus": 1 } }, 'Did you mean "nvidia.com/gpu"?'],
    [{ extendedResourceMapping: { "nvidia.com/gpu": "X" } }, "is built in"],
    [{ enableGcsFt: true }, "needs redisAddress"],
    [{ instascale: true }, "needs machine_types"],
    [{ machineTypes: ["a", "b", "c"] }, "or 2 (the head's"],
    [{ dispatchPriority: "high", mcad: false }, "needs a v1beta1 AppWrapper"],
    [{ template: "x.yaml" }, "template: is not supported"],
    [{ image: "rayproject/ray:2.9.0" }, "Ray 2.9.0 has no token authentication"],
    [{ workerGroups: [{ name: "g" }, { name: "g" }] }, 'two groups are named "g"'],
    [{ ingress_options: { ingresses: [{ ingressName: "x" }] } }, "ingress_options.ingresses[0].port: is required"],
    [{ idleTimeout: 30 }, "is not a duration"],
  ])("refuses %j", (options, message) => {
    expect(() => render(options)).toThrow(message);
  });
});

describe("the way to run", () => {
  const queues = [{ name: "team", isDefault: true, flavors: [] }];
  const scaling = { enableAutoscaling: true };
  it.each<[string, object, Partial<AvailableQueues>, object]>([
    ["the default queue first", {}, { queues }, { queue: "team" }],
    ["then a wrapper", {}, {}, { wrapper: "v1beta1" }],
    ["no wrapper that the caller may not create", {}, { mayWrap: false }, {}],
    ["no wrapper that no dispatcher serves", {}, { wrapper: "v1beta2" }, {}],
    ["no wrapper round an autoscaler", scaling, {}, {}],
    [
      "a v1beta2 wrapper in the queue",
      { via: "appwrapper" },
      { queues, wrapper: "v1beta2" },
      { wrapper: "v1beta2", queue: "team" },
    ],
    ["a named queue that cannot be listed", { localQueue: "x" }, { queues: "hidden" }, { queue: "x" }],
    ["plain when told", { via: "plain" }, { queues }, {}],
  ])("takes %s", (_, options, offer, way) => {
    expect(
      chooseQueueing({ name: "a", ...options }, { queues: "absent", wrapper: "v1beta1", mayWrap: true, ...offer }),
    ).toEqual(way);
  });
});
