// A Kueue Workload that waits for Slipway's admission check.
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { grantSummary } from "../../api/grant-summary.js";
import { CAPACITY_CONTROLLER_NAME, KUEUE_VERSIONS, SLICE_NAME_ANNOTATION, type Workload } from "../../api/kueue.js";
import { grantName, MACHINES_FINALIZER, MachineGrants, OWNER_LABEL, type OwnerRef } from "../../api/machine-grant.js";
import { isConditionTrue } from "../../kube/conditions.js";
import { isDeleting, keyOf, type Stored } from "../../kube/objects.js";
import { amountsOf, ceiling } from "../../placement/amounts.js";
import { groupFrom } from "../../placement/demand.js";
import { hasFinalizer } from "../../runtime/index.js";
import { groupBy } from "../../support/collections.js";
import { digest } from "../../support/json.js";
import { ifReadable } from "../malformed.js";
import { marketOf } from "../plan/admitted.js";
import { rulesFor } from "../plan/limits.js";
import type { Need, NeedGroup, Stage } from "../plan/snapshot.js";
import { answerCheck, holdsQuota, owesRetry } from "./admission-check.js";
import { defaultsIn, readGroups } from "./groups.js";
import { type Owner, type OwnerInputs, type OwnerKind, ownerRef } from "./owner.js";

export const workloadOwners: OwnerKind = {
  name: "Workload",
  versions: KUEUE_VERSIONS.map(({ Workloads }) => Workloads),
  views: (kueue) => [kueue.Workloads, kueue.AdmissionChecks, kueue.ResourceFlavors, kueue.ClusterQueues],
  list(inputs): Owner[] {
    const { cache, kueue, holders } = inputs;
    const ours = cache
      .list(kueue.AdmissionChecks)
      .filter(({ spec }) => spec.controllerName === CAPACITY_CONTROLLER_NAME);
    const checks = new Set(ours.map(({ metadata }) => metadata.name));
    const byName = groupBy(
      [...holders.values()].filter(({ kind }) => kind === "Workload"),
      keyOf,
    );
    const workloads = cache.list(kueue.Workloads).flatMap((workload) =>
      ifReadable(workload, inputs, () => {
        const asks = workload.status?.admissionChecks?.some(({ name }) => checks.has(name));
        const holder = holderOf(workload, holders, byName);
        return asks || holder || hasFinalizer(workload, MACHINES_FINALIZER)
          ? [{ workload, holder: holder ?? ownerRef(workload), weight: weight(workload) }]
          : [];
      }),
    );
    return [...groupBy(workloads, ({ holder }) => holder.uid).values()].flatMap((slices) => {
      const [current, ...others] = slices.sort((a, b) => b.weight - a.weight);
      const owner = current
        ? ifReadable(current.workload, inputs, () => [workloadOwner(current.workload, current.holder, checks, inputs)])
        : [];
      return [
        ...owner,
        ...others.flatMap(({ workload }) => ifReadable(workload, inputs, () => [withoutMachines(workload, inputs)])),
      ];
    });
  },
};

/** The holder that a Workload's machines name. That is another Workload after a restore, or for a later slice. */
function holderOf(
  workload: Stored<Workload>,
  holders: ReadonlyMap<string, OwnerRef>,
  byName: ReadonlyMap<string, readonly OwnerRef[]>,
): OwnerRef | undefined {
  const { name, namespace, uid, annotations } = workload.metadata;
  const first = annotations?.[SLICE_NAME_ANNOTATION] ?? name;
  const namesakes = byName.get(keyOf({ name: first, namespace })) ?? [];
  const updates = (workload.status?.admissionChecks ?? []).flatMap(({ podSetUpdates = [] }) => podSetUpdates);
  const recorded = [grantSummary(workload)?.holder, ...updates.map(({ nodeSelector }) => nodeSelector?.[OWNER_LABEL])];
  return holders.get(uid) ?? namesakes.find((holder) => first !== name || recorded.includes(holder.uid));
}

/**
 * Ranks the slices of one elastic job. The machines follow the newest slice that has quota, or else the newest that
 * waits.
 */
function weight(workload: Stored<Workload>): number {
  const standing = holdsQuota(workload) ? 2 : Number(!hasEnded(workload));
  return standing * 1e15 + Date.parse(workload.metadata.creationTimestamp);
}

/** The owner for a slice that holds no machines, because it has been replaced or has yet to replace another. */
function withoutMachines(workload: Stored<Workload>, { kueue }: OwnerInputs): Owner {
  const owner = { ...ownerRef(workload), uid: `slice-${workload.metadata.uid}` };
  return {
    kind: kueue.Workloads,
    object: workload,
    need: { owner, rank: rankOf(workload), stage: "ended", demand: "", groups: [] },
  };
}

function workloadOwner(
  workload: Stored<Workload>,
  owner: OwnerRef,
  checks: ReadonlySet<string>,
  inputs: OwnerInputs,
): Owner {
  const { cache, kueue } = inputs;
  const { spec, status } = workload;
  const stage = stageOf(workload, owner, checks, inputs);
  const assignments = status?.admission?.podSetAssignments?.map(({ name, count, flavors }) => [name, count, flavors]);
  const entries = (status?.admissionChecks ?? []).filter(({ name }) => checks.has(name));
  const need: Need = {
    owner,
    rank: rankOf(workload),
    stage,
    demand: digest([spec.podSets.map(({ name, count }) => [name, count]), assignments]),
    ...readGroups({ cache, owner }, () => (holdsQuota(workload) ? groupsOf(workload, checks, inputs) : [])),
    pinned:
      stage === "using" &&
      hasFinalizer(workload, MACHINES_FINALIZER) &&
      entries.some(({ podSetUpdates }) => podSetUpdates?.length),
    capped: true,
  };
  return {
    kind: kueue.Workloads,
    object: workload,
    need,
    answer: (outcome, context) => answerCheck({ kind: kueue.Workloads, workload, checks, need, outcome }, context),
  };
}

function rankOf(workload: Stored<Workload>): Need["rank"] {
  return {
    namespace: workload.metadata.namespace ?? "",
    priority: workload.spec.priority ?? 0,
    createdAt: Date.parse(workload.metadata.creationTimestamp),
    key: keyOf(workload),
  };
}

function hasEnded(workload: Workload): boolean {
  return (
    isDeleting(workload) || workload.spec.active === false || isConditionTrue(workload.status?.conditions, "Finished")
  );
}

function stageOf(workload: Workload, owner: OwnerRef, checks: ReadonlySet<string>, { cache }: OwnerInputs): Stage {
  const { status } = workload;
  const grant = cache.get(MachineGrants, grantName(owner.uid))?.spec;
  const running = grant?.started === true && !grant.release;
  // Kueue may finish the old slice a moment before our cache shows the new one.
  const replaced = status?.conditions?.some(
    ({ type, reason }) => type === "Finished" && reason === "WorkloadSliceReplaced",
  );
  if (replaced && running && !isDeleting(workload)) return "using";
  if (hasEnded(workload)) return "ended";
  if (!holdsQuota(workload)) return "content";
  const states = (status?.admissionChecks ?? []).filter(({ name }) => checks.has(name)).map(({ state }) => state);
  // Whatever has become of the check, pods may be running on the machines.
  if (isConditionTrue(status?.conditions, "Admitted") || states.includes("Ready")) return "using";
  // A later slice has its pods made only once it is admitted, and machines then follow them.
  if (running && owner.name !== workload.metadata.name) return "using";
  return states.includes("Pending") && !owesRetry(workload, grant) ? "wanting" : "content";
}

function groupsOf(
  workload: Workload,
  checks: ReadonlySet<string>,
  { cache, kueue, settings }: OwnerInputs,
): NeedGroup[] {
  const { spec, status, metadata } = workload;
  const strategy = cache.get(kueue.ClusterQueues, status?.admission?.clusterQueue ?? "")?.spec?.admissionChecksStrategy;
  const rules = (strategy?.admissionChecks ?? []).filter(({ name }) => checks.has(name));
  const isOurs = (flavors: readonly string[]): boolean =>
    rules.length === 0 ||
    rules.some(({ onFlavors = [] }) => onFlavors.length === 0 || flavors.some((one) => onFlavors.includes(one)));
  const defaults = defaultsIn(cache, metadata.namespace ?? "");

  return spec.podSets.flatMap(({ name, count: asked, template }, index): NeedGroup[] => {
    const assigned = status?.admission?.podSetAssignments.find((entry) => entry.name === name);
    const names = Object.values(assigned?.flavors ?? {});
    if (!isOurs(names)) return [];
    const flavors = names.flatMap((one) => cache.get(kueue.ResourceFlavors, one)?.spec ?? []);
    const count = assigned?.count ?? asked;
    const group = groupFrom(
      { name: `pod set ${name}`, count, template, field: `spec.podSets[${index}].template` },
      defaults,
    );
    const nodeSelector = Object.assign({}, ...flavors.map(({ nodeLabels }) => nodeLabels), group.nodeSelector);
    // Kueue's figure may omit resources or add some that exist only as quota, so it is used only to raise the pod's own
    // requests.
    const charged = Object.entries(amountsOf(assigned?.resourceUsage))
      .filter(
        ([resource]) => count > 0 && (resource in group.requests || !resource.includes("/")) && resource !== "pods",
      )
      .map(([resource, amount]) => [resource, Math.floor(amount / count)]);
    const reclaimed = status?.reclaimablePods?.find((entry) => entry.name === name)?.count ?? 0;
    const market = marketOf(
      { ...metadata.annotations, ...template.metadata?.annotations },
      rulesFor(settings, metadata.namespace ?? ""),
    );
    return [
      {
        ...group,
        index,
        type: nodeSelector[NODE_TYPE_LABEL],
        market: name === "head" && spec.podSets.length > 1 ? "on-demand" : market,
        nodeSelector,
        requests: ceiling(group.requests, Object.fromEntries(charged)),
        tolerations: [...group.tolerations, ...flavors.flatMap((one) => one.tolerations ?? [])],
        size: Math.max(0, count - reclaimed),
      },
    ];
  });
}
