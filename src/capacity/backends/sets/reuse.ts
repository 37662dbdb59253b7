// Grows a set that has other Machines too. Its controller picks the victims of a scale-down, so replicas are lowered
// only when nothing but the claim's own Machines can be first in line.
import { Nodes } from "../../../api/core.js";
import { claimNameOf, UNASSIGNED_TAINT } from "../../../api/machine-claim.js";
import type { OwnerRef } from "../../../api/machine-grant.js";
import { hasEnded, Pods } from "../../../api/pod.js";
import { ifVisible } from "../../../kube/errors.js";
import { controllerOf, isDeleting } from "../../../kube/objects.js";
import { formatFieldSelector } from "../../../kube/selector.js";
import { nameLabelKeys } from "../../../placement/pinning.js";
import { instaScaleCountLabel } from "../../instascale.js";
import type { Claim, Fleet, Goal } from "../backend.js";
import type { AnyMachine } from "./dialect.js";
import { claimLabels, fleetOf, isLive, machinesOf, type SetAccess, setRef, skipDrains, surplusOf } from "./machines.js";
import { type Hold, SharedSet } from "./shared-set.js";
import { markVictims } from "./victims.js";

export async function resizeShare(access: SetAccess, claim: Claim, goal: Goal): Promise<Fleet> {
  const { name } = claim.metadata;
  const shared = await SharedSet.read(access, claim);
  if (!shared || isDeleting(shared.set)) return withoutSet(access, claim, goal, shared);
  if (claim.spec.adopted) await takeOver(access, shared, claim);
  if (!shared.ledger.holds[name]) {
    if (goal.count === 0) return { machines: [], progress: "gone" };
    const note = claim.spec.adopted ? undefined : await grow(shared, name, goal.count);
    if (note || claim.spec.adopted) return { machines: [], progress: "accepted", note };
  }
  const hold = shared.ledger.holds[name] as Hold;
  const taken = hold.count > 0 ? await labelNewMachines(access, shared, claim) : [];
  if (goal.force) await skipDrains(access, shared.claimedBy(name));
  if (hold.count > goal.count) {
    const note = await shrink(access, shared, claim, goal, taken);
    if (note) return { ...fleetOf(access, shared.claimedBy(name), "blocked"), note };
  }
  const machines = shared.claimedBy(name);
  // The set's controller may have deleted another Machine in place of ours. We delete ours, and it replaces the other.
  if (shared.settled)
    for (const machine of surplusOf(machines, goal)) await access.client.delete(access.dialect.machines, machine);
  if (goal.count === 0 && machines.length === 0) {
    await shared.write({ hold: [name, undefined] });
    return { machines: [], progress: "gone" };
  }
  const fleet = fleetOf(access, machines);
  const failure = hold.count > goal.count ? undefined : taken[0] && inUse(taken[0]);
  return { ...fleet, failure, note: shared.shrunk ? shrunkNote(shared) : fleet.note };
}

async function withoutSet(access: SetAccess, claim: Claim, goal: Goal, shared: SharedSet | undefined): Promise<Fleet> {
  const all = await machinesOf(access, setRef(claim), shared?.set);
  const left = all.filter(({ metadata }) => claimNameOf(metadata.labels) === claim.metadata.name);
  if (goal.force) await skipDrains(access, left);
  for (const machine of surplusOf(left, goal)) await access.client.delete(access.dialect.machines, machine);
  const fleet = fleetOf(access, left, goal.count === 0 && left.length === 0 ? "gone" : "accepted");
  return { ...fleet, failure: `${claim.spec.offer.source} no longer exists` };
}

/** Raises the replicas, or says why that must wait. */
async function grow(shared: SharedSet, name: string, count: number): Promise<Fleet["note"]> {
  if (shared.shrunk) return shrunkNote(shared);
  const filled = Object.entries(shared.ledger.holds).every(
    ([other, hold]) => shared.claimedBy(other).filter(isLive).length === hold.count,
  );
  if (!shared.settled || !filled) return busy(shared, "is still scaling");
  await shared.write({ add: count, baseline: shared.unclaimed, hold: [name, { count }] });
  return undefined;
}

/** Lowers the replicas, or says why that must wait. */
async function shrink(
  access: SetAccess,
  shared: SharedSet,
  claim: Claim,
  goal: Goal,
  taken: readonly AnyMachine[],
): Promise<Fleet["note"]> {
  const { name } = claim.metadata;
  const hold = shared.ledger.holds[name] as Hold;
  const mine = shared.claimedBy(name).filter(isLive);
  const obstacle =
    obstacleToLowering(access, shared, name, hold.count - taken.length) ??
    (await markVictims(access, shared.set, { machines: shared.machines, victims: surplusOf(mine, goal) }));
  if (obstacle) {
    if (!hold.ending) await shared.write({ hold: [name, { ...hold, ending: true }] });
    return obstacle;
  }
  for (const machine of taken) await leaveBehind(access, machine, claim);
  const victims = Math.max(0, Math.min(mine.length, hold.count) - goal.count);
  if (!shared.shrunk) await shared.write({ add: -victims, hold: [name, { count: goal.count }] });
  return undefined;
}

function obstacleToLowering({ dialect }: SetAccess, shared: SharedSet, name: string, due: number): Fleet["note"] {
  if (!shared.settled) return busy(shared, "is still scaling or rolling out");
  const mine = shared.claimedBy(name).filter(isLive);
  if (shared.shrunk) return mine.length + shared.newcomers.length > 0 ? shrunkNote(shared) : undefined;
  // A scale-down for another claim deleted one of our Machines. We can lower the replicas only once it is replaced.
  if (mine.length < due) return busy(shared, "has yet to replace a Machine");
  const rival = shared.machines.find((machine) => {
    if (!isLive(machine) || mine.includes(machine)) return false;
    const marked = dialect.deleteAnnotations.some((key) => machine.metadata.annotations?.[key]);
    // A Machine of another claim that is also waiting to shrink is no obstacle, or the two would wait for each other.
    return (marked || dialect.progressOf(machine).failure) && !shared.holdOf(machine)?.ending;
  });
  return rival && mine.length > 0 ? busy(shared, `would delete Machine ${rival.metadata.name} first`) : undefined;
}

/** Labels as many new Machines as the claim still lacks. Returns those that already run other namespaces' pods. */
async function labelNewMachines(access: SetAccess, shared: SharedSet, claim: Claim): Promise<AnyMachine[]> {
  // During a scale-down or a rollout, a new Machine may be the set's own.
  if (shared.shrunk || shared.machines.filter(isLive).length > shared.replicas) return [];
  await shared.refillBaseline();
  const { name } = claim.metadata;
  const { adopted } = claim.spec;
  const due = (shared.ledger.holds[name]?.count ?? 0) - shared.claimedBy(name).filter(isLive).length;
  const taken: AnyMachine[] = [];
  for (const machine of shared.newcomers.slice(0, Math.max(0, due))) {
    if (!adopted && (await runsOthersPods(access, machine, ownerOf(claim)))) {
      taken.push(machine);
      continue;
    }
    const labels = claimLabels(claim);
    const spec = access.dialect.marked((machine as { spec?: object }).spec, labels, adopted ? [] : [UNASSIGNED_TAINT]);
    await shared.patchMachine(machine, { labels, spec });
  }
  return taken;
}

/**
 * Leaves a Machine that runs others' pods in place. Its Node gets the claim's label, so that it is reported as held by
 * nobody until an admin has dealt with it.
 */
async function leaveBehind(access: SetAccess, machine: AnyMachine, claim: Claim): Promise<void> {
  const { node: name } = access.dialect.progressOf(machine);
  if (name) await ifVisible(access.local.patch(Nodes, { name }, { metadata: { labels: claimLabels(claim) } }));
  access.warn("MachineKept", `${inUse(machine)}, so it stays. Scale ${claim.spec.set} down when it is free.`);
}

async function runsOthersPods(
  { local, dialect }: SetAccess,
  machine: AnyMachine,
  owner: OwnerRef | undefined,
): Promise<boolean> {
  const { node } = dialect.progressOf(machine);
  if (!node) return false;
  const pods = await local.list(Pods, { fieldSelector: formatFieldSelector([{ path: "spec.nodeName", is: node }]) });
  return pods.some((pod) => {
    const { namespace = "" } = pod.metadata;
    const isPlatform =
      /^(kube|openshift)-/.test(namespace) || ["DaemonSet", "Node"].includes(controllerOf(pod)?.kind ?? "");
    return !isPlatform && !hasEnded(pod) && namespace !== owner?.namespace;
  });
}

/**
 * Adopts the Machines that InstaScale added to a set. InstaScale also labelled Machines that were there before, and
 * those stay the set's own.
 */
async function takeOver({ local, dialect }: SetAccess, shared: SharedSet, claim: Claim): Promise<void> {
  const owner = ownerOf(claim);
  if (!owner || shared.ledger.holds[claim.metadata.name]) return;
  const dropLabel = instaScaleCountLabel(owner);
  if (!shared.set.metadata.labels?.[dropLabel]) return;
  const bought: AnyMachine[] = [];
  for (const machine of shared.unclaimed.filter(({ metadata }) => metadata.creationTimestamp >= owner.createdAt)) {
    const { node } = dialect.progressOf(machine);
    const labels = {
      ...machine.metadata.labels,
      ...(node && (await local.find(Nodes, { name: node }))?.metadata.labels),
    };
    const labelled = nameLabelKeys(owner).some((key) => labels[key] === key);
    if (labelled) bought.unshift(machine);
    else if (!node) bought.push(machine);
  }
  const ours = bought.slice(0, claim.spec.machines.length);
  const baseline = shared.unclaimed.filter((machine) => !ours.includes(machine));
  await shared.write({ baseline, dropLabel, hold: [claim.metadata.name, { count: ours.length }] });
}

/** Machines of a shared set never pass to another holder, so a claim on one has a single owner. */
function ownerOf({ spec }: Claim): OwnerRef | undefined {
  return spec.machines[0]?.holder?.owner;
}

function inUse({ metadata }: AnyMachine): string {
  return `Machine ${metadata.name} already runs pods of another namespace`;
}

function busy({ set }: SharedSet, why: string): Fleet["note"] {
  return { reason: "SetBusy", message: `${set.kind} ${set.metadata.name} ${why}.` };
}

function shrunkNote({ set, replicas, ledger }: SharedSet): Fleet["note"] {
  const what = `Someone lowered the replicas of ${set.kind} ${set.metadata.name} from ${ledger.replicas} to ${replicas}`;
  return { reason: "ReplicasChanged", message: `${what}. It is left alone until they are ${ledger.replicas} again.` };
}
