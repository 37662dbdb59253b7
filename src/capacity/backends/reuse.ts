// Grows a set that has other Machines too. Its controller picks the victims of a scale-down, so replicas are lowered
// only when nothing but the pool's own Machines can be first in line.
import { Nodes } from "../../api/core.js";
import { type GrantPool, type GrantSpec, POOL_LABEL } from "../../api/machine-grant.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { ifVisible } from "../../kube/errors.js";
import { controllerOf, isDeleting } from "../../kube/objects.js";
import { formatFieldSelector } from "../../kube/selector.js";
import { nameLabelKeys } from "../../placement/pinning.js";
import type { PoolState, ReleaseState } from "./backend.js";
import {
  type AnyMachine,
  bootTaint,
  isLive,
  machinesOf,
  poolLabels,
  type SetAccess,
  setRef,
  stateOf,
  tend,
} from "./sets.js";
import { SharedSet } from "./shared-set.js";

/** Label on a set that InstaScale grew: by how many Machines. */
export function instaScaleCountLabel({ name, namespace }: GrantSpec["owner"]): string {
  return `instascale.codeflare.dev-${name}-${namespace}`;
}

export async function acquireShare(
  access: SetAccess,
  grant: GrantSpec,
  pool: GrantPool,
  replace: boolean,
): Promise<PoolState> {
  const shared = await SharedSet.read(access, pool);
  if (!shared || isDeleting(shared.set)) return { machines: [], failure: `${pool.source} no longer exists` };
  if (grant.adopted) await takeOver(access, shared, grant, pool);
  else if (!shared.ledger.holds[pool.id]) {
    if (shared.shrunk) return { machines: [], note: shrunkNote(shared) };
    const others = Object.entries(shared.ledger.holds);
    const filled = others.every(([id, { count }]) => shared.claimedBy(id).filter(isLive).length === count);
    if (!shared.settled || !filled) return { machines: [], note: busy(shared, "is still scaling") };
    const hold = { owner: grant.owner.uid, count: pool.count };
    await shared.write({ add: pool.count, baseline: shared.unclaimed, hold: [pool.id, hold] });
  }
  const [taken] = await claim(access, shared, grant, pool);
  const state = await tend(access, shared.claimedBy(pool.id), replace);
  return {
    ...state,
    failure: state.failure ?? (taken && inUse(taken)),
    note: shared.shrunk ? shrunkNote(shared) : state.note,
  };
}

export async function releaseShare(access: SetAccess, grant: GrantSpec, pool: GrantPool): Promise<ReleaseState> {
  const { client, dialect } = access;
  const shared = await SharedSet.read(access, pool);
  if (shared && grant.adopted) await takeOver(access, shared, grant, pool);
  const hold = shared?.ledger.holds[pool.id];
  const report = (
    progress: ReleaseState["progress"],
    machines: AnyMachine[],
    note?: PoolState["note"],
  ): ReleaseState => {
    return { machines: stateOf(access, machines).machines, progress, note };
  };
  if (!shared || isDeleting(shared.set)) {
    const all = await machinesOf(access, setRef(pool), shared?.set);
    const left = all.filter(({ metadata }) => metadata.labels?.[POOL_LABEL] === pool.id);
    return report(left.length > 0 ? "accepted" : "gone", left);
  }
  if (!hold) return report("gone", []);

  if (hold.count > 0) {
    const taken = await claim(access, shared, grant, pool);
    const mine = shared.claimedBy(pool.id).filter(isLive);
    const obstacle = obstacleToLowering(access, shared, pool, hold.count - taken.length);
    if (obstacle) {
      if (!hold.ending) await shared.write({ hold: [pool.id, { ...hold, ending: true }] });
      return report("blocked", mine, obstacle);
    }
    for (const machine of taken) await leaveBehind(access, machine, grant, pool);
    const [annotation] = dialect.deleteAnnotations;
    for (const machine of mine.filter(({ metadata }) => !metadata.annotations?.[annotation])) {
      await shared.patchMachine(machine, { annotations: { [annotation]: "true" } });
    }
    if (!shared.shrunk) {
      const victims = Math.min(mine.length, hold.count);
      await shared.write({ add: -victims, hold: [pool.id, { owner: hold.owner, count: 0 }] });
    }
  }
  const left = shared.claimedBy(pool.id);
  // The controller took an equally ranked Machine instead. Its replacement comes when ours goes.
  if (shared.settled) for (const machine of left.filter(isLive)) await client.delete(dialect.machines, machine);
  if (left.length > 0) return report("accepted", left);
  await shared.write({ hold: [pool.id, undefined] });
  return report("gone", []);
}

function obstacleToLowering(
  { dialect }: SetAccess,
  shared: SharedSet,
  pool: GrantPool,
  due: number,
): PoolState["note"] {
  if (!shared.settled) return busy(shared, "is still scaling");
  const mine = shared.claimedBy(pool.id).filter(isLive);
  if (shared.shrunk) return mine.length + shared.newcomers.length > 0 ? shrunkNote(shared) : undefined;
  // A scale-down for another pool took one of ours. Its replica can come off only with the replacement.
  if (mine.length < due) return busy(shared, "has yet to replace a Machine");
  const rival = shared.machines.find((machine) => {
    if (!isLive(machine) || mine.includes(machine)) return false;
    const marked = dialect.deleteAnnotations.some((key) => machine.metadata.annotations?.[key]);
    // Two pools that both want to go must not wait for each other.
    return (marked || dialect.progressOf(machine).failure) && !shared.holdOf(machine)?.ending;
  });
  return rival && mine.length > 0 ? busy(shared, `would delete Machine ${rival.metadata.name} first`) : undefined;
}

/** Labels the new Machines that are the pool's due. Returns those that others' pods got to first. */
async function claim(access: SetAccess, shared: SharedSet, grant: GrantSpec, pool: GrantPool): Promise<AnyMachine[]> {
  // During a scale-down or a rollout, a new Machine may be the set's own.
  if (shared.shrunk || shared.machines.filter(isLive).length > shared.replicas) return [];
  await shared.refillBaseline();
  const due = (shared.ledger.holds[pool.id]?.count ?? 0) - shared.claimedBy(pool.id).filter(isLive).length;
  const taken: AnyMachine[] = [];
  for (const machine of shared.newcomers.slice(0, Math.max(0, due))) {
    if (!grant.adopted && (await runsOthersPods(access, machine, grant))) {
      taken.push(machine);
      continue;
    }
    const labels = poolLabels(grant, pool);
    const spec = access.dialect.marked(
      (machine as { spec?: object }).spec,
      labels,
      grant.adopted ? [] : [bootTaint(grant)],
    );
    await shared.patchMachine(machine, { labels, spec });
  }
  return taken;
}

/** With the pool's labels on its Node, it is reported as held by no grant until an admin has dealt with it. */
async function leaveBehind(access: SetAccess, machine: AnyMachine, grant: GrantSpec, pool: GrantPool): Promise<void> {
  const { node: name } = access.dialect.progressOf(machine);
  if (name) await ifVisible(access.local.patch(Nodes, { name }, { metadata: { labels: poolLabels(grant, pool) } }));
  access.warn("MachineKept", `${inUse(machine)}, so it stays. Scale ${pool.name} down when it is free.`);
}

async function runsOthersPods(
  { local, dialect }: SetAccess,
  machine: AnyMachine,
  { owner }: GrantSpec,
): Promise<boolean> {
  const { node } = dialect.progressOf(machine);
  if (!node) return false;
  const pods = await local.list(Pods, { fieldSelector: formatFieldSelector([{ path: "spec.nodeName", is: node }]) });
  return pods.some((pod) => {
    const { namespace = "" } = pod.metadata;
    const isPlatform =
      /^(kube|openshift)-/.test(namespace) || ["DaemonSet", "Node"].includes(controllerOf(pod)?.kind ?? "");
    return !isPlatform && !hasEnded(pod) && namespace !== owner.namespace;
  });
}

/** Turns InstaScale's label into a hold. It also labelled Machines that were there before, and those stay the set's. */
async function takeOver(
  { local, dialect }: SetAccess,
  shared: SharedSet,
  grant: GrantSpec,
  pool: GrantPool,
): Promise<void> {
  const dropLabel = instaScaleCountLabel(grant.owner);
  if (shared.ledger.holds[pool.id] || !shared.set.metadata.labels?.[dropLabel]) return;
  const bought: AnyMachine[] = [];
  for (const machine of shared.unclaimed.filter(
    ({ metadata }) => metadata.creationTimestamp >= grant.owner.createdAt,
  )) {
    const { node } = dialect.progressOf(machine);
    const labels = {
      ...machine.metadata.labels,
      ...(node && (await local.find(Nodes, { name: node }))?.metadata.labels),
    };
    const labelled = nameLabelKeys(grant.owner).some((key) => labels[key] === key);
    if (labelled) bought.unshift(machine);
    else if (!node) bought.push(machine);
  }
  const ours = bought.slice(0, pool.count);
  const baseline = shared.unclaimed.filter((machine) => !ours.includes(machine));
  await shared.write({ baseline, dropLabel, hold: [pool.id, { owner: grant.owner.uid, count: ours.length }] });
}

function inUse({ metadata }: AnyMachine): string {
  return `Machine ${metadata.name} already runs pods of another namespace`;
}

function busy({ set }: SharedSet, why: string): PoolState["note"] {
  return { reason: "SetBusy", message: `${set.kind} ${set.metadata.name} ${why}.` };
}

function shrunkNote({ set, replicas, ledger }: SharedSet): PoolState["note"] {
  const what = `Someone lowered the replicas of ${set.kind} ${set.metadata.name} from ${ledger.replicas} to ${replicas}`;
  return { reason: "ReplicasChanged", message: `${what}. It is left alone until they are ${ledger.replicas} again.` };
}
