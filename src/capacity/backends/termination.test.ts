import { expect, it } from "vitest";
import { instanceOf } from "./karpenter/node-claims.js";
import { dialect } from "./machine-api/dialect.js";

const at = (minute) => `2026-01-01T00:0${minute}:00Z`;
const withConditions = (conditions) => ({
  metadata: { name: "m" },
  status: {
    conditions: Object.entries(conditions).map(([type, [status, minute]]) => {
      return { type, status, lastTransitionTime: at(minute) };
    }),
  },
});

it.for([
  ["has not been deleted", { Terminable: ["True", 0] }, undefined],
  ["cannot be drained", { Drained: ["False", 5], Terminable: ["True", 0] }, undefined],
  ["is drained", { Drained: ["True", 5], Terminable: ["True", 0] }, at(5)],
  ["is drained, in a version without hooks", { Drained: ["True", 5] }, at(5)],
  ["waits for a hook", { Drained: ["True", 5], Terminable: ["False", 0] }, undefined],
  ["has waited for a hook", { Drained: ["True", 5], Terminable: ["True", 8] }, at(8)],
])("knows the termination of a Machine that %s", ([, conditions, expected]) => {
  expect(dialect.progressOf(withConditions(conditions)).terminatedAt).toBe(expected);
});

it.for([
  ["is only drained", { Drained: ["True", 5] }, undefined],
  ["is terminating", { Drained: ["True", 5], InstanceTerminating: ["True", 6] }, at(6)],
])("knows the termination of a NodeClaim that %s", ([, conditions, terminatedAt]) => {
  const nodeClaim = withConditions({ Launched: ["True", 1], ...conditions });
  expect(instanceOf(nodeClaim)).toEqual({ launchedAt: at(1), terminatedAt });
});
