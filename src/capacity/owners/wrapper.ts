// An AppWrapper that Slipway's queue dispatches.
import {
  type AppWrapper,
  AppWrappers,
  hasFinished,
  MACHINE_TYPES_LABEL,
  MARKET_ANNOTATION,
} from "../../api/appwrapper.js";
import { GRANT_ANNOTATION } from "../../api/grant-summary.js";
import { MACHINES_FINALIZER } from "../../api/machine-grant.js";
import { causeOf, identityOf, lacksRoom, placementOf, wrapperCondition } from "../../api/reasons.js";
import { isLabelKey } from "../../kube/names.js";
import { isDeleting, type Stored } from "../../kube/objects.js";
import { demandDigest } from "../../placement/demand.js";
import { watchedState } from "../../placement/item-state.js";
import { itemsOf } from "../../placement/items.js";
import { reportedRank } from "../../placement/order.js";
import { nameLabelKeys } from "../../placement/pinning.js";
import { hasFinalizer, type View, view } from "../../runtime/index.js";
import { INSTASCALE_FINALIZER } from "../instascale.js";
import { ifReadable } from "../malformed.js";
import { marketOf } from "../plan/admitted.js";
import { rulesFor } from "../plan/limits.js";
import type { Need, Stage } from "../plan/snapshot.js";
import { servedGroups } from "../plan/wrapper-groups.js";
import { defaultsIn, readGroups } from "./groups.js";
import { type Owner, type OwnerInputs, type OwnerKind, ownerRef } from "./owner.js";

/** The wrappers that want machines. The others are dropped from the cache, so that their changes start no pass. */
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
  list: (inputs) =>
    inputs.cache
      .list(Wrappers)
      // While MCAD or InstaScale runs, nothing is bought for a wrapper, but machines that were bought still go back.
      .filter((wrapper) => !inputs.predecessor || hasFinalizer(wrapper, MACHINES_FINALIZER))
      .flatMap((wrapper) => ifReadable(wrapper, inputs, () => [wrapperOwner(wrapper, inputs)])),
};

const demands = new WeakMap<AppWrapper, string>();

function wrapperOwner(wrapper: Stored<AppWrapper>, inputs: OwnerInputs): Owner {
  const { cache, settings, holders, predecessor, types, instaScale } = inputs;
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
    return servedGroups(wrapper, {
      types,
      defaults,
      states,
      market: marketOf(wrapper.metadata.annotations, rulesFor(settings, owner.namespace)),
    });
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
    editable: true,
    maxMachines: instaScale?.maxScaleout,
    endedItems: objects.flatMap((object, at) =>
      object?.kind === "RayJob" && states[at]?.ending ? object.metadata.name : [],
    ),
    workEndedAt: held?.lastTransitionMicroTime ? Date.parse(held.lastTransitionMicroTime) : undefined,
    nodeLabels: names.length > 0 ? Object.fromEntries(names.map((key) => [key, key])) : undefined,
  };
  // A tenant can add InstaScale's finalizer and name a wrapper after any Node label. So the bare name is trusted only
  // if `sender` is set, which only MCAD writes.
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
  // After a requeue, the quota may be full only of the wrapper's own terminating pods.
  return reason === "QuotaExceeded" && !wrapper.status?.numberOfRequeueings ? "content" : "undecided";
}
