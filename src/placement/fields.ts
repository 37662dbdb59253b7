// The API server does not validate a wrapped object, so each field is checked as it is read.
import { InvalidInputError } from "../support/errors.js";
import { isRecord, type JsonObject } from "../support/json.js";

const MAX_COUNT = 1_000_000;

/** An absent or null object reads as empty. */
export function asObject(value: unknown, field: string): JsonObject {
  if (isRecord(value ?? {})) return (value ?? {}) as JsonObject;
  throw new InvalidInputError(`${field}: must be an object`);
}

export function asObjects(value: unknown, field: string): JsonObject[] {
  const list = value ?? [];
  if (Array.isArray(list) && list.every(isRecord)) return list;
  throw new InvalidInputError(`${field}: must be a list of objects`);
}

export function asCount(value: unknown, field: string, fallback: number): number {
  if (value === undefined || value === null) return fallback;
  if (typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= MAX_COUNT) return value;
  throw new InvalidInputError(`${field}: ${JSON.stringify(value)} is not a whole number from 0 to ${MAX_COUNT}`);
}
