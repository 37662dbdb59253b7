// Gives a claim a copy of its source set. All Machines of the copy are the claim's, so a release cannot take another's.
import { claimNameOf, UNASSIGNED_TAINT } from "../../../api/machine-claim.js";
import { isRefusal } from "../../../kube/errors.js";
import { isDeleting, refOf, type Stored, type StringMap } from "../../../kube/objects.js";
import { INSTASCALE_CLONE_LABEL } from "../../instascale.js";
import type { Claim, Fleet, Goal } from "../backend.js";
import type { AnyMachine, Dialect, ScalableSet } from "./dialect.js";
import { claimLabels, fleetOf, isLive, machinesOf, type SetAccess, setRef, skipDrains, surplusOf } from "./machines.js";
import { revisionOf } from "./sources.js";
import { markVictims } from "./victims.js";

/**
 * Labels and annotations that a copy must not inherit: an autoscaler, a ClusterClass, a GitOps tool or Slipway would
 * mistake the copy for its source.
 */
const NOT_INHERITED =
  /autoscaler-node-group-|^autoscaling\.openshift\.io\/|^topology\.cluster\.x-k8s\.io\/|^cluster\.x-k8s\.io\/paused$|^machinedeployment\.clusters\.|^kubectl\.|^argocd\.|^app\.kubernetes\.io\/(instance|managed-by)$|fluxcd\.io\/|^hive\.openshift\.io\/|^instascale\.|^slipway\.dev\/(?!instance-type$)/;

export function inherited(map: StringMap = {}): StringMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !NOT_INHERITED.test(key)));
}

/** The copy has no replicas yet, so that no Machine is made before all that it needs exists. */
function copyOf(dialect: Dialect, source: ScalableSet, claim: Claim): ScalableSet {
  const ours = claimLabels(claim);
  const member = { [dialect.memberLabel]: claim.spec.set };
  const { selector, template } = source.spec;
  return {
    metadata: {
      ...setRef(claim),
      labels: { ...inherited(source.metadata.labels), ...ours },
      annotations: inherited(source.metadata.annotations),
    },
    spec: {
      ...source.spec,
      replicas: 0,
      selector: { matchLabels: { ...inherited(selector.matchLabels), ...member } },
      template: {
        metadata: {
          labels: { ...inherited(template.metadata?.labels), ...dialect.receipt.templateLabels, ...member, ...ours },
          annotations: inherited(template.metadata?.annotations),
        },
        spec: dialect.marked(template.spec, ours, [UNASSIGNED_TAINT]),
      },
    },
  };
}

export async function resizeCopy(access: SetAccess, claim: Claim, goal: Goal): Promise<Fleet> {
  const { client, dialect } = access;
  let set = await client.find(dialect.sets, setRef(claim));
  if (set && !belongsTo(set, claim)) {
    if (goal.count === 0) return { machines: [], progress: "gone" };
    return refused([], `${dialect.sets.kind} ${claim.spec.set} belongs to someone else`);
  }
  const machines = await machinesOf(access, setRef(claim), set);
  if (goal.force) await skipDrains(access, machines);
  const surplus = surplusOf(machines, goal);
  if (isDeletedOrMissing(set) && (machines.length > 0 || set || goal.count === 0)) {
    // Machines outlive a set that was deleted with --cascade=orphan, and nothing else would remove them.
    for (const machine of surplus) await client.delete(dialect.machines, machine);
    return fleetOf(access, machines, set || machines.length > 0 ? "accepted" : "gone");
  }
  try {
    set ??= await createCopy(access, claim);
    const note = await scale(access, set, claim, goal, { machines, surplus });
    if (note) return { ...fleetOf(access, machines, "blocked"), note };
  } catch (error) {
    // A webhook or a quota would refuse again, so a refused purchase fails. A refused release is retried until it
    // works.
    const growing = (set?.spec.replicas ?? 0) < goal.count;
    if (growing && (error instanceof SourceError || isRefusal(error)))
      return refused(fleetOf(access, machines).machines, error.message);
    throw error;
  }
  if (goal.count === 0 && machines.length === 0) {
    // The set is deleted last. If it went with its Machines, Cluster API would remove their instances before the drain.
    await dialect.companions?.remove(client, set);
    await client.delete(dialect.sets, set, { propagationPolicy: "Background" });
    return { machines: [], progress: "accepted", pollMs: 0 };
  }
  return fleetOf(access, machines);
}

async function createCopy({ client, dialect }: SetAccess, claim: Claim): Promise<Stored<ScalableSet>> {
  const { source: key, revision } = claim.spec.offer;
  const source = await client.find(dialect.sets, refOf(key));
  if (!source) throw new SourceError(`${dialect.sets.kind} ${key} no longer exists`);
  const hadMachines = claim.status?.machines.some(({ name, lostAt }) => name ?? lostAt);
  if (hadMachines && revisionOf(source) !== revision) throw new SourceError(`${dialect.sets.kind} ${key} has changed`);
  const copy = copyOf(dialect, source, claim);
  const variants = dialect.companions?.variants(copy, source) ?? [copy];
  for (const variant of variants.slice(0, -1)) {
    try {
      return await client.create(dialect.sets, variant);
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
  }
  return client.create(dialect.sets, variants.at(-1) ?? copy);
}

/** Sets the replicas, or says why that must wait. */
async function scale(
  access: SetAccess,
  set: Stored<ScalableSet>,
  claim: Claim,
  { count }: Goal,
  { machines, surplus }: { machines: readonly AnyMachine[]; surplus: readonly AnyMachine[] },
): Promise<Fleet["note"]> {
  const { client, dialect } = access;
  const { resourceVersion, labels } = set.metadata;
  const { replicas = 1 } = set.spec;
  const isScaled = replicas === count && claimNameOf(labels);
  const live = machines.filter(isLive).length;
  if (count > 0 && Math.max(replicas, live) > count) {
    const unseen = await markVictims(access, set, { machines, victims: surplus });
    if (unseen && !isScaled) return unseen;
  }
  if (isScaled) {
    // The set has the right number of Machines, so its controller will not remove these. We delete them ourselves.
    if (live <= count) for (const machine of surplus) await client.delete(dialect.machines, machine);
    return undefined;
  }
  if (replicas === 0 && count > 0) await dialect.companions?.create(client, set);
  await client.patch(dialect.sets, set, {
    metadata: { resourceVersion, labels: claimLabels(claim) },
    spec: { replicas: count },
  });
  return undefined;
}

class SourceError extends Error {}

function refused(machines: Fleet["machines"], failure: string): Fleet {
  return { machines, progress: "accepted", failure };
}

function isDeletedOrMissing(set: ScalableSet | undefined): boolean {
  return set === undefined || isDeleting(set);
}

function belongsTo({ metadata: { labels = {} } }: ScalableSet, { metadata, spec }: Claim): boolean {
  if (claimNameOf(labels)) return claimNameOf(labels) === metadata.name;
  const owner = spec.machines[0]?.holder?.owner;
  return spec.adopted === true && labels[INSTASCALE_CLONE_LABEL] === `${owner?.name}-${owner?.namespace}`;
}
