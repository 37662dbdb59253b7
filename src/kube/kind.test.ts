import { expect, it } from "vitest";
import { defineKind, objectPath } from "./kind.js";

const Jobs = defineKind("batch/v1", "Job", "jobs");

it("keeps a name inside its path segment", () => {
  expect(objectPath(Jobs, { namespace: "ns", name: "a?b#c" }, "status")).toBe(
    "/apis/batch/v1/namespaces/ns/jobs/a%3Fb%23c/status",
  );
});

it.each(["", ".", "..", "a/b", "%2e%2e"])("refuses the name %j, which would address something else", (name) => {
  expect(() => objectPath(Jobs, { namespace: "ns", name })).toThrow("is not a valid name");
});

it("never guesses a namespace", () => expect(() => objectPath(Jobs, { name: "a" })).toThrow("needs a namespace"));
