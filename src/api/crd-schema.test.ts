import { expect, it } from "vitest";
import * as z from "zod";
import { defineKind } from "../kube/kind.js";
import { crdFor, intOrString } from "./crd-schema.js";

it.each([
  ["an integer", z.int().default(3), { type: "integer", default: 3 }],
  ["a map", z.record(z.string(), z.string()), { type: "object", additionalProperties: { type: "string" } }],
  ["an open object", z.looseObject({}), { type: "object", "x-kubernetes-preserve-unknown-fields": true }],
  ["a quantity", intOrString, { "x-kubernetes-int-or-string": true, anyOf: [{ type: "integer" }, { type: "string" }] }],
])("gives %s a structural schema", (_name, field, expected) => {
  const crd = crdFor(defineKind("example.test/v1", "Widget", "widgets"), { schema: z.object({ field }) });
  expect(crd.spec.versions[0].schema.openAPIV3Schema.properties).toEqual({ field: expected });
});
