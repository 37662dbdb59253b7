// KfDef's own meaning of overlays and parameters, which is not kustomize's.
import { isRecord, type JsonObject, sameJson } from "../../support/json.js";

/** Replaces the lines of a `params.env` whose keys have a value. It adds no key. */
export function withParameters(env: string, values: ReadonlyMap<string, string>): string {
  return env.replace(/^[ \t]*([^#=\s]+)=.*$/gm, (line, key: string) =>
    values.has(key) ? `${key}=${values.get(key)}` : line,
  );
}

/** Whether an overlay changes `base`, as opposed to only adding objects beside it. */
export function buildsOn(overlay: JsonObject, base: string): boolean {
  return "bases" in overlay || listOf(overlay.resources).includes(base);
}

/**
 * One kustomization that holds `base` once, and does what all the overlays do. Their paths must be relative to the same
 * directory.
 */
export function flatten(base: string, overlays: readonly JsonObject[], namespace: string): JsonObject {
  const parent = new Map<string, unknown>([["resources", [base]]]);
  for (const { apiVersion: _version, kind: _kind, metadata: _metadata, bases, resources, ...rest } of overlays) {
    for (const [field, value] of Object.entries({ ...rest, resources: [...listOf(bases), ...listOf(resources)] })) {
      parent.set(field, combine(field, parent.get(field), value));
    }
  }
  return { ...Object.fromEntries(parent), namespace };
}

function combine(field: string, earlier: unknown, later: unknown): unknown {
  if (isRecord(later)) return { ...(isRecord(earlier) && earlier), ...later };
  if (!Array.isArray(later)) return earlier ?? later;
  const isSame = ["images", "vars"].includes(field) ? haveSameName : sameJson;
  const kept = listOf(earlier);
  return [...kept, ...later.filter((item) => !kept.some((other) => isSame(item, other)))];
}

function haveSameName(a: unknown, b: unknown): boolean {
  return isRecord(a) && isRecord(b) && a.name === b.name;
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** Fills in `${NAME}` for the names that `variables` has. Any other stays, since it may be meant for a container's shell. */
export function withVariables(
  parameters: ReadonlyMap<string, string>,
  variables: Readonly<Record<string, string>>,
): Map<string, string> {
  const fill = (whole: string, name: string): string =>
    Object.hasOwn(variables, name) ? String(variables[name]) : whole;
  return new Map([...parameters].map(([key, value]) => [key, value.replace(/\$\{(\w+)\}/g, fill)]));
}
