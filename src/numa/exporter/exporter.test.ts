import fc from "fast-check";
import { expect, it } from "vitest";
import { fingerprintOf, hasExclusiveResources } from "./fingerprint.js";
import { parseCpuList } from "./sysfs.js";
import { buildZones } from "./zones.js";

const holdings = (given) => ({ cpuIds: [], devices: [], memory: [], ...given });
const on = (...ids) => ({ nodes: ids.map((id) => ({ id })) });

it.each([
  ["", "pfp0v001ef46db3751d8e999"],
  ["default/test-pod-0", "pfp0v001fe53c4dbd2c5f4a0"],
  ["ns3/n2 ns1/n1 ns1/n2 ns2/n1 ns3/n1", "pfp0v001b92008c14168b3a6"],
])("fingerprints the pods %j", async (keys, expected) => {
  const pods = keys
    .split(" ")
    .filter(Boolean)
    .map((key) => ({ namespace: key.split("/")[0], name: key.split("/")[1] }));
  expect(await fingerprintOf(pods)).toBe(expected);
});

it.each([
  [{ cpuIds: [1] }, true],
  [{ devices: [{ deviceIds: ["a"], topology: on(0) }] }, true],
  [{ devices: [{ deviceIds: ["a"], topology: on(-1) }] }, false],
  [{ memory: [{ size: 1, topology: null }] }, false],
])("a container with %j has exclusive resources: %s", (given, expected) => {
  expect(hasExclusiveResources({ containers: [holdings(given)] })).toBe(expected);
});

it("reads back any list of CPU ranges", () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(500), fc.nat(8))), (ranges) => {
      const text = `${ranges.map(([first, more]) => (more ? `${first}-${first + more}` : first))}\n`;
      expect(parseCpuList(text)).toEqual(
        new Set(ranges.flatMap(([first, more]) => Array.from({ length: more + 1 }, (_, i) => first + i))),
      );
    }),
    { seed: 1 },
  );
});

it.each(["3-1", "0-", "a", "0-99999999999", "-1"])("refuses the CPU list %j", (text) =>
  expect(() => parseCpuList(text)).toThrow("not a range"),
);

it("tallies each zone by its real id", () => {
  const hardware = [0, 4].map((id) => ({
    id,
    cpus: new Set(id ? [] : [0, 1]),
    bytes: { memory: 100 },
    distances: [10, 21],
  }));
  const allocatable = holdings({
    memory: [{ memoryType: "memory", size: 120, topology: on(0) }],
    devices: [
      { resourceName: "a.test/both", deviceIds: ["x"], topology: on(0, 4) },
      { resourceName: "a.test/nowhere", deviceIds: ["y"], topology: on(-1) },
    ],
  });
  const pods = [{ containers: [holdings({ memory: [{ memoryType: "memory", size: 500, topology: on(0) }] })] }];
  const both = { name: "a.test/both", capacity: "1", allocatable: "1", available: "1" };
  expect(buildZones(hardware, allocatable, pods)).toMatchObject([
    { name: "node-0", resources: [both, { name: "memory", capacity: "120", allocatable: "120", available: "0" }] },
    { name: "node-4", resources: [both], costs: [{ name: "node-0" }, { name: "node-4", value: 21 }] },
  ]);
  expect(buildZones(hardware, holdings({}), [])[0].resources).toEqual([
    { name: "cpu", capacity: "2", allocatable: "0", available: "0" },
  ]);
});
