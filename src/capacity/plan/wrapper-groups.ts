// Which pod groups of an AppWrapper run on bought machines, and on which types.
import { type AppWrapper, AUTO_MACHINE_TYPES, MACHINE_TYPES_LABEL, type MarketChoice } from "../../api/appwrapper.js";
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { ceiling, plus } from "../../placement/amounts.js";
import {
  bothOf,
  groupFrom,
  type PodGroup,
  podCount,
  type WrapperGroup,
  wrapperGroups,
} from "../../placement/demand.js";
import type { ItemState } from "../../placement/item-state.js";
import type { PodResources } from "../../placement/pod-request.js";
import { submitterOf } from "../../placement/templates.js";
import { sum } from "../../support/collections.js";
import { InvalidInputError } from "../../support/errors.js";
import type { NeedGroup } from "./snapshot.js";

export interface GroupOptions {
  /** The machine types on offer. */
  readonly types: ReadonlySet<string>;
  readonly market: MarketChoice;
  readonly defaults?: PodResources;
  /** The state of each item, once the items exist. */
  readonly states?: ReadonlyArray<ItemState | undefined>;
}

/** The groups that run on bought machines. Throws an InvalidInputError that names the field. */
export function servedGroups(wrapper: AppWrapper, { types, market, defaults, states = [] }: GroupOptions): NeedGroup[] {
  const label = wrapper.metadata.labels?.[MACHINE_TYPES_LABEL];
  if (!label) return [];
  const all = wrapperGroups(wrapper, defaults).map((group, index) => ({ ...group, index }));
  const named = label === AUTO_MACHINE_TYPES ? undefined : splitTypes(label, types);
  // InstaScale counts only declared groups. A wrapper that declares none is served by its templates.
  const declared = all.filter((group) => group.declared);
  const served = named ? (declared.length > 0 ? declared : all).slice(0, named.length) : all;
  return served.map((group, position): NeedGroup => {
    const object = wrapper.spec.resources.GenericItems?.[group.item]?.generictemplate;
    const isHead = group.template === 0 && object?.apiVersion.startsWith("ray.io/");
    const template = isHead && object ? submitterOf(object) : undefined;
    const submitter =
      template &&
      groupFrom({ name: "the submitter", count: 1, template, field: "spec.submitterPodTemplate" }, defaults);
    const real = correctedByTemplates(group);
    const sizes = states[group.item]?.sizes;
    const size = sizes && (group.template === undefined ? sum(sizes) : (sizes[group.template] ?? 0));
    return {
      ...real,
      index: group.index,
      type: named ? named[position] : real.nodeSelector[NODE_TYPE_LABEL],
      // The head stays on demand, because Ray loses the whole cluster when its head is interrupted.
      market: isHead && (market === "spot-first" || all.length > 1) ? "on-demand" : market,
      // The submitter runs beside the head, so that no machine is needed for it alone.
      requests: plus(real.requests, submitter?.requests ?? {}),
      size,
    };
  });
}

/** Corrects a group by its pod templates. The scheduler goes by those, whatever `custompodresources` declares. */
function correctedByTemplates(group: WrapperGroup): PodGroup {
  const { actual, name, count, template } = group;
  if (!actual) return group;
  if (actual.length === 0) {
    throw new InvalidInputError(
      `No machine can be bought for ${name}: it has no pod template by which to send its pods there.`,
    );
  }
  const requests = ceiling(group.requests, ...actual.map((one) => one.requests));
  if (template !== undefined)
    return { ...group, requests, count: podCount(actual) === 0 ? 0 : Math.max(count, podCount(actual)) };
  return {
    ...group,
    requests,
    nodeSelector: Object.assign({}, ...actual.map(({ nodeSelector }) => nodeSelector)),
    terms: actual.map(({ terms }) => terms).reduce(bothOf),
    tolerations: (actual[0]?.tolerations ?? []).filter(({ key }) =>
      actual.every((one) => one.tolerations.some((other) => other.key === key)),
    ),
  };
}

/** Splits `a_b` into types. Azure's contain `_` themselves, so the longest known one wins at each step. */
function splitTypes(label: string, known: ReadonlySet<string>): string[] {
  const words = label.split("_");
  const types: string[] = [];
  while (words.length > 0) {
    const last = words.findLastIndex((_, index) => known.has(words.slice(0, index + 1).join("_")));
    types.push(words.splice(0, Math.max(last, 0) + 1).join("_"));
  }
  return types;
}
