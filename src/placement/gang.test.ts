import fc from "fast-check";
import { expect, it } from "vitest";
import { OWNER_LABEL } from "../api/machine-grant.js";
import { sum } from "../support/collections.js";
import { placeGang } from "./gang.js";

const GPU = "nvidia.com/gpu";
const room = (free, { labels = {}, ...node } = {}) => ({
  node: { metadata: { name: "n", labels }, usable: true, taints: [], allocatable: free, ...node },
  free: { ...free },
});
const group = (count, requests, more = {}) => ({
  name: "Job j",
  count,
  requests,
  limits: {},
  spec: {},
  nodeSelector: {},
  tolerations: [],
  terms: undefined,
  ...more,
});
const taints = [{ key: "t", value: "v", effect: "NoSchedule" }];
const one = { cpu: 1000 };

it.each([
  [
    "scattered GPUs",
    group(1, { [GPU]: 2000 }),
    [room({ [GPU]: 1000 }), room({ [GPU]: 1000 })],
    "ResourcesScattered",
    "2 is free on 2 matching nodes, at most 1 on one",
  ],
  [
    "any resource name",
    group(1, { "example.com/fpga": 1000 }),
    [room(one)],
    "InsufficientResources",
    "1 example.com/fpga",
  ],
  [
    "a taint",
    group(1, one, { tolerations: [{ key: "t", value: "other" }] }),
    [room(one, { taints })],
    "UntoleratedTaint",
    "t=v:NoSchedule",
  ],
  ["a selector", group(1, one, { nodeSelector: { a: "b" } }), [room(one)], "NoMatchingNode", "nodeSelector a=b"],
  [
    "an affinity",
    group(1, one, { terms: [{ matchExpressions: [{ key: "k", operator: "Exists" }] }] }),
    [room(one)],
    "NoMatchingNode",
    "affinity on k",
  ],
  ["a cordoned node", group(1, one), [room(one, { usable: false })], "NoMatchingNode", "cordoned"],
  [
    "another's machine",
    group(1, one),
    [room(one, { labels: { [OWNER_LABEL]: "other" } })],
    "NoMatchingNode",
    "another workload",
  ],
  ["an empty cluster", group(1, one), [], "NoMatchingNode", "no nodes"],
])("names the obstacle: %s", (_, pods, rooms, reason, detail) => {
  expect(placeGang([pods], rooms, "me")).toEqual({ shortfall: { reason, message: expect.stringContaining(detail) } });
});

it("does not let a large pod take the only node of a small one", () => {
  const rooms = [room({ cpu: 2000 }, { labels: { a: "b" } }), room({ cpu: 2000 })];
  expect(placeGang([group(1, { cpu: 2000 }), group(1, one, { nodeSelector: { a: "b" } })], rooms, "me")).toHaveProperty(
    "assignments",
  );
});

it("takes room for every pod or for none, and never more than there is", () => {
  const amounts = (max) => fc.record({ cpu: fc.integer({ min: 1, max }), memory: fc.nat(max) });
  const property = fc.property(
    fc.array(fc.tuple(fc.nat(4), amounts(4)), { maxLength: 3 }),
    fc.array(amounts(12), { maxLength: 5 }),
    (wanted, sizes) => {
      const rooms = sizes.map((size) => room(size));
      const fit = placeGang(
        wanted.map(([count, requests]) => group(count, requests)),
        rooms,
        "me",
      );
      if ("shortfall" in fit) return void expect(rooms.map(({ free }) => free)).toEqual(sizes);
      expect(rooms.every(({ free }) => free.cpu >= 0 && free.memory >= 0)).toBe(true);
      expect(sum(sizes.map(({ cpu }) => cpu)) - sum(rooms.map(({ free }) => free.cpu))).toBe(
        sum(wanted.map(([count, { cpu }]) => count * cpu)),
      );
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});
