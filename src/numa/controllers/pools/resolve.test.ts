import { expect, it } from "vitest";
import { resolveScheduler } from "../scheduler/objects.js";
import { resolvePools } from "./resolve.js";

const pool = (name, nodeSelector = { matchLabels: { role: name } }) => ({
  metadata: { name, labels: { pool: name } },
  spec: { nodeSelector },
});
const inputs = {
  platform: "openshift",
  settings: {},
  machineConfigPools: [pool("a"), pool("b"), pool("open", {})],
  machineConfigNames: [],
};
const resolve = (spec, changes = {}) =>
  resolvePools({ metadata: { name: "numaresourcesoperator" }, spec }, { ...inputs, ...changes });
const selecting = (name) => ({ machineConfigPoolSelector: { matchLabels: { pool: name } } });

it.each([
  ["neither specifier", [{}], "give either"],
  ["both", [{ poolName: "a", ...selecting("a") }], "give either"],
  ["an empty poolName", [{ poolName: "" }], "not the name of a pool"],
  ["a repeated poolName", [{ poolName: "a" }, { poolName: "a" }], "[1]: the pool a is already"],
  ["a repeated selector", [selecting("a"), selecting("a")], "already in another group"],
  ["one pool by name and by selector", [{ poolName: "a" }, selecting("a")], "already in another group"],
  [
    "nine annotations",
    [{ poolName: "a", annotations: Object.fromEntries([..."123456789"].map((key) => [key, ""])) }],
    "over 8",
  ],
  [
    "a malformed selector",
    [{ machineConfigPoolSelector: { matchExpressions: [{ key: "a", operator: "Like" }] } }],
    '"Like"',
  ],
  ["no such pool", [{ poolName: "c" }], "no MachineConfigPool is named c"],
  ["a bad period", [{ poolName: "a", config: { infoRefreshPeriod: "often" } }], "infoRefreshPeriod"],
  [
    "a custom policy that is not installed",
    [{ poolName: "a", annotations: { "config.node.openshift-kni.io/selinux-policy": "custom" } }],
    "ships none",
  ],
])("refuses %s", (_name, nodeGroups, message) => {
  expect(resolve({ nodeGroups }).problem).toMatchObject({
    reason: "ValidationErrorUnderNodeGroups",
    message: expect.stringContaining(message),
  });
});

it.each([
  [{ imageSpec: "x", nodeGroups: [{}] }, {}, "CustomUserImage"],
  [{ imageSpec: "x" }, { settings: { allowCustomImage: true } }, undefined],
  [{ nodeGroups: [selecting("a")] }, { platform: "hypershift" }, "ValidationErrorUnderNodeGroups"],
  [{ nodeGroups: [{ poolName: "open" }] }, {}, "InternalError"],
])("%j with %j is %s", (spec, changes, reason) => expect(resolve(spec, changes).problem?.reason).toBe(reason));

it("finds a pool's nodes by the admin's label", () => {
  const { pools } = resolve(
    { nodeGroups: [{ poolName: "gpu" }] },
    { platform: "kubernetes", settings: { poolLabel: "eks.test/group" } },
  );
  expect(pools[0].nodes).toEqual({ matchLabels: { "eks.test/group": "gpu" } });
});

const nodes = (masters, workers) => [
  ...Array(masters).fill({ controlPlane: true }),
  ...Array(workers).fill({ worker: true }),
];

it.each([
  [
    { platform: "openshift", nodes: nodes(3, 0) },
    { replicas: 3, schedulerInformer: "Shared" },
  ],
  [
    { platform: "openshift", nodes: nodes(1, 5) },
    { replicas: 1, schedulerInformer: "Shared" },
  ],
  [{ platform: "hypershift", nodes: nodes(3, 2) }, { replicas: 1 }],
  [
    { platform: "kubernetes", nodes: nodes(0, 4) },
    { replicas: 3, resyncSeconds: 5, schedulerName: "topo-aware-scheduler" },
  ],
])("the scheduler's defaults, case %#", (cluster, expected) =>
  expect(resolveScheduler({ imageSpec: "x" }, cluster)).toMatchObject(expected),
);
