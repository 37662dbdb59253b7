import fc from "fast-check";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { withoutRepeatedKeys } from "./repeated-keys.js";

it.each([
  ["a block mapping", "a: 1\nb: 2\na: 3\n", "b: 2\na: 3\n"],
  ["a flow mapping", '{"a": 1, "b": 2, "a": 3}', '{"b": 2, "a": 3}'],
  ["a quoted and a plain key", '"a": 1\na: 2\n', "a: 2\n"],
  ["a list's first entry", "- a: 1\n  a: 2\n- a: 3\n", "- a: 2\n- a: 3\n"],
  ["a repeat inside a repeat", "a:\n  x: 1\n  x: 2\n  y: 3\na: 4\n", "a: 4\n"],
  ["each document", "a: 1\na: 2\n---\na: 3\na: 4\n", "a: 2\n---\na: 4\n"],
  ["nothing else", "# note\nmode: 0644\nversion: 1.10\nempty:\non: yes\ntext: |\n  a: 1\n  a: 1\n", undefined],
])("keeps the last key of %s", (_, text, expected) => {
  expect(withoutRepeatedKeys(text)).toBe(expected ?? text);
});

it("reads as a parser that lets the last key win", () => {
  const key = fc.constantFrom("a", "b", "c");
  const { mapping } = fc.letrec((tie) => ({
    mapping: fc.array(fc.tuple(key, fc.oneof({ maxDepth: 2 }, fc.nat(9), tie("mapping"))), {
      minLength: 1,
      maxLength: 4,
    }),
  }));
  const block = (entries, indent = "") =>
    entries
      .map(
        ([name, value]) =>
          `${indent}${name}:${Array.isArray(value) ? `\n${block(value, `${indent}  `)}` : ` ${value}\n`}`,
      )
      .join("");
  fc.assert(
    fc.property(mapping.map(block), (text) => {
      expect(parse(withoutRepeatedKeys(text))).toEqual(parse(text, { uniqueKeys: false }));
    }),
    { seed: 1 },
  );
});
