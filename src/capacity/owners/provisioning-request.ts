// A ProvisioningRequest of Slipway's class, such as Kueue's built-in admission check makes.
import { MARKET_ANNOTATION } from "../../api/appwrapper.js";
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { MACHINES_FINALIZER, OWNER_LABEL } from "../../api/machine-grant.js";
import {
  OWNER_DETAIL,
  PodTemplates,
  type ProvisioningRequest,
  ProvisioningRequests,
  SLIPWAY_CLASS,
} from "../../api/provisioning-request.js";
import { allow, READ } from "../../api/rbac.js";
import { type ConditionUpdate, isConditionTrue, mergeConditions } from "../../kube/conditions.js";
import { controllerOf, isDeleting, keyOf, type Stored } from "../../kube/objects.js";
import { ceiling } from "../../placement/amounts.js";
import { bothOf, groupFrom } from "../../placement/demand.js";
import { untolerated } from "../../placement/node-fit.js";
import { hasFinalizer, view, writeStatus } from "../../runtime/index.js";
import { InvalidInputError } from "../../support/errors.js";
import { digest, sameJson } from "../../support/json.js";
import { ifReadable } from "../malformed.js";
import { marketOf } from "../plan/admitted.js";
import { rulesFor } from "../plan/limits.js";
import type { Outcome } from "../plan/outcome.js";
import type { Denial, Need, NeedGroup, Stage } from "../plan/snapshot.js";
import { defaultsIn, readGroups } from "./groups.js";
import { type Owner, type OwnerInputs, type OwnerKind, ownerRef } from "./owner.js";

const ENDINGS = ["Failed", "BookingExpired", "CapacityRevoked"];
const REVOKED_FOR = ["HeldTooLong", "TakenBack", "BudgetSpent", "GpusIdle"];

type Request = Stored<ProvisioningRequest>;

const Requests = view(ProvisioningRequests, {
  keep: ({ metadata, spec, status }) =>
    spec.provisioningClassName === SLIPWAY_CLASS ? { metadata, spec, status } : undefined,
});

export const requestOwners: OwnerKind = {
  name: ProvisioningRequests.kind,
  versions: [ProvisioningRequests],
  switch: "provisioningRequests",
  rules: [
    allow([...READ, "patch"], ProvisioningRequests),
    allow(["patch"], ProvisioningRequests, { subresource: "status" }),
    allow(["list", "watch"], PodTemplates),
  ],
  views: () => [Requests, PodTemplates],
  list: (inputs) =>
    inputs.cache.has(Requests)
      ? inputs.cache.list(Requests).flatMap((one) => ifReadable(one, inputs, () => [requestOwner(one, inputs)]))
      : [],
};

function requestOwner(request: Request, inputs: OwnerInputs): Owner {
  const { cache, holders, kueue } = inputs;
  const { metadata, spec, status } = request;
  // After a restore the request has a new uid, and its pods still select the old one.
  const recorded = holders.get(status?.provisioningClassDetails?.[OWNER_DETAIL] ?? "");
  const isOwn = recorded?.kind === ProvisioningRequests.kind && keyOf(recorded) === keyOf(request);
  const owner = isOwn ? recorded : ownerRef(request);
  const stage = stageOf(request);
  const workload = cache.get(kueue.Workloads, { name: controllerOf(request)?.name ?? "", namespace: owner.namespace });
  const missing = spec.podSets.find(
    ({ podTemplateRef: { name } }) => !cache.get(PodTemplates, { name, namespace: owner.namespace }),
  );
  const waiting: Denial | undefined = missing && {
    phase: "Waiting",
    reason: "InvalidRequest",
    message: `The PodTemplate ${missing.podTemplateRef.name} does not exist.`,
  };
  const { groups, denial } = readGroups({ cache, owner }, () => (missing ? [] : merged(groupsOf(request, inputs))));
  const need: Need = {
    owner,
    rank: {
      namespace: owner.namespace,
      priority: workload?.spec.priority ?? 0,
      createdAt: Date.parse((workload?.metadata ?? metadata).creationTimestamp),
      key: keyOf(request),
    },
    stage,
    demand: digest(spec.podSets),
    groups,
    denial: waiting ?? denial,
    pinned: stage === "using" && hasFinalizer(request, MACHINES_FINALIZER),
    capped: true,
  };
  return {
    kind: ProvisioningRequests,
    object: request,
    need,
    async answer(outcome, context): Promise<void> {
      const current = context.cache.get(Requests, request);
      if (stage === "ended" || !current || !sameJson(current.status, status)) return;
      const updates = conditionsFor(stage, outcome, inputs.settings.releaseAll);
      const provisioned = updates.some(({ type, status }) => type === "Provisioned" && status === "True");
      await writeStatus(context.client, ProvisioningRequests, current, {
        conditions: mergeConditions(status?.conditions, updates),
        // Kueue reads the details once, when it sees Provisioned.
        provisioningClassDetails: provisioned ? { [OWNER_DETAIL]: owner.uid } : status?.provisioningClassDetails,
      });
    },
  };
}

function stageOf(request: Request): Stage {
  const is = (type: string): boolean => isConditionTrue(request.status?.conditions, type);
  if (isDeleting(request) || ENDINGS.some(is)) return "ended";
  return is("Provisioned") ? "using" : "wanting";
}

/**
 * Once provisioned, a request stays so while machines come and go with its pods. Only the end of the grant changes it.
 */
export function conditionsFor(
  stage: Stage,
  { grant, summary }: Pick<Outcome, "grant" | "summary">,
  releaseAll: boolean,
): ConditionUpdate[] {
  const { reason = "NotNeeded", message = "Its machines were given back." } =
    (stage === "using" ? grant?.release : summary) ?? {};
  const holds = (type: string): ConditionUpdate => ({ type, status: "True", reason, message });
  const live = grant !== undefined && !grant.release;
  if (stage === "using") {
    if (live) return [];
    if (releaseAll || REVOKED_FOR.includes(reason)) return [holds("CapacityRevoked")];
    // Kueue ignores an expired booking once it has admitted the Workload, and tries again after a failure.
    return reason === "NeverStarted" ? [holds("BookingExpired"), holds("Failed")] : [holds("Failed")];
  }
  const accepted: ConditionUpdate = { type: "Accepted", status: "True", reason: "Accepted" };
  if (live && grant.readyAt)
    return [accepted, { ...holds("Provisioned"), reason: "MachinesReady", message: "All machines have joined." }];
  const pending: ConditionUpdate = { ...holds("Provisioned"), status: "False" };
  return summary?.phase === "Failed" ? [accepted, pending, holds("Failed")] : [accepted, pending];
}

function groupsOf({ metadata, spec }: Request, { cache, settings }: OwnerInputs): NeedGroup[] {
  const { namespace = "" } = metadata;
  const defaults = defaultsIn(cache, namespace);
  return spec.podSets.flatMap(({ count, podTemplateRef: { name } }, index) => {
    const template = cache.get(PodTemplates, { name, namespace })?.template;
    if (!template) return [];
    const group = groupFrom({ name: `PodTemplate ${name}`, count, template, field: "template" }, defaults);
    // A ProvisioningRequest can give its pods a selector but no toleration, so they must tolerate the owner taint
    // already.
    if (untolerated([{ key: OWNER_LABEL, value: metadata.uid, effect: "NoSchedule" }], group.tolerations)) {
      throw new InvalidInputError(
        `The pods of ${group.name} must tolerate ${OWNER_LABEL} with the operator Exists. Under Kueue, add that to the ResourceFlavor's tolerations.`,
      );
    }
    const asked = spec.parameters?.market ?? template.metadata?.annotations?.[MARKET_ANNOTATION];
    const annotations = asked === undefined ? undefined : { [MARKET_ANNOTATION]: asked };
    const market = marketOf(annotations, rulesFor(settings, namespace));
    return { ...group, index, type: group.nodeSelector[NODE_TYPE_LABEL], market, size: count };
  });
}

/**
 * All pods of a request get the same selector, so a small one could take the machine that was bought for a large one.
 * Pod sets that their own selectors do not keep apart are therefore planned as one, with the largest requests of any.
 */
export function merged(groups: readonly NeedGroup[]): NeedGroup[] {
  const result: NeedGroup[] = [];
  for (const group of groups) {
    const mixes = ({ nodeSelector }: NeedGroup): boolean =>
      Object.entries(nodeSelector).every(([key, value]) => (group.nodeSelector[key] ?? value) === value);
    const at = result.findIndex(mixes);
    const first = result[at];
    if (!first) {
      result.push(group);
      continue;
    }
    const count = first.count + group.count;
    result[at] = {
      ...first,
      name: `${first.name} and ${group.name}`,
      count,
      size: count,
      type: first.type ?? group.type,
      market: first.market === group.market ? first.market : "on-demand",
      requests: ceiling(first.requests, group.requests),
      nodeSelector: { ...first.nodeSelector, ...group.nodeSelector },
      terms: bothOf(first.terms, group.terms),
      tolerations: first.tolerations.filter(({ key }) => group.tolerations.some((other) => other.key === key)),
    };
  }
  return result;
}
