import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { containsJson, digest, isRecord, mergePatch, sameJson } from "./json.js";

describe("containsJson", () => {
  it.each([
    ["extra fields on the server", { a: 1, b: 2 }, { a: 1 }, true],
    ["defaults inside a list item", { l: [{ a: 1, b: 2 }] }, { l: [{ a: 1 }] }, true],
    ["empty values that the server dropped", {}, { l: [], m: {} }, true],
    ["a changed value", { a: 2 }, { a: 1 }, false],
    ["an added list item", { l: [1, 2] }, { l: [1] }, false],
    ["a missing field", {}, { a: false }, false],
  ])("%s", (_name, actual, wanted, expected) => expect(containsJson(actual, wanted)).toBe(expected));
});

it("treats an undefined field as absent", () => {
  expect(sameJson({ a: 1, b: undefined }, { a: 1 })).toBe(true);
  expect(sameJson({ a: 1 }, { a: 1, b: null })).toBe(false);
});

it("digests without regard to key order", () => {
  expect(digest({ a: 1, b: { c: 2, d: 3 } })).toBe(digest({ b: { d: 3, c: 2 }, a: 1 }));
  expect(digest([1, 2])).not.toBe(digest([2, 1]));
});

it("makes merge patches that lead from one value to the other", () => {
  const applyPatch = (target, patch) => {
    if (!isRecord(patch)) return patch;
    const result = isRecord(target) ? { ...target } : {};
    for (const [key, value] of Object.entries(patch)) {
      if (value === null) delete result[key];
      else result[key] = applyPatch(result[key], value);
    }
    return result;
  };
  const { object } = fc.letrec((tie) => ({
    object: fc.dictionary(fc.constantFrom("a", "b", "c"), tie("value")),
    value: fc.oneof({ maxDepth: 3 }, fc.nat(2), fc.array(fc.nat(2)), tie("object")),
  }));
  fc.assert(
    fc.property(object, object, (before, after) => {
      expect(applyPatch(before, mergePatch(before, after))).toEqual(after);
    }),
    { seed: 1 },
  );
});
