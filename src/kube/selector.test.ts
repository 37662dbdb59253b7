import { expect, it } from "vitest";
import { byName, formatSelector, meetsRequirement, withLabels } from "./selector.js";

it.each([
  ["In", ["8"], true, false],
  ["NotIn", ["8"], false, true],
  ["Exists", [], true, false],
  ["DoesNotExist", [], false, true],
  ["Gt", ["7"], true, false],
  ["Lt", ["8"], false, false],
  ["Gt", ["x"], false, false],
  ["Like", ["8"], false, false],
])("%s %j, with the label and without", (operator, values, present, absent) => {
  const requirement = { key: "constructor", operator, values };
  expect([meetsRequirement(requirement, { constructor: "8" }), meetsRequirement(requirement, {})]).toEqual([
    present,
    absent,
  ]);
});

it("writes the query form", () => {
  const matchExpressions = [
    { key: "b", operator: "NotIn", values: ["1", "2"] },
    { key: "c.io/d", operator: "DoesNotExist" },
  ];
  expect(formatSelector({ matchLabels: { a: "" }, matchExpressions })).toBe("a=,b notin (1,2),!c.io/d");
});

it("keeps a user's text from adding terms", () => {
  expect(() => withLabels({ a: "x,b" })).toThrow("not a valid label value");
  expect(() => withLabels({ "a,b": "x" })).toThrow("not a valid label key");
  expect(byName("a,b=c")).toBe("metadata.name=a\\,b\\=c");
});
