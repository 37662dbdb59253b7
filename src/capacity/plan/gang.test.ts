import { describe, expect, it } from "vitest";
import { group, offer, ZONE } from "../../../test/support/virtual-cluster.js";
import { GPU } from "../../../test/support/wrappers.js";
import { planGang } from "./gang.js";

const COMMON = [offer("m5.xlarge"), offer("g4dn.xlarge"), offer("p4d.24xlarge")];
const inZones = (type, zones) => [...zones].map((zone) => offer(type, { zone }));
const apartBy = (topologyKey, app = "g0") => ({
  affinity: {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchLabels: { app } } }],
    },
  },
});
const spreadBy = (topologyKey, more = {}) => ({
  topologySpreadConstraints: [
    {
      topologyKey,
      maxSkew: 1,
      whenUnsatisfiable: "DoNotSchedule",
      labelSelector: { matchLabels: { app: "g0" } },
      ...more,
    },
  ],
});
const daemon = (cpu, more = {}) => ({
  requests: { cpu },
  nodeSelector: {},
  terms: undefined,
  tolerations: [],
  ...more,
});
const oneGpu = { cpu: 1, [GPU]: 1 };
const tainted = offer("g4dn.xlarge", { taints: [{ key: "gpu", effect: "NoSchedule" }] });
const special = [
  offer("g4dn.xlarge", { source: "0-infra", labels: { "node-role.kubernetes.io/infra": "" } }),
  offer("g4dn.xlarge", { source: "0-windows", labels: { "kubernetes.io/os": "windows" } }),
  offer("g4dn.xlarge", { source: "0-spot", market: "spot" }),
  offer("g5g.xlarge", { labels: { "kubernetes.io/arch": "arm64" }, size: { cpu: 4, memory: 2 ** 33, gpus: 1 } }),
];
const mig = { settings: { machineTypes: { "p4d.24xlarge": { resources: { "nvidia.com/mig-1g.5gb": 56 } } } } };

function buy(groups, { offers = COMMON, ...choice } = {}) {
  const numbered = groups.map((one, index) => ({ ...one, index }));
  const { orders } = planGang(numbered, {
    uid: "u",
    nodeLabels: undefined,
    daemonSets: [],
    avoid: [],
    allowedTypes: undefined,
    offers,
    ...choice,
  });
  return orders.map(({ count, offer: { source } }) => `${count} ${source}`).sort();
}

describe("the machines for a gang", () => {
  it.each([
    [
      "are the cheapest that hold it",
      [group(1, { cpu: 1 }), group(2, oneGpu)],
      {},
      ["1 m5.xlarge-a", "2 g4dn.xlarge-a"],
    ],
    ["are packed", [group(7, { cpu: 1 })], {}, ["3 m5.xlarge-a"]],
    [
      "are packed for a named type, with the head in the room left over",
      [group(1, { cpu: 2 }, { type: "p4d.24xlarge" }), group(8, oneGpu, { type: "p4d.24xlarge" })],
      {},
      ["1 p4d.24xlarge-a"],
    ],
    ["leave room for DaemonSets", [group(3, { cpu: 1 })], { daemonSets: [daemon(1000)] }, ["2 m5.xlarge-a"]],
    [
      "leave none for a DaemonSet that runs elsewhere",
      [group(3, { cpu: 1 })],
      { daemonSets: [daemon(1000, { nodeSelector: { x: "y" } })] },
      ["1 m5.xlarge-a"],
    ],
    [
      "leave room for NVIDIA's DaemonSets, whose labels come late",
      [group(8, { cpu: 11, [GPU]: 1 })],
      { daemonSets: [daemon(9000, { nodeSelector: { "nvidia.com/gpu.deploy.driver": "true" } })] },
      ["2 p4d.24xlarge-a"],
    ],
    ["keep to the pod limit", [group(200, { cpu: "1m" })], {}, ["2 m5.xlarge-a"]],
    ["are none for a group with no pods", [group(1, { cpu: 1 }), group(0, oneGpu)], {}, ["1 m5.xlarge-a"]],
    [
      "are in the zone that it selects",
      [group(1, oneGpu, { nodeSelector: { [ZONE]: "b" } })],
      { offers: inZones("g4dn.xlarge", "abc") },
      ["1 g4dn.xlarge-b"],
    ],
    [
      "are all in one zone",
      [group(1, { cpu: 1 }), group(1, oneGpu)],
      { offers: [...inZones("m5.xlarge", "ab"), ...inZones("g4dn.xlarge", "bc")] },
      ["1 g4dn.xlarge-b", "1 m5.xlarge-b"],
    ],
    [
      "move to another zone together after a stock-out",
      [group(1, { cpu: 1 }), group(1, oneGpu)],
      {
        offers: [...inZones("m5.xlarge", "ab"), ...inZones("g4dn.xlarge", "ab")],
        avoid: ["g4dn.xlarge@g4dn.xlarge-a"],
      },
      ["1 g4dn.xlarge-b", "1 m5.xlarge-b"],
    ],
    [
      "move to a similar type after a stock-out",
      [group(1, oneGpu)],
      { offers: [...COMMON, offer("g6.xlarge")], avoid: ["g4dn.xlarge@g4dn.xlarge-a"] },
      ["1 g6.xlarge-a"],
    ],
    [
      "never move from one GPU to eight",
      [group(1, oneGpu)],
      { avoid: ["g4dn.xlarge@g4dn.xlarge-a"] },
      ["1 g4dn.xlarge-a"],
    ],
    [
      "are one for each pod that keeps the others off its Node",
      [group(3, { cpu: 1 }, apartBy("kubernetes.io/hostname"))],
      {},
      ["3 m5.xlarge-a"],
    ],
    [
      "are shared where the rule is about other pods",
      [group(3, { cpu: 1 }, apartBy("kubernetes.io/hostname", "other"))],
      {},
      ["1 m5.xlarge-a"],
    ],
    [
      "are one for each pod with a host port",
      [group(2, {}, { containers: [{ name: "c", ports: [{ containerPort: 80, hostPort: 80 }] }] })],
      {},
      ["2 m5.xlarge-a"],
    ],
    [
      "are in a zone each for pods that keep zones apart",
      [group(2, { cpu: 1 }, apartBy(ZONE))],
      { offers: inZones("m5.xlarge", "abc") },
      ["1 m5.xlarge-a", "1 m5.xlarge-b"],
    ],
    [
      "are spread evenly where that is required",
      [group(7, { cpu: 1 }, spreadBy(ZONE))],
      { offers: inZones("m5.xlarge", "ab") },
      ["1 m5.xlarge-b", "2 m5.xlarge-a"],
    ],
    [
      "are not Windows, infra, spot or arm64 unasked",
      [group(1, oneGpu)],
      { offers: [...special, ...COMMON] },
      ["1 g4dn.xlarge-a"],
    ],
    [
      "are Windows when asked",
      [group(1, oneGpu, { nodeSelector: { "kubernetes.io/os": "windows" } })],
      { offers: [...COMMON, ...special] },
      ["1 0-windows"],
    ],
    [
      "are spot when asked",
      [group(1, oneGpu, { market: "spot-first" })],
      { offers: [...COMMON, ...special] },
      ["1 0-spot"],
    ],
    [
      "fall back from spot",
      [group(1, oneGpu, { market: "spot-first" })],
      { offers: [...special, ...COMMON], avoid: ["g4dn.xlarge@0-spot"] },
      ["1 g4dn.xlarge-a"],
    ],
    [
      "have a taint that it tolerates",
      [group(1, oneGpu, { tolerations: [{ key: "gpu", operator: "Exists" }] })],
      { offers: [tainted] },
      ["1 g4dn.xlarge-a"],
    ],
    [
      "have its vendor's GPU",
      [group(1, { "amd.com/gpu": 1 })],
      { offers: [...COMMON, offer("g4ad.xlarge", { size: { cpu: 4, memory: 2 ** 34, gpus: 1 } })] },
      ["1 g4ad.xlarge-a"],
    ],
    [
      "have the MIG slices that an admin has stated",
      [group(50, { "nvidia.com/mig-1g.5gb": 1 })],
      { offers: [offer("p4d.24xlarge", mig)] },
      ["1 p4d.24xlarge-a"],
    ],
    [
      "may have GPUs that nobody has counted",
      [group(2, oneGpu, { type: "vm" })],
      { offers: [offer("vm", { size: { cpu: 16, memory: 2 ** 36 } })] },
      ["2 vm-a"],
    ],
    [
      "have a label that a real Node has shown",
      [group(1, oneGpu, { nodeSelector: { "nvidia.com/gpu.product": "T4" } })],
      { offers: [offer("g4dn.xlarge", { sample: { labels: { "nvidia.com/gpu.product": "T4" }, allocatable: {} } })] },
      ["1 g4dn.xlarge-a"],
    ],
    [
      "are as large as a real Node has shown",
      [group(3, { cpu: 1 })],
      { offers: [offer("m5.xlarge", { sample: { labels: {}, allocatable: { cpu: 2000 } } })] },
      ["2 m5.xlarge-a"],
    ],
  ])("%s", (_, groups, choice, want) => {
    expect(buy(groups, choice)).toEqual(want);
  });

  it.each([
    [
      "a pod as large as its machine",
      group(1, { cpu: 4 }, { type: "m5.xlarge" }),
      {},
      "MachineTooSmall",
      "wants 4 cpu, and m5.xlarge has 3500m cpu left",
    ],
    ["a CPU pod that only a GPU machine holds", group(1, { cpu: 32 }), {}, "MachineTooSmall", "wants no GPU"],
    [
      "more disk than a machine has",
      group(1, { "ephemeral-storage": "500Gi" }),
      {},
      "MachineTooSmall",
      "ephemeral-storage",
    ],
    ["another vendor's GPU", group(1, { "amd.com/gpu": 1 }), {}, "MachineTooSmall", "known to have amd.com/gpu"],
    ["a MIG slice", group(1, { "nvidia.com/mig-1g.5gb": 1 }), {}, "MachineTooSmall", "mig-1g.5gb"],
    [
      "a type of unknown size",
      group(1, {}, { type: "vm" }),
      { offers: [offer("vm")] },
      "MachineTooSmall",
      "capacity.machineTypes",
    ],
    ["a zone with no set", group(1, oneGpu, { nodeSelector: { [ZONE]: "z" } }), {}, "NoMatchingMachine", `${ZONE}=z`],
    ["more zones than there are", group(3, oneGpu, apartBy(ZONE)), {}, "NoMatchingMachine", "more values of"],
    [
      "minDomains above the zones that there are",
      group(3, oneGpu, spreadBy(ZONE, { minDomains: 2 })),
      {},
      "NoMatchingMachine",
      "more values of",
    ],
    ["spot where there is none", group(1, oneGpu, { market: "spot" }), {}, "NoMatchingMachine", "spot"],
    [
      "a type that has only an infra set",
      group(1, oneGpu),
      { offers: special.slice(0, 1) },
      "NoMatchingMachine",
      "infra nodes",
    ],
    ["a taint that it does not tolerate", group(1, oneGpu), { offers: [tainted] }, "MachineTainted", "gpu:NoSchedule"],
    ["a misspelt type", group(1, {}, { type: "m5.xlarg" }), {}, "UnknownMachineType", 'Did you mean "m5.xlarge"'],
    [
      "a type that its namespace may not have",
      group(1, {}, { type: "p4d.24xlarge" }),
      { allowedTypes: ["m5.xlarge"] },
      "MachineTypeNotAllowed",
      "It may have: m5.xlarge",
    ],
  ])("are refused for %s", (_, one, choice, reason, text) => {
    expect(() => buy([one], choice)).toThrow(
      expect.objectContaining({ reason, message: expect.stringContaining(text) }),
    );
  });
});

it.each([
  [
    { settings: { prices: { "m5.xlarge": 1 } }, pricePerHour: 2 },
    { perHour: 1, origin: "settings" },
  ],
  [{ pricePerHour: 2 }, { perHour: 2, origin: "annotation" }],
  [{}, { perHour: 0.192, origin: "list" }],
  [
    { market: "spot", settings: { prices: { "m5.xlarge": { onDemand: 1, spot: 0.3 } } } },
    { perHour: 0.3, origin: "settings" },
  ],
  [{ market: "spot" }, undefined],
])("prices an offer with %j", (given, price) => {
  expect(offer("m5.xlarge", given).price).toEqual(price);
});

it("buys by NUMA zones, where a Node of the same source has shown them", () => {
  const half = { [GPU]: 4000 };
  const zones = [0, 1].map((id) => ({ name: `node-${id}`, capacity: half, allocatable: half, available: half }));
  const topology = { policy: "single-numa-node", scope: "container", cpuMultiple: 1, zones };
  const offers = [offer("p4d.24xlarge", { sample: { labels: {}, taints: [], allocatable: {}, topology } })];
  expect(buy([group(2, { [GPU]: 3 })], { offers })).toEqual(["1 p4d.24xlarge-a"]);
  expect(() => buy([group(1, { [GPU]: 5 })], { offers })).toThrow("NUMA zones");
});
