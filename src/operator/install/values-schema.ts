// The chart's values.schema.json. It is made from the operator's own schemas, so that Helm refuses what the operator would.
import * as z from "zod";
import type { Part } from "../../runtime/part.js";
import { isRecord, type JsonObject, valueAt } from "../../support/json.js";
import { SECTION_MARK } from "../../support/schema.js";
import { coreShape } from "../settings.js";
import { RESERVED_SETTINGS, valuesSchema } from "./values.js";

export function valuesJsonSchema(parts: readonly Part[]): JsonObject {
  const reserved: readonly string[] = RESERVED_SETTINGS;
  const blocks = [
    ...Object.entries(coreShape).filter(([key]) => !reserved.includes(key)),
    ...parts.map(({ name, settings }) => [name, settings] as const),
  ];
  const { $schema: _, ...settings } = toJson(z.strictObject(Object.fromEntries(blocks)));
  const webhook = valueAt(settings, ["properties", "webhook", "properties"]) as JsonObject;
  delete webhook.address;
  delete webhook.url;

  // The templates use these values as they are, so Helm takes only the exact types.
  const values = z.toJSONSchema(valuesSchema, {
    target: "draft-7",
    unrepresentable: "any",
    metadata: z.registry(),
  });
  return { ...values, properties: { ...(values.properties as JsonObject), settings } };
}

function toJson(schema: z.ZodType): JsonObject {
  return forHelm(z.toJSONSchema(schema, { target: "draft-7", unrepresentable: "any", io: "input" })) as JsonObject;
}

/** In a section a key with no value takes its default. Defaults are left out, since some come from the environment. */
function forHelm(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(forHelm);
  if (!isRecord(schema)) return schema;
  const { [SECTION_MARK]: isSection, default: _, properties, ...rest } = schema;
  const fields = Object.entries(isRecord(properties) ? properties : {}).map(([key, field]) => {
    return [key, isSection ? orNull(forHelm(field) as JsonObject) : forHelm(field)];
  });
  const others = Object.entries(rest).map(([key, value]) => [key, forHelm(value)]);
  return Object.fromEntries(properties ? [...others, ["properties", Object.fromEntries(fields)]] : others);
}

function orNull(schema: JsonObject): JsonObject {
  const { type, enum: allowed } = schema;
  return {
    ...schema,
    ...(type !== undefined && { type: [type, "null"].flat() }),
    ...(Array.isArray(allowed) && { enum: [...allowed, null] }),
  };
}
