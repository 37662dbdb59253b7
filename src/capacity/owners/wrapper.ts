import {
  type AppWrapper,
  AppWrappers,
  AUTO_MACHINE_TYPES,
  hasFinished,
  MACHINE_TYPES_LABEL,
} from "../../api/appwrapper.js";
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { GRANT_ANNOTATION } from "../../api/grant-summary.js";
import { causeOf, lacksRoom, placementOf } from "../../api/reasons.js";
import { isDeleting, type Stored } from "../../kube/objects.js";
import { demandDigest, wrapperGroups } from "../../placement/demand.js";
import { reportedRank } from "../../placement/order.js";
import { nameLabelKeys } from "../../placement/pinning.js";
import { hasFinalizer, type View, view } from "../../runtime/index.js";
import { INSTASCALE_FINALIZER } from "../instascale.js";
import { type Need, splitTypes } from "../shopping.js";
import { type Owner, ownerRef, type Stage } from "./owner.js";

/** Most wrappers want no machines. They are dropped, so that their changes wake nothing. */
export const Wrappers: View<AppWrapper> = view(AppWrappers, {
  pageSize: 100,
  keep: ({ metadata: { labels, annotations, finalizers }, spec, status }) => {
    if (!labels?.[MACHINE_TYPES_LABEL] && !finalizers?.length) return undefined;
    const summary = annotations?.[GRANT_ANNOTATION];
    return {
      metadata: { labels, finalizers, annotations: summary ? { [GRANT_ANNOTATION]: summary } : undefined },
      spec,
      status,
    };
  },
});

const owners = new WeakMap<AppWrapper, Owner>();

export function wrapperOwner(wrapper: Stored<AppWrapper>): Owner {
  const known = owners.get(wrapper);
  if (known) return known;
  const { status = {}, spec } = wrapper;
  const ref = ownerRef(wrapper);
  const required = Math.max(1, spec.schedulingSpec?.minAvailable ?? 0);
  // A tenant can add the finalizer, and name a wrapper after any label. Only MCAD could have written `sender`.
  const instaScaleLabels = nameLabelKeys(ref).slice(0, status.sender ? 2 : 1);
  const owner: Owner = {
    kind: AppWrappers,
    object: wrapper,
    ref,
    rank: reportedRank(wrapper),
    stage: stageOf(wrapper),
    started:
      status.canrun === true && (!placementOf(wrapper) || (status.running ?? 0) + (status.Succeeded ?? 0) >= required),
    demand: demandDigest(wrapper),
    instaScaleLabels: hasFinalizer(wrapper, INSTASCALE_FINALIZER) ? instaScaleLabels : undefined,
    needs: (types) => wrapperNeeds(wrapper, types),
  };
  owners.set(wrapper, owner);
  return owner;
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

export function wrapperNeeds(wrapper: AppWrapper, known: ReadonlySet<string>): Need[] {
  const label = wrapper.metadata.labels?.[MACHINE_TYPES_LABEL];
  if (!label) return [];
  const groups = wrapperGroups(wrapper).map((group, index) => ({ group, index }));
  if (label === AUTO_MACHINE_TYPES) {
    return groups.map((entry) => ({ ...entry, type: entry.group.nodeSelector[NODE_TYPE_LABEL], pack: true }));
  }
  // InstaScale counts only declared groups. A wrapper that declares none is served by its templates.
  const declared = groups.filter(({ group }) => group.declared);
  const types = splitTypes(label, known);
  return (declared.length > 0 ? declared : groups)
    .slice(0, types.length)
    .map((entry, position) => ({ ...entry, type: types[position], pack: false }));
}
