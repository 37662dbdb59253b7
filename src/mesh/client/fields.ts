import { APPLIED_ANNOTATION } from "../../api/labels.js";
import type { Manifest } from "../../kube/objects.js";
import { isRecord, sameJson } from "../../support/json.js";
import { hide, secretFields } from "./hide.js";

export interface FieldChange {
  /** Such as `spec.template.spec.containers[0].image`. */
  readonly path: string;
  readonly before?: unknown;
  readonly after?: unknown;
}

type Path = ReadonlyArray<string | number>;

const BOOKKEEPING: readonly Path[] = [
  ["status"],
  ["metadata", "managedFields"],
  ["metadata", "generation"],
  ["metadata", "resourceVersion"],
  ["metadata", "annotations", APPLIED_ANNOTATION],
  // This annotation repeats the whole object, secrets included.
  ["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"],
];

/** The fields in which two forms of an object differ, with secrets hidden. */
export function changedFields(live: Manifest, next: unknown): FieldChange[] {
  const secret = secretFields(live);
  const compare = (path: Path, before: unknown, after: unknown): FieldChange[] => {
    if (sameJson(before, after) || BOOKKEEPING.some((ignored) => sameJson(ignored, path))) return [];
    if (Array.isArray(before) && Array.isArray(after)) {
      const longer = before.length > after.length ? before : after;
      return longer.flatMap((_, index) => compare([...path, index], before[index], after[index]));
    }
    const [was, is] = [before ?? {}, after ?? {}];
    if (isRecord(was) && isRecord(is)) {
      return Object.keys({ ...was, ...is }).flatMap((key) => compare([...path, key], was[key], is[key]));
    }
    const show = secret.includes(String(path[0])) ? hide : (value: unknown): unknown => value;
    return [{ path: spell(path), before: show(before), after: show(after) }];
  };
  return compare([], live, next);
}

function spell(path: Path): string {
  const steps = path.map((step) => (/^[A-Za-z_][\w-]*$/.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`));
  return steps.join("").replace(/^\./, "");
}
