// An AppWrapper that Slipway's queue dispatches.
import {
  type AppWrapper,
  AppWrappers,
  AUTO_MACHINE_TYPES,
  hasFinished,
  MACHINE_TYPES_LABEL,
  MARKET_ANNOTATION,
} from "../../api/appwrapper.js";
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { GRANT_ANNOTATION } from "../../api/grant-summary.js";
import { MACHINES_FINALIZER } from "../../api/machine-grant.js";
import { causeOf, identityOf, lacksRoom, placementOf, wrapperCondition } from "../../api/reasons.js";
import { isLabelKey } from "../../kube/names.js";
import { isDeleting, type Stored } from "../../kube/objects.js";
import { ceiling, plus } from "../../placement/amounts.js";
import {
  bothOf,
  demandDigest,
  groupFrom,
  type PodGroup,
  podCount,
  type WrapperGroup,
  wrapperGroups,
} from "../../placement/demand.js";
import { type ItemState, watchedState } from "../../placement/item-state.js";
import { itemsOf } from "../../placement/items.js";
import { reportedRank } from "../../placement/order.js";
import { nameLabelKeys } from "../../placement/pinning.js";
import type { PodResources } from "../../placement/pod-request.js";
import { submitterOf } from "../../placement/templates.js";
import { hasFinalizer, type View, view } from "../../runtime/index.js";
import { sum } from "../../support/collections.js";
import { InvalidInputError } from "../../support/errors.js";
import { INSTASCALE_FINALIZER } from "../instascale.js";
import type { MarketChoice, Need, NeedGroup, Stage } from "../plan/snapshot.js";
import { defaultsIn, marketOf, readGroups } from "./groups.js";
import { type Owner, type OwnerKind, ownerRef, type Sight } from "./owner.js";

/** Most wrappers want no machines. They are dropped, so that their changes wake nothing. */
export const Wrappers: View<AppWrapper> = view(AppWrappers, {
  pageSize: 100,
  keep: ({ metadata: { labels, annotations = {}, finalizers }, spec, status }) => {
    if (!labels?.[MACHINE_TYPES_LABEL] && !finalizers?.length) return undefined;
    const ours = Object.entries(annotations).filter(([key]) => key === GRANT_ANNOTATION || key === MARKET_ANNOTATION);
    return { metadata: { labels, finalizers, annotations: Object.fromEntries(ours) }, spec, status };
  },
});

export const wrapperOwners: OwnerKind = {
  name: AppWrappers.kind,
  versions: [AppWrappers],
  views: () => [Wrappers],
  list: (sight) =>
    sight.cache
      .list(Wrappers)
      // Beside a predecessor nothing is bought for a wrapper, but what was bought still goes back.
      .filter((wrapper) => !sight.predecessor || hasFinalizer(wrapper, MACHINES_FINALIZER))
      .map((wrapper) => wrapperOwner(wrapper, sight)),
};

const demands = new WeakMap<AppWrapper, string>();

function wrapperOwner(wrapper: Stored<AppWrapper>, sight: Sight): Owner {
  const { cache, settings, holders, predecessor, types, instaScale } = sight;
  const uid = identityOf(wrapper);
  const owner = holders.get(uid) ?? { ...ownerRef(wrapper), uid };
  const stage = stageOf(wrapper);
  const objects = itemsOf(wrapper).map(({ generictemplate }) => generictemplate);
  const states = objects.map((object) =>
    stage === "using" && object?.metadata ? watchedState(cache, wrapper, object) : undefined,
  );
  const ownClaims = objects.flatMap((object) =>
    object?.kind === "PersistentVolumeClaim" ? object.metadata?.name : [],
  );
  const { groups, denial } = readGroups({ cache, owner, ownClaims }, () => {
    if (stage === "ended" || stage === "content") return [];
    const defaults = defaultsIn(cache, owner.namespace);
    return servedGroups(wrapper, { types, defaults, states, market: marketOf(wrapper, settings) });
  });
  const names = settings.nameLabels ? nameLabelKeys(owner).filter(isLabelKey) : [];
  // A Job that has no completionstatus is still work, and is never stopped halfway.
  const working = objects.some(
    (object, at) => /Job(Set)?$/.test(object?.kind ?? "") && states[at] && !states[at].ending,
  );
  const held =
    wrapper.status?.state === "RunningHoldCompletion" && !working
      ? wrapperCondition(wrapper, "RunningHoldCompletion")
      : undefined;
  demands.set(wrapper, demands.get(wrapper) ?? demandDigest(wrapper));
  const need: Need = {
    owner,
    rank: reportedRank(wrapper),
    stage,
    demand: demands.get(wrapper) as string,
    groups,
    denial: predecessor
      ? { phase: "Waiting", reason: "NoBackend", message: `Nothing is bought while ${predecessor} runs.` }
      : denial,
    pinned: stage === "using" && placementOf(wrapper) === "Machines" && hasFinalizer(wrapper, MACHINES_FINALIZER),
    maxMachines: instaScale?.maxScaleout,
    endedItems: objects.flatMap((object, at) =>
      object?.kind === "RayJob" && states[at]?.ending ? object.metadata.name : [],
    ),
    workEndedAt: held?.lastTransitionMicroTime ? Date.parse(held.lastTransitionMicroTime) : undefined,
    nodeLabels: names.length > 0 ? Object.fromEntries(names.map((key) => [key, key])) : undefined,
  };
  // A tenant can add the finalizer, and name a wrapper after any label. Only MCAD could have written `sender`.
  const marks = nameLabelKeys(owner).slice(0, wrapper.status?.sender ? 2 : 1);
  const inherited = hasFinalizer(wrapper, INSTASCALE_FINALIZER) && !predecessor;
  return { kind: AppWrappers, object: wrapper, need, instaScaleLabels: inherited ? marks : undefined };
}

function stageOf(wrapper: AppWrapper): Stage {
  if (isDeleting(wrapper) || hasFinished(wrapper)) return "ended";
  if (wrapper.status?.canrun) return (placementOf(wrapper) ?? "Machines") === "Machines" ? "using" : "content";
  if (!wrapper.metadata.labels?.[MACHINE_TYPES_LABEL]) return "content";
  const reason = causeOf(wrapper)?.reason;
  if (lacksRoom(reason)) return "wanting";
  // After a requeue, its own last pods may still fill the quota.
  return reason === "QuotaExceeded" && !wrapper.status?.numberOfRequeueings ? "content" : "undecided";
}

export interface GroupOptions {
  /** The machine types on offer. */
  readonly types: ReadonlySet<string>;
  readonly market: MarketChoice;
  readonly defaults?: PodResources;
  /** How each item stands, once they exist. */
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
    const real = asTemplatesSay(group);
    const sizes = states[group.item]?.sizes;
    const size = sizes && (group.template === undefined ? sum(sizes) : (sizes[group.template] ?? 0));
    return {
      ...real,
      index: group.index,
      type: named ? named[position] : real.nodeSelector[NODE_TYPE_LABEL],
      // Ray loses the whole cluster with its head.
      market: isHead && (market === "spot-first" || all.length > 1) ? "on-demand" : market,
      // The submitter runs beside the head, so that no machine is needed for it alone.
      requests: plus(real.requests, submitter?.requests ?? {}),
      size,
    };
  });
}

/** `custompodresources` is only the author's word. The scheduler goes by the templates. */
function asTemplatesSay(group: WrapperGroup): PodGroup {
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
export function splitTypes(label: string, known: ReadonlySet<string>): string[] {
  const words = label.split("_");
  const types: string[] = [];
  while (words.length > 0) {
    const last = words.findLastIndex((_, index) => known.has(words.slice(0, index + 1).join("_")));
    types.push(words.splice(0, Math.max(last, 0) + 1).join("_"));
  }
  return types;
}
