import fc from "fast-check";
import { expect, it } from "vitest";
import { formatQuantity, parseMilli, parseQuantity, tryParseQuantity } from "./quantity.js";

it.each([
  [2, 2],
  ["500m", 0.5],
  ["8G", 8e9],
  ["8Gi", 8 * 2 ** 30],
  ["1.5Ki", 1536],
  ["1k", 1000],
  ["12e3", 12_000],
  ["1E", 1e18],
  ["1E3", 1000],
  ["100n", 1e-7],
  ["+.5", 0.5],
])("reads %j", (text, amount) => expect(parseQuantity(text)).toBe(amount));

it.each(["", "8GB", "1K", "8 Gi", "1ki", "Gi", "1e", "0x10", "1e999", Number.NaN])("refuses %j", (text) => {
  expect(tryParseQuantity(text)).toBeUndefined();
  expect(() => parseQuantity(text, "limits.memory")).toThrow(/^limits.memory: /);
});

it.each([
  ["1.1", 1100],
  ["4.35", 4350],
  ["1u", 1],
])("counts %s as %d thousandths, rounding up", (text, milli) => expect(parseMilli(text)).toBe(milli));

it.each([
  [0, "0"],
  [0.25, "250m"],
  [5e9, "5G"],
  [2 ** 33, "8Gi"],
  [1500, "1500"],
])("writes %d as %s", (amount, text) => expect(formatQuantity(amount)).toBe(text));

it("reads back what it writes", () => {
  const amounts = fc.tuple(fc.nat(4096), fc.constantFrom(1, 1000, 1024_000, 1e9, 2 ** 30 * 1000));
  fc.assert(
    fc.property(amounts, ([count, milli]) => {
      expect(parseMilli(formatQuantity((count * milli) / 1000))).toBe(count * milli);
    }),
    { seed: 1 },
  );
});
