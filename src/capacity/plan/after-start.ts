// After a gang has started, machines are bought for pods that find no room, and given back when their pods have gone.
import type { GrantSpec } from "../../api/machine-grant.js";
import { addTo, plus } from "../../placement/amounts.js";
import { bothOf, bySize } from "../../placement/demand.js";
import { groupBy, sum } from "../../support/collections.js";
import { digest } from "../../support/json.js";
import type { Allocation } from "./allocation.js";
import { emptyRoom, gangDemands, unlessDenied } from "./before-start.js";
import type { Order } from "./candidates.js";
import { demandOf, nodeFor, type PoolDemand, roomOn } from "./fit.js";
import { idleCause, idleFor, isIdle } from "./idle.js";
import { isLive, type Machine, type Reason } from "./machines.js";
import { place, provide, type Room } from "./orders.js";
import type { NeedGroup, PodState } from "./snapshot.js";

/** Unschedulable pods that are alike. */
interface Waiting {
  readonly demand: PoolDemand;
  readonly pods: readonly PodState[];
}

export function followPods(allocation: Allocation, grant: GrantSpec): void {
  const { settings } = allocation;
  const released = releaseBroken(allocation);
  resetFailuresIfRecovered(allocation);

  const rooms = new Map(allocation.live.map((machine) => [machine, roomLeft(machine, allocation)]));
  const waiting = [...waitingPods(allocation, grant), ...displacedPods(released, allocation, grant)];
  // The pods that each machine is kept for. If it goes back unused, they are the ones that could not be bound.
  const keptFor = new Map<Machine, readonly PodState[]>();
  const all = [...rooms.values()];
  for (const entry of waiting) {
    const before = new Map([...rooms].map(([machine, { placed }]) => [machine, placed]));
    grow(allocation, entry, rooms, all);
    for (const [machine, { placed }] of rooms)
      if (placed > (before.get(machine) ?? 0)) keptFor.set(machine, entry.pods);
  }
  allocation.awaitingMachines ||= [...rooms].some(
    ([{ state }, { placed }]) => state === "unhealthy" || (state === "booting" && placed > 0),
  );

  const known = reserveForMissingPods(allocation, grant, waiting, all);
  const isSurplus = (machine: Machine): boolean => {
    const { placed = 0, pool = "" } = rooms.get(machine) ?? {};
    return known.has(pool) && placed === 0 && machine.work.length === 0 && !machine.unobserved;
  };
  const going = allocation.removable(
    [...rooms.keys()].filter((machine) => isLive(machine) && (isSurplus(machine) || isIdle(machine, allocation))),
  );
  allocation.release(going.filter(isSurplus), {
    reason: "NotNeeded",
    message: "The work has ended or needs fewer pods.",
  });
  const idle = going.filter((machine) => !isSurplus(machine));
  const stuckOn = (machine: Machine): readonly PodState[] =>
    machine.state === "unhealthy" ? [] : [...machine.work, ...(keptFor.get(machine) ?? [])];
  const stuck = idle.flatMap(stuckOn);
  if (stuck.length > 0) {
    const why = idleCause(stuck) ?? { reason: "PodsCannotRun", message: "Its pods did not start running." };
    releaseAfterFailure(
      allocation,
      idle.filter((machine) => stuckOn(machine).length > 0),
      why,
      stuck,
    );
  }
  allocation.release(idle, idleFor(settings.idleTimeout));
}

/** Gives back the machines that are broken, and returns them. */
function releaseBroken(allocation: Allocation): Machine[] {
  const broken = allocation.live.filter(({ state }) => state === "broken");
  const failed = broken.filter(({ problem }) => problem?.reason !== "MachineUnhealthy");
  if (failed[0]?.problem) releaseAfterFailure(allocation, failed, failed[0].problem, []);
  for (const machine of broken) allocation.release([machine], machine.problem as Reason);
  if (broken.length > 0) allocation.update({ replacements: (allocation.grant?.replacements ?? 0) + broken.length });
  return broken;
}

/** The pods that still run on machines that are about to go, so that replacements can boot while they finish. */
function displacedPods(going: readonly Machine[], allocation: Allocation, grant: GrantSpec): Waiting[] {
  const own = going
    .flatMap(({ work, busy }) => (busy ? work : []))
    .filter(({ pin, terminating }) => pin && !terminating);
  if (own.length === 0) return [];
  return gangDemands(onePodEach(allocation.need.groups), grant).flatMap((demand) => {
    const pods = own.filter(({ pin }) => pin?.pool === demand.pool && pin.owner === grant.owner.uid);
    return pods.length > 0 ? { demand: { ...demand, count: pods.length }, pods } : [];
  });
}

function onePodEach(groups: readonly NeedGroup[]): NeedGroup[] {
  return groups.map((group) => ({ ...group, count: 1, size: undefined }));
}

/**
 * Gives machines back after a failure, and delays the next purchase. Machines that were bought before the last failure
 * do not use up another retry.
 */
function releaseAfterFailure(
  allocation: Allocation,
  machines: readonly Machine[],
  why: Reason,
  pods: readonly PodState[],
): void {
  const before = allocation.grant?.setback;
  allocation.release(machines, why);
  if (before && machines.every(({ record }) => (record.holder?.since ?? "") < before.at)) return;
  const { retryAt } = allocation.spendRetry(pods.length > 0 ? [] : machines);
  const templates = [...new Set(pods.flatMap(({ pin }) => pin?.template ?? []))];
  const at = allocation.clock.timestamp;
  allocation.update({ setback: { ...why, at, retryAt, templates: templates.length > 0 ? templates : undefined } });
  allocation.notices.push({ type: "warning", ...why });
}

/** Resets the count of failures once the pod template has changed, or the pods have run well on a later machine. */
function resetFailuresIfRecovered(allocation: Allocation): void {
  const { grant, live, pods, clock, settings } = allocation;
  const { at, templates = [] } = grant?.setback ?? {};
  if (at === undefined) return;
  const present = pods.filter(({ terminating, activity }) => !terminating && activity !== "failed");
  const isWaiting = present.some(({ activity }) => activity === "unschedulable");
  const changed =
    templates.length > 0 && isWaiting && !present.some(({ pin }) => templates.includes(pin?.template ?? ""));
  const recovered =
    !isWaiting &&
    !present.some(({ activity }) => activity === "stuck") &&
    live.some(
      ({ busy, record: { usedAt } }) => busy && usedAt && usedAt > at && clock.elapsed(usedAt, settings.idleTimeout),
    );
  if (changed || recovered) allocation.update({ failures: 0, setback: undefined });
}

function roomLeft(machine: Machine, allocation: Allocation): Room {
  const room = emptyRoom(machine, allocation);
  // A terminating pod is not counted, because its room goes to the pod that replaces it.
  const own = machine.work.filter(({ pin, terminating }) => pin?.owner === allocation.need.owner.uid && !terminating);
  for (const { requests } of own) addTo(room.free, requests, -1);
  const group = allocation.need.groups.find(
    ({ index, implied }) => implied && machine.record.holder?.podGroups.includes(index),
  );
  addTo(room.free, group?.implied?.requests ?? {}, -own.length);
  return { ...room, bound: own.length };
}

/** The pods that the scheduler could not place, the largest first. */
function waitingPods({ pods, need }: Allocation, { pools }: GrantSpec): Waiting[] {
  const unschedulable = pods.filter(({ activity, terminating }) => activity === "unschedulable" && !terminating);
  const alike = groupBy(unschedulable, ({ pin, requests }) => digest([pin?.pool, pin?.template, requests]));
  const allowed = new Map(pools.map(({ id, podGroups }) => [id, sizeOf(need.groups, podGroups) ?? 0]));
  for (const { pin, node, activity, terminating } of pods) {
    const pool = pin?.pool ?? "";
    if (node && !terminating && !hasEnded(activity)) allowed.set(pool, (allowed.get(pool) ?? 0) - 1);
  }
  const waiting = [...alike.values()].flatMap((same): Waiting[] => {
    const { pin } = same[0] as PodState;
    const pool = pools.find(({ id }) => id === (pin?.pool ?? id));
    const asked = need.groups.find(({ index }) => pool?.podGroups.includes(index));
    if (!pin?.group || !pool || !asked) return [];
    const count = need.capped ? Math.min(same.length, allowed.get(pool.id) ?? 0) : same.length;
    if (count <= 0) return [];
    allowed.set(pool.id, (allowed.get(pool.id) ?? 0) - count);
    const group: NeedGroup = {
      ...asked,
      ...pin.group,
      name: asked.name,
      count,
      requests: plus(pin.group.requests, asked.implied?.requests ?? {}),
      terms: bothOf(pin.group.terms, asked.implied?.terms),
    };
    return [{ demand: demandOf(pool.id, [group]), pods: same }];
  });
  return waiting.sort((a, b) => bySize(b.demand, a.demand));
}

/** Places waiting pods on the machines that the holder has, and buys for the rest. `all` gains the new machines. */
function grow(allocation: Allocation, { demand, pods }: Waiting, rooms: ReadonlyMap<Machine, Room>, all: Room[]): void {
  const { choice, clock, settings } = allocation;
  const zone = allocation.zone ?? allocation.purchases[0]?.spec.offer.zone;
  const orders = unlessDenied(allocation, () => provide(demand, all, choice, zone));
  if (!orders?.length) return;

  // A new machine that takes none of these pods counts as a failure. Otherwise we would keep buying the same useless
  // machine until a limit stopped us.
  const unfit = [...rooms].flatMap(([machine, { pool, placed }]) => {
    const unused = machine.state === "ready" && !machine.record.usedAt && machine.work.length === 0;
    return pool === demand.pool && placed === 0 && unused ? machine : [];
  });
  if (unfit[0]) {
    const message = `Node ${unfit[0].nodeName} turned out to have no room for the pods that it was bought for.`;
    releaseAfterFailure(allocation, unfit, { reason: "PodsCannotRun", message }, pods);
  }

  const { setback, failures = 0 } = allocation.grant ?? {};
  const reason = setback?.reason as Reason["reason"];
  if (setback?.templates?.includes(pods[0]?.pin?.template ?? "") && failures > settings.retries) {
    const message = `${setback.message} Machines are bought again once the pod template changes.`;
    allocation.denial = { phase: "Failed", reason, message };
    return;
  }
  if (setback && !clock.passed(Date.parse(setback.retryAt))) {
    allocation.denial = {
      phase: "Waiting",
      reason,
      message: `${setback.message} The next attempt is at ${setback.retryAt}.`,
    };
  } else {
    for (const order of orders) all.push(...newRooms(order, allocation.buySome(order), allocation));
  }
  allocation.awaitingMachines ||= allocation.denial?.phase !== "Failed";
}

/** The room that is left on machines that were just ordered, for the smaller pods that follow. */
function newRooms({ demand, offer, podsPerMachine }: Order, count: number, { snapshot }: Allocation): Room[] {
  const node = nodeFor(demand, offer);
  return Array.from({ length: count }, () => {
    const placed = Math.min(podsPerMachine, demand.count);
    const free = { ...roomOn(node, snapshot.daemonSets) };
    addTo(free, demand.requests, -placed);
    return { pool: demand.pool, node, free, bound: 0, placed };
  });
}

/**
 * Keeps room for pods that the work wants but has not made yet, such as a Job's next one. Returns the pools whose size
 * is known: in those, a machine that nothing was placed on can go back at once.
 */
function reserveForMissingPods(
  allocation: Allocation,
  grant: GrantSpec,
  waiting: readonly Waiting[],
  rooms: Room[],
): Set<string> {
  const { need, choice } = allocation;
  const known = new Set<string>();
  const pools = grant.pools.map((pool) => ({ ...pool, extras: [] }));
  for (const demand of gangDemands(onePodEach(need.groups), { ...grant, pools })) {
    const size = sizeOf(
      need.groups,
      demand.groups.map(({ index }) => index),
    );
    if (size === undefined) continue;
    known.add(demand.pool);
    const bound = sum(rooms.map((room) => (room.pool === demand.pool ? room.bound : 0)));
    const unbound = sum(waiting.map((entry) => (entry.demand.pool === demand.pool ? entry.demand.count : 0)));
    const left = place(demand, Math.max(0, size - bound - unbound), rooms, choice);
    // The pods may be smaller than we assumed, so if some fit nowhere, no machine of the pool is treated as surplus.
    if (left > 0) known.delete(demand.pool);
  }
  return known;
}

function sizeOf(groups: readonly NeedGroup[], indexes: readonly number[]): number | undefined {
  const sizes = groups.filter(({ index }) => indexes.includes(index)).map(({ size }) => size);
  return sizes.includes(undefined) ? undefined : sum(sizes as number[]);
}

function hasEnded(activity: PodState["activity"]): boolean {
  return activity === "succeeded" || activity === "failed";
}
