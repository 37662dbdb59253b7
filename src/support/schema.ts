import * as z from "zod";
import { parseDuration } from "./duration.js";
import { InvalidInputError } from "./errors.js";
import { isRecord } from "./json.js";
import { didYouMean } from "./nearest.js";

/** Validates `input`, or throws one error that names `source` and each wrong field. */
export function parseInput<S extends z.ZodType>(schema: S, input: unknown, source: string): z.output<S> {
  const result = schema.safeParse(input, { error: describeIssue });
  if (result.success) return result.data;
  const problems = result.error.issues
    .slice(0, 10)
    .map(({ path, message }) => (path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message));
  throw new InvalidInputError(`${source}: ${problems.join("; ")}`);
}

function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type" && issue.input === undefined) return "is required";
  if (issue.code !== "unrecognized_keys") return undefined;
  const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
  return issue.keys.map((key) => `unknown key "${key}".${didYouMean(key, known)}`).join(" ");
}

// The builders below accept values as people type them: "3" for 3, "yes" for true, 2.7 for "2.7".
// Their `meta` says the same in JSON Schema, from which the chart's schema for settings is made.

/** Marks the JSON Schema of a `section`. */
export const SECTION_MARK = "x-section";
const BOOLEAN_WORDS = { yes: ["true", "yes", "on", "1"], no: ["false", "no", "off", "0"] };
const DURATION = "((\\d+(\\.\\d*)?|\\.\\d+)(ns|us|µs|μs|ms|s|m|h|d|w))+";

export function looseNumber(schema: z.ZodNumber = z.number()): z.ZodType<number> {
  const isNumeric = (value: unknown): boolean =>
    typeof value === "string" && /\d/.test(value) && Number.isFinite(Number(value));
  const sign = schema.safeParse(-1).success ? "-?" : "";
  const whole = schema.safeParse(0).success ? "\\d+" : "0*[1-9]\\d*";
  const pattern = `^${sign}${whole}${schema.isInt ? "" : "(\\.\\d+)?"}$`;
  const type = [schema.isInt ? "integer" : "number", "string"];
  return z.preprocess((value) => (isNumeric(value) ? Number(value) : value), schema).meta({ type, pattern });
}

/** A whole number, zero or more. */
export function looseCount(): z.ZodType<number> {
  return looseNumber(z.number().int().min(0));
}

export function looseBoolean(): z.ZodType<boolean> {
  const { yes, no } = BOOLEAN_WORDS;
  const parse = (value: unknown): unknown => {
    const word = String(value).trim().toLowerCase();
    return yes.includes(word) || (no.includes(word) ? false : value);
  };
  const spellings = [...yes, ...no].flatMap((word) => [
    word,
    word.toUpperCase(),
    word.replace(/^./, (first) => first.toUpperCase()),
  ]);
  return z
    .preprocess(parse, z.boolean())
    .meta({ type: ["boolean", "integer", "string"], enum: [true, false, 0, 1, ...new Set(spellings)] });
}

export function looseString(schema: z.ZodString = z.string()): z.ZodType<string> {
  return z
    .preprocess((value) => (["number", "boolean"].includes(typeof value) ? String(value) : value), schema)
    .meta({ type: ["string", "number", "boolean"] });
}

/** A duration such as `90s` or `15m`, zero or more, as milliseconds. */
export function duration(): z.ZodType<number> {
  return looseString()
    .transform((text, context) => {
      const ms = parseDuration(text);
      if (ms !== undefined && ms >= 0) return ms;
      context.addIssue({ code: "custom", message: `"${text}" is not a duration such as 90s, 15m or 1h30m` });
      return z.NEVER;
    })
    .meta({ type: ["string", "integer"], pattern: `^(0|${DURATION})$`, minimum: 0, maximum: 0 });
}

/** A duration of at least `leastMs`, which is a power of ten. */
export function positiveDuration(leastMs = 0): z.ZodType<number> {
  const digits = Math.log10(leastMs);
  const tooShort = [
    "[^1-9]*",
    ...(leastMs > 0 ? ["[\\d.]+[nuµμ]s", `\\d{0,${digits}}(\\.\\d*)?ms`] : []),
    ...(leastMs > 0 ? [digits > 3 ? `\\d{0,${digits - 3}}(\\.\\d*)?s` : `0*\\.0{${3 - digits}}\\d*s`] : []),
  ];
  const least = leastMs >= 1000 ? `${leastMs / 1000}s` : `${leastMs}ms`;
  return duration()
    .refine((ms) => ms > 0 && ms >= leastMs, leastMs > 0 ? `must be at least ${least}` : "must be above 0")
    .meta({ type: "string", pattern: `^${DURATION}$`, not: { type: "string", pattern: `^(${tooShort.join("|")})$` } });
}

/** A URL that a credential may be sent to: over TLS, or without leaving this machine. */
export function privateUrl(): z.ZodType<string> {
  const form = /^(https:\/\/[\w.:[\]-]+|http:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?)([/?]\S*)?$/;
  return z.string().regex(form, "is not an https URL");
}

/** A block of settings: unknown keys are errors, while an absent block or a key with no value takes the defaults. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const withoutBlanks = (value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).filter(([, field]) => field !== null)) : (value ?? {});
  return z.preprocess(withoutBlanks, z.strictObject(shape).meta({ [SECTION_MARK]: true })).prefault({});
}
