import { expect, it } from "vitest";
import { mergeConditions } from "./conditions.js";

const old = "2020-01-01T00:00:00Z";
const existing = [
  { type: "Ready", status: "False", reason: "Booting", lastTransitionTime: old },
  { type: "Theirs", status: "True" },
];

it.each([
  ["stays with the status", "False", old],
  ["moves with the status", "True", "1970-01-01T00:00:01Z"],
])("the transition time %s", (_name, status, lastTransitionTime) => {
  expect(mergeConditions(existing, [{ type: "Ready", status, reason: "New" }], { generation: 3, now: 1500 })).toEqual([
    { type: "Ready", status, reason: "New", message: "", observedGeneration: 3, lastTransitionTime },
    { type: "Theirs", status: "True" },
  ]);
});
