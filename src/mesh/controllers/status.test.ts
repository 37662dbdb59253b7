import { expect, it } from "vitest";
import { available, conditionsFor, verdictOnWait } from "./status.js";

const MINUTE = 60_000;
const fresh = { metadata: { name: "odh", generation: 2 } };
const after = (verdict, now = 0, kfdef = fresh) => ({
  ...fresh,
  status: { conditions: conditionsFor(kfdef, verdict, now) },
});
const pending = { phase: "Pending", reason: "WaitingForMesh", message: "istiod" };
const overdue = { phase: "Degraded", reason: "MeshNotReady", message: "istiod" };
const older = available({ metadata: { name: "odh", generation: 1 } });

it.each([
  ["a first wait", fresh, "WaitingForMesh", 9, "Pending"],
  ["a wait within the limit", after(pending), "WaitingForMesh", 4, "Pending"],
  ["a wait past the limit", after(pending), "WaitingForMesh", 5, "Degraded"],
  ["a wait that is overdue already", after(overdue), "WaitingForMesh", 0, "Degraded"],
  ["a wait for pods past the limit", after(pending), "WaitingForPods", 5, "Degraded"],
  ["a long wait for something else", after(pending), "WaitingForObject", 9, "Pending"],
  ["rendering after a restart", after(available(fresh)), "Preparing", 0, undefined],
  ["rendering a changed spec", after(older), "Preparing", 0, "Pending"],
] as const)("judges %s", (_what, kfdef, reason, minutes, phase) => {
  const { verdict } = verdictOnWait(
    kfdef,
    { reason, message: "x" },
    { readyTimeout: 5 * MINUTE, now: minutes * MINUTE },
  );
  expect(verdict?.phase).toBe(phase);
});

it("moves a time only with what it describes", () => {
  const before = after(pending);
  expect(after(pending, MINUTE, before)).toEqual(before);
  expect(after({ ...pending, message: "ingress" }, MINUTE, before).status.conditions[1]).toMatchObject({
    lastTransitionTime: "1970-01-01T00:00:00Z",
    lastUpdateTime: "1970-01-01T00:01:00Z",
  });
});
