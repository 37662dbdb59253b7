import { describe, expect, it } from "vitest";
import { groupFrom } from "./demand.js";
import { placeGang } from "./gang.js";
import { alignPod, shapeOfPod } from "./numa-fit.js";
import { topologyOf } from "./topology.js";
import { withZones } from "./zone-room.js";

const GPU = "nvidia.com/gpu";
const zone = (resources, index) => ({
  name: `node-${index}`,
  type: "Node",
  resources: Object.entries(resources).map(([name, amount]) => ({
    name,
    capacity: amount,
    allocatable: amount,
    available: amount,
  })),
});
const topology = (policy, ...zones) => topologyOf({ topologyPolicies: [policy], zones: zones.map(zone) });
const [BY_POD, BY_CONTAINER] = ["SingleNUMANodePodLevel", "SingleNUMANodeContainerLevel"];
const FOUR = { cpu: 4, memory: "64Gi" };

const guaranteed = (cpu, more = {}) => ({ name: "c", resources: { limits: { cpu, memory: "1Gi", ...more } } });
const burstable = (requests) => ({ name: "c", resources: { requests } });

function zonesFor(spec, facts, kubeletOnly = false) {
  const result = alignPod(
    shapeOfPod(spec),
    facts,
    facts.zones.map(({ available }) => available),
    kubeletOnly,
  );
  return result.claims?.map((claim) => claim.zone) ?? result.refusal.replace(/:.*/, "");
}

it.each([
  ["3 and 3, by container", BY_CONTAINER, { containers: [guaranteed(3), guaranteed(3)] }, [0, 1]],
  ["3 and 3, by pod", BY_POD, { containers: [guaranteed(3), guaranteed(3)] }, "cannot align pod"],
  [
    "3, 3 and 2, by container",
    BY_CONTAINER,
    { containers: [3, 3, 2].map((cpu) => guaranteed(cpu)) },
    "cannot align container c",
  ],
  [
    "an init container, which ends first",
    BY_CONTAINER,
    { initContainers: [guaranteed(4)], containers: [guaranteed(4), guaranteed(4)] },
    [0, 1],
  ],
  [
    "an init container that is too big",
    BY_POD,
    { initContainers: [guaranteed(5)], containers: [guaranteed(1)] },
    "cannot align pod",
  ],
  [
    "a sidecar, which stays",
    BY_CONTAINER,
    { initContainers: [{ ...guaranteed(3), restartPolicy: "Always" }], containers: [guaranteed(3)] },
    [0, 1],
  ],
  ["overhead", BY_POD, { overhead: { cpu: 1 }, containers: [guaranteed(4)] }, "cannot align pod"],
  ["a Burstable pod's CPUs", BY_POD, { containers: [burstable({ cpu: 7 })] }, [0]],
  ["a BestEffort pod", BY_POD, { containers: [{ name: "c" }] }, []],
  [
    "storage and a device in no zone",
    BY_POD,
    { containers: [guaranteed(1, { "ephemeral-storage": "1Gi", "a.test/b": 1 })] },
    [0],
  ],
  ["huge pages in no zone", BY_POD, { containers: [guaranteed(1, { "hugepages-2Mi": "2Mi" })] }, "cannot align pod"],
  ["another policy", "BestEffortPodLevel", { containers: [guaranteed(8)] }, []],
])("with 4 and 4 free CPUs: %s", (_name, policy, spec, expected) => {
  expect(zonesFor(spec, topology(policy, FOUR, FOUR))).toEqual(expected);
});

describe("as the kubelet sees it", () => {
  const RESTRICTED = "RestrictedContainerLevel";
  const BIG = { cpu: 8, [GPU]: 2 };
  const align = (spec, policy, free, more = {}) => {
    const result = alignPod(
      shapeOfPod(spec),
      { ...topology(policy, BIG, BIG), ...more },
      free.map(([cpu, gpus]) => ({ cpu: cpu * 1000, [GPU]: gpus * 1000 })),
      true,
    );
    return result.claims?.map((claim) => claim.zone) ?? result.refusal;
  };
  const one = (container) => ({ containers: [container] });
  const EMPTY = [
    [8, 2],
    [8, 2],
  ];

  it.each([
    [
      "2 GPUs, with 1 free in each zone",
      RESTRICTED,
      one(burstable({ [GPU]: 2 })),
      [
        [8, 1],
        [8, 1],
      ],
      /node-1 has 1 .* of 2 wanted/,
    ],
    ["3 GPUs, which no zone could hold", RESTRICTED, one(burstable({ [GPU]: 3 })), EMPTY, [0, 1]],
    [
      "3 GPUs and CPUs that one zone holds",
      RESTRICTED,
      one(guaranteed(4, { [GPU]: 3 })),
      EMPTY,
      /cpu in 1, nvidia.com.gpu in 2/,
    ],
    ["3 GPUs and CPUs that need both zones", RESTRICTED, one(guaranteed(10, { [GPU]: 3 })), EMPTY, [0, 1]],
    ["3 GPUs and a fraction of CPUs", RESTRICTED, one(guaranteed(3.5, { [GPU]: 3 })), EMPTY, [0, 1]],
    [
      "a fraction of CPUs, where none is free",
      BY_CONTAINER,
      one(guaranteed(2.5, { [GPU]: 1 })),
      [
        [0, 1],
        [8, 0],
      ],
      [0],
    ],
    [
      "two fractions that add up to whole CPUs",
      BY_POD,
      { containers: [guaranteed(1.5, { [GPU]: 1 }), guaranteed(0.5)] },
      [
        [0, 1],
        [8, 0],
      ],
      [0],
    ],
    [
      "an init container in the zone without a GPU",
      BY_CONTAINER,
      { initContainers: [guaranteed(2)], ...one(guaranteed(2, { [GPU]: 1 })) },
      [
        [8, 0],
        [8, 1],
      ],
      /an init container binds it to node-0/,
    ],
    [
      "the same, with a fraction of a CPU",
      BY_CONTAINER,
      { initContainers: [guaranteed(0.5)], ...one(guaranteed(2, { [GPU]: 1 })) },
      [
        [8, 0],
        [8, 1],
      ],
      [1],
    ],
    [
      "the same, by pod",
      BY_POD,
      { initContainers: [guaranteed(2)], ...one(guaranteed(2, { [GPU]: 1 })) },
      [
        [8, 0],
        [8, 1],
      ],
      [1],
    ],
  ])("%s", (_name, policy, spec, free, expected) => {
    expect(align(spec, policy, free)).toEqual(Array.isArray(expected) ? expected : expect.stringMatching(expected));
  });

  it("refuses half a core under any policy, where only whole cores are given out", () => {
    const results = [3, 4, 2.5].map((cpu) => align(one(guaranteed(cpu)), "None", EMPTY, { cpuMultiple: 2 }));
    expect(results).toEqual([expect.stringContaining("a multiple of 2"), [], []]);
  });
});

it("aligns any pod's devices", () => {
  const facts = topology(BY_POD, FOUR, { ...FOUR, [GPU]: 2 });
  expect([2, 3].map((gpus) => zonesFor({ containers: [burstable({ [GPU]: gpus })] }, facts))).toEqual([
    [1],
    "cannot align pod",
  ]);
});

it("refuses memory that no zone offers, unless only the kubelet is asked", () => {
  const [spec, facts] = [{ containers: [guaranteed(1)] }, topology(BY_POD, { cpu: 4 })];
  expect([zonesFor(spec, facts), zonesFor(spec, facts, true)]).toEqual(["cannot align pod", [0]]);
});

it("lets attributes override the older policies, and orders zones by number", () => {
  const attributes = [{ name: "topologyManagerPolicy", value: "restricted" }];
  expect(topologyOf({ attributes, topologyPolicies: [BY_POD], zones: [zone({}, 10), zone({}, 2)] })).toMatchObject({
    policy: "restricted",
    scope: "pod",
    zones: [{ name: "node-2" }, { name: "node-10" }],
  });
});

describe("a gang on a node with 3 and 3 GPUs", () => {
  function place(count, gpus, residents = []) {
    const plain = { metadata: { name: "n" }, usable: true, taints: [], allocatable: { pods: 99_000, [GPU]: 6000 } };
    const node = withZones(plain, topology(BY_POD, { [GPU]: 3 }, { [GPU]: 3 }), residents);
    const room = { node, free: { ...node.allocatable } };
    const group = groupFrom({
      name: "job",
      count,
      field: "",
      template: { spec: { containers: [burstable({ [GPU]: gpus })] } },
    });
    const fit = placeGang([group], [room], "owner");
    if (fit.shortfall) expect(room.free).toEqual(node.allocatable);
    return fit.shortfall?.reason ?? "fits";
  }

  it.each([
    [2, 3, "fits"],
    [3, 2, "NoNumaZone"],
    [1, 4, "NoNumaZone"],
    [1, 7, "InsufficientResources"],
  ])("%d pods of %d: %s", (count, gpus, expected) => expect(place(count, gpus)).toBe(expected));

  it("counts a pod that the topology does not show yet against every zone", () => {
    expect([3, 2].map((gpus) => place(1, gpus, [{ requests: { [GPU]: 1000 } }]))).toEqual(["NoNumaZone", "fits"]);
  });
});
