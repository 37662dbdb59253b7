// One zod schema per owned kind gives its TypeScript type, its validation and its CRD.
import * as z from "zod";
import { type Kind, manifest, resourceName } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";
import { isRecord, type JsonObject } from "../support/json.js";
import { type CustomResourceDefinition, CustomResourceDefinitions, type PrinterColumn } from "./crd.js";

/** A number or a string, as quantities and ports are. */
export const intOrString = z.union([z.number(), z.string()]).meta({ "x-kubernetes-int-or-string": true });

/** The standard list of conditions. */
export const conditionsSchema = z
  .array(
    z.object({
      type: z.string(),
      status: z.enum(["True", "False", "Unknown"]),
      reason: z.string(),
      message: z.string().max(32_768),
      observedGeneration: z.int().optional(),
      lastTransitionTime: z.string().meta({ format: "date-time" }),
    }),
  )
  .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] });

export interface CrdOptions {
  /** The fields beside `metadata`. A `status` field turns on that subresource. */
  readonly schema: z.ZodObject;
  readonly shortNames?: string[];
  readonly columns?: PrinterColumn[];
}

/**
 * The CRD of a kind. `z.object` prunes unknown fields, while `z.looseObject` and `z.unknown` keep them.
 * Anything else, such as CEL rules, goes in `.meta({ "x-kubernetes-validations": [...] })`.
 */
export function crdFor(kind: Kind, { schema, shortNames, columns }: CrdOptions): CustomResourceDefinition & Manifest {
  const openAPIV3Schema = structural(z.toJSONSchema(schema, { target: "openapi-3.0", io: "input" }));
  return manifest(CustomResourceDefinitions, {
    metadata: { name: resourceName(kind) },
    spec: {
      group: kind.group,
      scope: kind.namespaced ? "Namespaced" : "Cluster",
      names: { kind: kind.kind, plural: kind.plural, singular: kind.kind.toLowerCase(), shortNames },
      versions: [
        {
          name: kind.version,
          served: true,
          storage: true,
          subresources: "status" in schema.shape ? { status: {} } : undefined,
          additionalPrinterColumns: columns,
          schema: { openAPIV3Schema },
        },
      ],
    },
  });
}

/** Rewrites JSON Schema into the subset that the API server accepts. */
function structural(schema: JsonObject): JsonObject {
  const { properties, additionalProperties, items, propertyNames: _unsupported, ...result } = schema;
  if (result["x-kubernetes-int-or-string"]) return { ...result, anyOf: [{ type: "integer" }, { type: "string" }] };
  if (result.minimum === Number.MIN_SAFE_INTEGER) delete result.minimum;
  if (result.maximum === Number.MAX_SAFE_INTEGER) delete result.maximum;

  if (isRecord(items)) result.items = structural(items);
  if (isRecord(properties) && Object.keys(properties).length > 0) {
    const fields = Object.entries(properties).map(([name, field]) => [name, structural(field as JsonObject)]);
    result.properties = Object.fromEntries(fields);
  }
  const takesAnyField = isRecord(additionalProperties) && Object.keys(additionalProperties).length === 0;
  if (takesAnyField || result.type === undefined) result["x-kubernetes-preserve-unknown-fields"] = true;
  else if (isRecord(additionalProperties)) result.additionalProperties = structural(additionalProperties);
  return result;
}
