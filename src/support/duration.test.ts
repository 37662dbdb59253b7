import fc from "fast-check";
import { expect, it } from "vitest";
import { formatDuration, parseDuration } from "./duration.js";

it.each([
  ["0", 0],
  ["1m30s", 90_000],
  ["1.5h", 5_400_000],
  [".5s", 500],
  ["250ms", 250],
  ["1w1d", 691_200_000],
  [" -2s ", -2000],
  ["", undefined],
  ["15", undefined],
  ["1 m", undefined],
  ["1m30", undefined],
  ["s", undefined],
  ["1y", undefined],
])("reads %j as %s", (text, ms) => expect(parseDuration(text)).toBe(ms));

it.each([
  [0, "0s"],
  [59_999, "59s"],
  [200_000, "3m20s"],
  [3_601_000, "1h"],
  [187_500_000, "2d4h"],
])("shows %d ms as %s", (ms, text) => expect(formatDuration(ms)).toBe(text));

it("adds up any run of terms", () => {
  const units = fc.constantFrom(["ms", 1], ["s", 1000], ["m", 60_000], ["h", 3_600_000]);
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(999), units), { minLength: 1 }), (terms) => {
      const text = terms.map(([amount, [unit]]) => `${amount}${unit}`).join("");
      expect(parseDuration(text)).toBe(terms.reduce((total, [amount, [, ms]]) => total + amount * ms, 0));
    }),
    { seed: 1 },
  );
});

it("gives a finite number or nothing for any text", () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(..."019.-+ smhnue") }), (text) => {
      expect(Number.isFinite(parseDuration(text) ?? 0)).toBe(true);
    }),
    { seed: 1 },
  );
});
