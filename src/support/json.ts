import { createHash } from "node:crypto";

export type JsonObject = Record<string, unknown>;

export function isRecord(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Parses JSON, or gives undefined. The parser's own errors quote their input, which may hold a secret. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The value at a path of keys, or undefined if any step is missing. */
export function valueAt(root: unknown, path: readonly string[]): unknown {
  return path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), root);
}

/** Equality as JSON sees it: key order does not matter, and an undefined field is an absent one. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => sameJson(item, b[i]));
  if (!isRecord(a) || !isRecord(b)) return false;
  return (
    Object.keys(a).every((key) => sameJson(a[key], b[key])) &&
    Object.keys(b).every((key) => b[key] === undefined || a[key] !== undefined)
  );
}

/** Whether `actual` has every field of `wanted`. Lists must match in length and order. */
export function containsJson(actual: unknown, wanted: unknown): boolean {
  if (wanted === undefined) return true;
  if (Array.isArray(wanted)) {
    const items: unknown = actual ?? [];
    return Array.isArray(items) && items.length === wanted.length && wanted.every((w, i) => containsJson(items[i], w));
  }
  if (!isRecord(wanted)) return actual === wanted;
  const fields = actual ?? {};
  return isRecord(fields) && Object.entries(wanted).every(([key, value]) => containsJson(fields[key], value));
}

/** The JSON merge patch (RFC 7386) that turns `before` into `after`. */
export function mergePatch(before: unknown, after: unknown): unknown {
  if (!isRecord(before) || !isRecord(after)) return after ?? null;
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  const changed = [...keys].filter((key) => !sameJson(before[key], after[key]));
  return Object.fromEntries(changed.map((key) => [key, mergePatch(before[key], after[key])]));
}

/** A hex digest of a JSON value that does not depend on key order. */
export function digest(value: unknown, length = 16): string {
  const sorted = (_key: string, field: unknown): unknown =>
    isRecord(field) ? Object.fromEntries(Object.entries(field).sort(([a], [b]) => (a < b ? -1 : 1))) : field;
  return createHash("sha256").update(JSON.stringify(value, sorted)).digest("hex").slice(0, length);
}

export function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((field) => isDeeperThan(field, levels - 1));
}

/** Freezes a JSON value and all that it holds. Throws a RangeError if that is more than `levels` deep. */
export function deepFreeze<T>(value: T, levels = 200): T {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  if (levels === 0) throw new RangeError("it is nested too deeply");
  for (const field of Object.values(value)) deepFreeze(field, levels - 1);
  return Object.freeze(value);
}
