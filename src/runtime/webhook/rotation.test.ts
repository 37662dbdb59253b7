import { expect, it } from "vitest";
import { issue, planRotation } from "./rotation.js";

const HOUR = 3_600_000;
const hosts = ["slipway.slipway-system.svc"];
const [current, next, foreign] = await Promise.all([
  issue(hosts, 30 * HOUR),
  issue(hosts, 90 * HOUR),
  issue(["other"], HOUR),
]);
const start = Date.now();

it.each([
  ["nothing yet", {}, 0, "issue"],
  ["a young certificate", { current }, 19, "wait"],
  ["two thirds gone", { current }, 21, "stage"],
  ["a staged one that is not trusted yet", { current, next }, 21, "wait"],
  ["a staged one that was only just trusted", { current, next, nextIsTrusted: true }, -0.1, "wait"],
  ["a staged one that is trusted", { current, next, nextIsTrusted: true }, 21, "promote"],
  ["expired, with one staged", { current, next }, 31, "promote"],
  ["expired", { current }, 31, "issue"],
  ["made for another host", { current: foreign }, 0, "issue"],
  ["a key that does not match", { current: { ...current, key: next.key } }, 0, "issue"],
  ["garbage", { current: { cert: "x", key: "y", ca: "z" } }, 0, "issue"],
])("%s", (_name, state, hours, step) => {
  expect(planRotation({ nextIsTrusted: false, ...state }, hosts, start + hours * HOUR).step).toBe(step);
});
