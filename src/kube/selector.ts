import { InvalidInputError } from "../support/errors.js";
import { valueAt } from "../support/json.js";
import { isLabelKey, isLabelValue } from "./names.js";
import type { KubeObject, StringMap } from "./objects.js";

export interface Requirement {
  key: string;
  /** In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt. */
  operator: string;
  values?: string[];
}

export interface LabelSelector {
  matchLabels?: StringMap;
  matchExpressions?: Requirement[];
}

/** An empty selector matches everything. An unknown operator matches nothing. */
export function matchesSelector(selector: LabelSelector, labels: StringMap | undefined): boolean {
  return requirementsOf(selector).every((requirement) => meetsRequirement(requirement, labels));
}

export function meetsRequirement({ key, operator, values = [] }: Requirement, labels: StringMap = {}): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
    case "Gt":
      return wholeNumber(value) > wholeNumber(values[0]);
    case "Lt":
      return wholeNumber(value) < wholeNumber(values[0]);
    default:
      return false;
  }
}

function wholeNumber(text = ""): number {
  return /^[+-]?\d+$/.test(text) ? Number(text) : Number.NaN;
}

export function requirementsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Requirement[] {
  const equalities = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
  return [...equalities, ...matchExpressions];
}

/** The query form of a selector. It refuses malformed parts, so a user's text cannot add terms. */
export function formatSelector(selector: LabelSelector): string {
  return requirementsOf(selector).map(formatRequirement).join(",");
}

/** The query form of "has all these labels". */
export function withLabels(matchLabels: StringMap): string {
  return formatSelector({ matchLabels });
}

function formatRequirement({ key, operator, values = [] }: Requirement): string {
  if (!isLabelKey(key)) throw new InvalidInputError(`${JSON.stringify(key)} is not a valid label key`);
  const bad = values.find((value) => !isLabelValue(value));
  if (bad !== undefined) throw new InvalidInputError(`${JSON.stringify(bad)} is not a valid label value`);

  if (operator === "Exists" && values.length === 0) return key;
  if (operator === "DoesNotExist" && values.length === 0) return `!${key}`;
  if (operator === "In" && values.length === 1) return `${key}=${values[0]}`;
  if (operator === "NotIn" && values.length === 1) return `${key}!=${values[0]}`;
  if (["In", "NotIn"].includes(operator) && values.length > 1) return `${key} ${operator.toLowerCase()} (${values})`;
  throw new InvalidInputError(`selector for "${key}": operator "${operator}" does not take ${values.length} values`);
}

/** A field that must equal, or differ from, a value: `{ path: "status.phase", not: "Failed" }`. */
export type FieldRequirement = { readonly path: string } & ({ readonly is: string } | { readonly not: string });

export function formatFieldSelector(requirements: readonly FieldRequirement[]): string {
  const escaped = (value: string): string => value.replace(/[\\,=]/g, "\\$&");
  return requirements
    .map((field) => ("is" in field ? `${field.path}=${escaped(field.is)}` : `${field.path}!=${escaped(field.not)}`))
    .join(",");
}

export function matchesFields(requirements: readonly FieldRequirement[], object: KubeObject): boolean {
  return requirements.every((field) => {
    const value = String(valueAt(object, field.path.split(".")) ?? "");
    return "is" in field ? value === field.is : value !== field.not;
  });
}

/** The field selector for one name. */
export function byName(name: string): string {
  return formatFieldSelector([{ path: "metadata.name", is: name }]);
}
