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

export function looseNumber(schema: z.ZodNumber = z.number()): z.ZodType<number> {
  const isNumeric = (value: unknown): boolean =>
    typeof value === "string" && /\d/.test(value) && Number.isFinite(Number(value));
  return z.preprocess((value) => (isNumeric(value) ? Number(value) : value), schema);
}

/** A whole number, zero or more. */
export function looseCount(): z.ZodType<number> {
  return looseNumber(z.number().int().min(0));
}

export function looseBoolean(): z.ZodType<boolean> {
  return z.preprocess((value) => {
    const word = String(value).trim().toLowerCase();
    if (["true", "yes", "on", "1"].includes(word)) return true;
    return ["false", "no", "off", "0"].includes(word) ? false : value;
  }, z.boolean());
}

export function looseString(schema: z.ZodString = z.string()): z.ZodType<string> {
  return z.preprocess((value) => (["number", "boolean"].includes(typeof value) ? String(value) : value), schema);
}

/** A duration such as `90s` or `15m`, zero or more, as milliseconds. */
export function duration(): z.ZodType<number> {
  return looseString().transform((text, context) => {
    const ms = parseDuration(text);
    if (ms !== undefined && ms >= 0) return ms;
    context.addIssue({ code: "custom", message: `"${text}" is not a duration such as 90s, 15m or 1h30m` });
    return z.NEVER;
  });
}

/** A block of settings: unknown keys are errors, while an absent block or a key with no value takes the defaults. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const withoutBlanks = (value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).filter(([, field]) => field !== null)) : (value ?? {});
  return z.preprocess(withoutBlanks, z.strictObject(shape)).prefault({});
}
