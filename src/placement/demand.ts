// What a workload asks of the cluster, as groups of equal pods.
import { type AppWrapper, type GenericItem, MACHINE_TYPES_LABEL, MARKET_ANNOTATION } from "../api/appwrapper.js";
import type { NodeSelectorTerm, Toleration } from "../api/pod.js";
import type { StringMap } from "../kube/objects.js";
import { sum } from "../support/collections.js";
import { InvalidInputError } from "../support/errors.js";
import { digest, isRecord, type JsonObject, valueAt } from "../support/json.js";
import { type Amounts, addTo, UNIT, withoutZeros } from "./amounts.js";
import { asCount, asObject, asObjects } from "./fields.js";
import { itemsOf } from "./items.js";
import { declaredResources, type PodResources, podResources } from "./pod-request.js";
import { type TemplateLocation, templatesOf } from "./templates.js";

/** Which nodes a pod may use. */
export interface Constraints {
  readonly nodeSelector: StringMap;
  /** Required node affinity: any one term must hold. Undefined if there is none. */
  readonly terms: readonly NodeSelectorTerm[] | undefined;
  readonly tolerations: readonly Toleration[];
}

export interface PodGroup extends PodResources, Constraints {
  /** The group's name in messages. */
  readonly name: string;
  readonly count: number;
  /** The template's pod spec, for rules that look at single containers. Empty if the group has no template. */
  readonly spec: Readonly<JsonObject>;
  /** The template's labels, for rules that keep pods apart. */
  readonly labels?: StringMap;
}

export interface WrapperGroup extends PodGroup {
  /** Index of its item. */
  readonly item: number;
  /** Index of its template in the item. Undefined if the declared groups do not pair up with the templates. */
  readonly template: number | undefined;
  /** It comes from `custompodresources`. */
  readonly declared: boolean;
  /** For a declared group, the templates that its pods may come from. */
  readonly actual?: readonly PodGroup[];
}

/** Limits on one wrapper. They are far above real use, and low enough that one wrapper never delays the others. */
const [MAX_ITEMS, MAX_GROUPS, MAX_PODS] = [500, 1000, 100_000];

export const REQUIRED_AFFINITY = ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];

export function constraintsOf(spec: Readonly<JsonObject>, field: string): Constraints {
  const selector = Object.entries(asObject(spec.nodeSelector, `${field}.nodeSelector`));
  const at = `${field}.${REQUIRED_AFFINITY.join(".")}.nodeSelectorTerms`;
  const terms = asObjects(valueAt(spec, [...REQUIRED_AFFINITY, "nodeSelectorTerms"]), at);
  for (const term of terms) {
    for (const { key, values } of [...asObjects(term.matchExpressions, at), ...asObjects(term.matchFields, at)]) {
      if (typeof key !== "string" || (values !== undefined && !Array.isArray(values))) {
        throw new InvalidInputError(`${at}: each requirement needs a key, and its values must be a list`);
      }
    }
  }
  return {
    nodeSelector: Object.fromEntries(selector.map(([key, value]) => [key, String(value)])),
    terms: terms.length > 0 ? terms : undefined,
    tolerations: asObjects(spec.tolerations, `${field}.tolerations`),
  };
}

/** Combines two required node affinities into one that holds only where both do. */
export function bothOf(a: Constraints["terms"], b: Constraints["terms"]): Constraints["terms"] {
  if (!a || !b) return a ?? b;
  return a.flatMap((one) =>
    b.map((other) => ({
      matchExpressions: [...(one.matchExpressions ?? []), ...(other.matchExpressions ?? [])],
      matchFields: [...(one.matchFields ?? []), ...(other.matchFields ?? [])],
    })),
  );
}

/** The group that a pod template makes. `field` is the template's path, for errors. */
export function groupFrom(
  {
    name,
    count,
    template,
    field,
    addedContainers = [],
  }: Omit<TemplateLocation, "template"> & { name: string; template: object },
  defaults?: PodResources,
): PodGroup {
  const at = field ? `${field}.spec` : "spec";
  const spec = asObject((template as JsonObject).spec, at);
  const containers = [...asObjects(spec.containers, `${at}.containers`), ...addedContainers];
  const labels = valueAt(template, ["metadata", "labels"]);
  return {
    name,
    count,
    spec,
    labels: isRecord(labels) ? (labels as StringMap) : undefined,
    ...podResources({ ...spec, containers }, at, defaults),
    ...constraintsOf(spec, at),
  };
}

/** Every pod group of a wrapper, in order. Throws an InvalidInputError that names the field. */
export function wrapperGroups(wrapper: Pick<AppWrapper, "spec">, defaults?: PodResources): WrapperGroup[] {
  const items = itemsOf(wrapper);
  atMost(MAX_ITEMS, items.length, "items");
  atMost(MAX_GROUPS, sum(items.map(({ custompodresources = [] }) => custompodresources.length)), "pod groups");
  const groups = items.flatMap((item, index) => {
    try {
      return itemGroups(item, defaults).map((group) => ({ ...group, item: index }));
    } catch (error) {
      if (!(error instanceof InvalidInputError)) throw error;
      throw new InvalidInputError(`spec.resources.GenericItems[${index}]: ${error.message}`);
    }
  });
  atMost(MAX_GROUPS, groups.length, "pod groups");
  atMost(MAX_PODS, podCount(groups), "pods");
  return groups;
}

function atMost(limit: number, count: number, what: string): void {
  if (count > limit) throw new InvalidInputError(`spec.resources holds ${count} ${what}, and the limit is ${limit}`);
}

function itemGroups(item: GenericItem, defaults: PodResources | undefined): Omit<WrapperGroup, "item">[] {
  const { generictemplate: object, custompodresources = [] } = item;
  if (!object?.apiVersion || !object.kind || !object.metadata?.name) {
    throw new InvalidInputError("generictemplate needs apiVersion, kind, and metadata.name or generateName");
  }
  const sites = templatesOf(object);
  const title = `${object.kind} ${object.metadata.name}`;
  const nameOf = (index: number, of: number): string => (of > 1 ? `${title} (group ${index + 1})` : title);
  const found = sites.map((at, index) => groupFrom({ ...at, name: nameOf(index, sites.length) }, defaults));
  if (custompodresources.length === 0) return found.map((group, template) => ({ ...group, template, declared: false }));

  return custompodresources.map((entry, index) => {
    const field = `custompodresources[${index}]`;
    const { requests, limits } = declaredResources(entry, field);
    const paired = custompodresources.length === found.length ? found[index] : undefined;
    return {
      ...(paired ?? { spec: {}, ...constraintsOf({}, field) }),
      name: nameOf(index, custompodresources.length),
      count: asCount(entry.replicas, `${field}.replicas`, 1),
      requests: { ...withoutZeros(limits), ...withoutZeros(requests), pods: UNIT },
      limits: withoutZeros(limits),
      template: paired && index,
      declared: true,
      actual: paired ? [paired] : found,
    };
  });
}

export function podCount(groups: readonly PodGroup[]): number {
  return sum(groups.map(({ count }) => count));
}

export function totalOf(groups: readonly PodGroup[]): Amounts {
  const total: Record<string, number> = {};
  for (const group of groups) addTo(total, group.requests, group.count);
  return total;
}

/** Changes when the wrapper is edited so that machines granted earlier may no longer suit it. */
export function demandDigest({ metadata, spec }: AppWrapper): string {
  const market = metadata.annotations?.[MARKET_ANNOTATION];
  return digest([metadata.labels?.[MACHINE_TYPES_LABEL], spec.resources, ...(market ? [market] : [])]);
}

/** What is left of `groups` once these pods exist. A pod that matches no group is counted against the smallest. */
export function remainingAfter<G extends PodGroup>(groups: readonly G[], pods: readonly Amounts[]): G[] {
  const left = groups.map((group) => ({ ...group })).sort(bySize);
  const take = (group: { count: number } | undefined): boolean => group !== undefined && group.count-- > 0;
  const unmatched = pods.filter(
    (requests) => !take(left.find((group) => group.count > 0 && bySize(group, { requests }) === 0)),
  );
  for (const _ of unmatched) take(left.find(({ count }) => count > 0));
  return left.filter(({ count }) => count > 0);
}

/** Smallest first: by devices, then CPU, then memory. */
export function bySize({ requests: a }: { requests: Amounts }, { requests: b }: { requests: Amounts }): number {
  const devices = (amounts: Amounts): number =>
    sum(Object.entries(amounts).map(([name, amount]) => (name.includes("/") ? amount : 0)));
  return devices(a) - devices(b) || (a.cpu ?? 0) - (b.cpu ?? 0) || (a.memory ?? 0) - (b.memory ?? 0);
}
