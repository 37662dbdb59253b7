import fc from "fast-check";
import { expect, it } from "vitest";
import { withEntry, withoutEntry } from "./edits.js";

const target = { apiVersion: "v1", kind: "Pod", name: "gateway" };
const entry = { target, list: ["containers", "proxy", "mounts"], key: ["name"], name: "ours" };
const holding = (mounts) => ({ containers: [{ name: "other" }, { name: "proxy", mounts }] });

it("adds an entry once, and takes out that one alone", () => {
  const others = fc.array(fc.record({ name: fc.constantFrom("a", "b"), path: fc.string() }));
  const property = fc.property(others, (mounts) => {
    const first = withEntry(holding(mounts), entry, { name: "ours", path: "old" });
    const second = withEntry(first, entry, { name: "ours", path: "new" });
    expect(second).toEqual(holding([...mounts, { name: "ours", path: "new" }]));
    expect(withoutEntry(second, entry)).toEqual(holding(mounts));
  });
  fc.assert(property, { seed: 1 });
});

it("makes no list in order to take an entry out of it", () => {
  expect(withoutEntry({}, entry)).toEqual({});
});
