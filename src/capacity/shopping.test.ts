import { describe, expect, it } from "vitest";
import { machineApi } from "./backends/dialects.js";
import { cloneOf } from "./backends/duplicate.js";
import { offersOf } from "./backends/set-backend.js";
import { Budget } from "./limits.js";
import { wrapperNeeds } from "./owners/wrapper.js";
import { capacitySettings } from "./settings.js";
import { shop, splitTypes } from "./shopping.js";

const GPU = "nvidia.com/gpu";
const offer = (type, cpu, gpus, more = {}) => ({
  type,
  source: "a",
  taints: [],
  size: { cpu: cpu * 1000, memory: cpu * 4 * 2 ** 30 * 1000, gpus },
  ...more,
});
const OFFERS = [
  offer("arm", 4, 0, { architecture: "arm64" }),
  offer("huge", 96, 8),
  offer("gpu", 4, 1),
  offer("cpu", 4, 0),
  offer("cpu", 4, 0, { source: "b" }),
  offer("tainted", 200, 0, { taints: [{ key: "t", effect: "NoSchedule" }] }),
];

/** Each group is an item of its own: [replicas, requests]. */
function bought(orderedinstance, groups, avoid = []) {
  const generictemplate = { apiVersion: "v1", kind: "Service", metadata: { name: "x" } };
  const GenericItems = groups.map(([replicas, requests]) => ({
    generictemplate,
    custompodresources: [{ replicas, requests }],
  }));
  const wrapper = { metadata: { name: "w", labels: { orderedinstance } }, spec: { resources: { GenericItems } } };
  return shop(wrapperNeeds(wrapper, new Set()), OFFERS, avoid).map(
    ({ offer: { type, source }, count }) => `${count} ${type}@${source}`,
  );
}

describe("shopping", () => {
  it.each([
    [
      "one machine a pod, by position over all items",
      "cpu_gpu",
      [
        [1, { cpu: 1 }],
        [2, { cpu: 1 }],
      ],
      ["1 cpu@a", "2 gpu@a"],
    ],
    [
      "equal types add up",
      "cpu_cpu",
      [
        [1, { cpu: 1 }],
        [2, { cpu: 1 }],
      ],
      ["3 cpu@a"],
    ],
    [
      "groups past the list want none",
      "cpu",
      [
        [1, { cpu: 1 }],
        [2, { cpu: 1 }],
      ],
      ["1 cpu@a"],
    ],
    [
      "auto takes the smallest type for each group",
      "auto",
      [
        [1, { cpu: 1 }],
        [2, { [GPU]: 1 }],
        [4, { [GPU]: 2 }],
      ],
      ["1 cpu@a", "2 gpu@a", "1 huge@a"],
    ],
    [
      "auto packs groups together",
      "auto",
      [
        [1, { cpu: 1 }],
        [2, { cpu: 1 }],
      ],
      ["1 cpu@a"],
    ],
    [
      "auto keeps unequal groups apart when that is cheaper",
      "auto",
      [
        [1, { cpu: 3 }],
        [6, { cpu: "500m" }],
      ],
      ["1 cpu@a", "1 cpu@a"],
    ],
    ["auto leaves room for the kubelet", "auto", [[1, { cpu: 4 }]], ["1 huge@a"]],
  ])("%s", (_, types, groups, wanted) => expect(bought(types, groups)).toEqual(wanted));

  it("moves to the next source, then the next type, then starts over", () => {
    const pods = [[1, { cpu: 1 }]];
    expect(bought("cpu", pods, ["cpu@a"])).toEqual(["1 cpu@b"]);
    expect(bought("auto", pods, ["cpu@a", "cpu@b"])).toEqual(["1 gpu@a"]);
    expect(bought("cpu", pods, ["cpu@b", "cpu@a"])).toEqual(["1 cpu@b"]);
  });

  it.each([
    ["gpu", { [GPU]: 7 }, "gpu has 1 of the 7 GPUs"],
    ["cpu", { memory: "1Ti" }, "16Gi of the 1Ti memory"],
    ["auto", { [GPU]: 9 }, "no machine type of known size"],
    ["tainted", { cpu: 1 }, "t:NoSchedule"],
    ["nothing", { cpu: 1 }, 'no machine type "nothing"'],
  ])("refuses %s for %j", (types, requests, message) => expect(() => bought(types, [[1, requests]])).toThrow(message));

  it("reads Azure's sizes, longest first", () => {
    const known = new Set(["Standard_D4s", "Standard_D4s_v3", "Standard_NC6"]);
    expect(splitTypes("Standard_D4s_v3_Standard_NC6_other", known)).toEqual([
      "Standard_D4s_v3",
      "Standard_NC6",
      "other",
    ]);
  });
});

it.each([
  [
    "the first waiter holds back later ones",
    { maxMachines: 3 },
    [
      ["a", 2],
      ["b", 2],
      ["c", 1],
    ],
    [undefined, "MachineLimit", "BehindOthers"],
  ],
  [
    "one that can never fit holds back nobody",
    { maxMachines: 3 },
    [
      ["a", 4],
      ["b", 3],
    ],
    ["AboveLimit", undefined],
  ],
  [
    "a full namespace holds back only itself",
    { perNamespace: { maxMachines: 2 } },
    [
      ["a", 2],
      ["a", 1],
      ["b", 2],
    ],
    [undefined, "MachineLimit", undefined],
  ],
  [
    "a namespace's own limit wins",
    { perNamespace: { maxMachines: 1 }, namespaces: { a: { maxMachines: "5" } } },
    [
      ["a", 5],
      ["b", 2],
    ],
    [undefined, "AboveLimit"],
  ],
  [
    "GPUs have their own limit",
    { maxGpus: 8 },
    [
      ["a", 1, 8],
      ["a", 1, 1],
    ],
    [undefined, "GpuLimit"],
  ],
])("limits: %s", (_, settings, asks, reasons) => {
  const budget = new Budget(capacitySettings.parse(settings), []);
  expect(asks.map(([namespace, count, gpus = 0]) => budget.take(namespace, [{ count, gpus }])?.reason)).toEqual(
    reasons,
  );
});

it("copies a set without what would tie the copy to its source, and never offers the copy", () => {
  const bound = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size";
  const labels = { [machineApi.memberLabel]: "source", role: "worker" };
  const taints = [{ key: "theirs", effect: "NoSchedule" }];
  const source = {
    metadata: {
      name: "source",
      namespace: "n",
      uid: "1",
      resourceVersion: "1",
      annotations: { [bound]: "3", kept: "yes" },
    },
    spec: {
      replicas: 9,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { taints, providerSpec: { value: { vmSize: "S" } } } },
    },
  };
  const clone = cloneOf(
    machineApi,
    source,
    { owner: { uid: "u" } } as never,
    { id: "p", name: "copy", source: "n/source", count: 2 } as never,
  );
  const ours = { "slipway.dev/owner": "u", "slipway.dev/pool": "p" };
  expect(clone.metadata).toEqual({ name: "copy", namespace: "n", labels: ours, annotations: { kept: "yes" } });
  expect(clone.spec).toMatchObject({
    replicas: 2,
    selector: { matchLabels: { [machineApi.memberLabel]: "copy" } },
    template: { spec: { metadata: { labels: ours }, taints: [...taints, { effect: "PreferNoSchedule" }] } },
  });
  expect(offersOf(machineApi, [clone, source])).toMatchObject([{ type: "S", source: "n/source", managed: true }]);
});
