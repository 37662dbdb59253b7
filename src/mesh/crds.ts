import * as z from "zod";
import type { CustomResourceDefinition } from "../api/crd.js";
import { crdFor } from "../api/crd-schema.js";
import { KfDefs, OssmResourceTrackers } from "../api/kfdef.js";
import type { Manifest } from "../kube/objects.js";

// Nothing in the spec is required or defaulted, as in the CRD that clusters already have. spec.ts does both.
const text = z.string().optional();
const time = z.string().meta({ format: "date-time" }).optional();
const some = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType => z.object(shape).optional();
const many = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType => z.array(z.object(shape)).optional();

const kfDef = z.object({
  spec: some({
    repos: many({ name: text, uri: text.describe("A gzipped tarball. End it in #sha256=HEX to pin the content.") }),
    applications: many({
      name: text,
      kustomizeConfig: some({
        repoRef: some({ name: text, path: text }),
        overlays: z.array(z.string()).optional(),
        parameters: many({ name: text, value: text }),
      }),
    }),
    plugins: many({ apiVersion: text, kind: text, metadata: some({}), spec: z.looseObject({}).optional() }),
    secrets: many({
      name: text,
      secretSource: some({ envSource: some({ name: text }), literalSource: some({ value: text }) }),
    }),
    version: text.describe("Any text. Changing it fetches the repositories again."),
  }),
  status: some({
    conditions: many({
      type: z.string(),
      status: z.string(),
      reason: text,
      message: text,
      lastUpdateTime: time,
      lastTransitionTime: time,
    }),
    reposCache: many({ name: text, localPath: z.string() }),
  }),
});

export function meshCrds(): Array<CustomResourceDefinition & Manifest> {
  const available = '.status.conditions[?(@.type=="Available")]';
  return [
    crdFor(KfDefs, {
      schema: kfDef,
      columns: [
        { name: "Available", type: "string", jsonPath: `${available}.status` },
        { name: "Message", type: "string", jsonPath: `${available}.message` },
        { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
      ],
    }),
    crdFor(OssmResourceTrackers, { schema: z.object({ spec: some({}) }) }),
  ];
}
