import { expect, it } from "vitest";
import {
  KEY_RECORD_ANNOTATION,
  keyRecord,
  keyStateOf,
  refreshDueAt,
  refreshRate,
  validationDueAt,
} from "./schedule.js";

const HOUR = 3_600_000;
const base = { metadata: { name: "a", uid: "u" } };

it.each([
  ["2s", 2000],
  ["1d", 24 * HOUR],
  ["1w", 168 * HOUR],
  ["1ms", 1000],
  ["0", 24 * HOUR],
  ["-1h", 24 * HOUR],
  ["daily", 24 * HOUR],
  [undefined, 24 * HOUR],
])("the rate %j is %d ms", (text, ms) => expect(refreshRate(text)).toBe(ms));

it.each([
  ["a validated key", "True", ["k", "valid"], undefined, "valid"],
  ["a rejected key", "False", ["k", "rejected"], undefined, "rejected"],
  ["a changed key", "True", ["old", "valid"], undefined, "unproven"],
  ["a crash between status and record", "False", ["k", "valid"], undefined, "unproven"],
  ["adopted, with the key in its pull Secret", "True", undefined, "k", "valid"],
  ["adopted, with another key there", "True", undefined, "old", "unproven"],
])("%s", (_name, status, record, pulledKey, expected) => {
  const annotations = record && { [KEY_RECORD_ANNOTATION]: keyRecord(base, ...record) };
  const account = {
    metadata: { ...base.metadata, annotations },
    status: { conditions: [{ type: "APIKeyValidation", status }] },
  };
  expect(keyStateOf(account, "k", pulledKey)).toBe(expected);
});

it("spreads 200 Accounts that were checked together over an hour", () => {
  const status = { lastSuccessfulValidation: new Date(0).toISOString() };
  const late = Array.from(
    { length: 200 },
    (_, i) => validationDueAt({ metadata: { uid: `u${i}` }, status }, "valid") - 24 * HOUR,
  );
  expect(late.every((ms) => ms >= 0 && ms <= HOUR)).toBe(true);
  expect(new Set(late.map((ms) => Math.floor(ms / 60_000))).size).toBeGreaterThan(50);
});

it("owes a refresh after a validation", () => {
  const status = {
    lastSuccessfulConfigRefresh: "2030-01-01T00:00:00Z",
    lastSuccessfulValidation: "2030-01-01T00:00:05Z",
  };
  expect(refreshDueAt({ ...base, status })).toBe(0);
});
