// Handles a holder whose gang has not started yet. Until it has, the holder needs all of its machines or none.
import { GRANT_FORMAT, type GrantSpec } from "../../api/machine-grant.js";
import { addTo } from "../../placement/amounts.js";
import { sum } from "../../support/collections.js";
import { formatDuration } from "../../support/duration.js";
import type { Allocation } from "./allocation.js";
import { type Order, Refusal } from "./candidates.js";
import { demandOf, type PoolDemand, podsPerMachine, podsPerNode, roomOn } from "./fit.js";
import { idleCause, isIdle } from "./idle.js";
import type { Machine, Reason } from "./machines.js";
import { provide, type Room } from "./orders.js";
import { cachedPlan } from "./plan-cache.js";
import { type NeedGroup, offerKey } from "./snapshot.js";

/**
 * How long a new workload waits before a refusal fails it. It is often applied together with what it needs, such as a
 * RuntimeClass or a MachineSet, and that may reach our caches later than it does.
 */
const REFUSAL_GRACE_MS = 2000;

/** Starts an attempt for an owner that waits and holds nothing, if it may have one now. */
export function openAttempt(allocation: Allocation): void {
  const { need, grant, clock } = allocation;
  const edited = grant !== undefined && grant.demand !== need.demand;
  const { final, untilEdited, retryAt } = grant?.release ?? {};
  if (final || (!edited && (untilEdited || (retryAt && !clock.passed(Date.parse(retryAt)))))) return;
  const avoid = edited ? undefined : grant?.avoid;
  const plan = unlessDenied(allocation, () => cachedPlan(need.groups, { ...allocation.choice, avoid: avoid ?? [] }));
  if (!plan || plan.orders.length === 0 || !allocation.buy(plan.orders, plan.pools, { replacing: false })) {
    recordRefusal(allocation);
    return;
  }
  allocation.grant = {
    format: GRANT_FORMAT,
    owner: need.owner,
    demand: need.demand,
    attempt: (grant?.attempt ?? 0) + 1,
    failures: edited ? 0 : (grant?.failures ?? 0),
    avoid,
    sequence: grant?.sequence,
    pools: plan.pools,
    grantedAt: clock.timestamp,
  };
}

/**
 * Stores a refusal in the grant. A workload that was reported as failed must not start and cost money later, after its
 * user has left, only because the cluster has changed.
 */
function recordRefusal(allocation: Allocation): void {
  const { need, grant, denial, clock } = allocation;
  if (denial?.phase !== "Failed" || !need.editable) return;
  if (!clock.elapsed(need.owner.createdAt, REFUSAL_GRACE_MS)) {
    allocation.denial = { ...denial, phase: "Waiting" };
    return;
  }
  const { reason, message } = denial;
  const at = clock.timestamp;
  allocation.grant = {
    format: GRANT_FORMAT,
    owner: need.owner,
    demand: need.demand,
    attempt: grant?.attempt ?? 0,
    failures: 0,
    sequence: grant?.sequence,
    pools: [],
    grantedAt: at,
    release: { reason, message, at, untilEdited: true },
  };
  allocation.notices.push({ type: "warning", reason, message });
}

/**
 * Runs `choose`, which picks offers. If the request is refused, sets the allocation's `denial` and returns undefined.
 */
export function unlessDenied<T>(allocation: Allocation, choose: () => T): T | undefined {
  const { need, snapshot } = allocation;
  if (need.denial) {
    allocation.denial = need.denial;
    return undefined;
  }
  try {
    return choose();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    allocation.denial = snapshot.outage ?? { phase: "Failed", reason: error.reason, message: error.message };
    return undefined;
  }
}

/** Whether every pod of the gang has run, or the work no longer wants it. */
export function hasStarted({ need, pods, grant }: Allocation): boolean {
  if (need.stage !== "using") return false;
  const ran = pods.filter(({ activity }) => activity === "running" || activity === "succeeded");
  const served = need.groups.filter(({ index }) => grant?.pools.some(({ podGroups }) => podGroups.includes(index)));
  return ran.length >= sum(served.map((group) => currentCount(group)));
}

/** Buys the machines that the gang still lacks, and gives all back if it cannot get them all. */
export function followGang(allocation: Allocation, grant: GrantSpec): void {
  const { need, clock } = allocation;
  const broken = allocation.live.filter(({ state }) => state === "broken");
  const failed = broken.filter(({ problem }) => problem?.reason !== "MachineUnhealthy");
  if (failed[0]?.problem) {
    fail(allocation, failed[0].problem, failed);
    return;
  }
  for (const machine of broken) allocation.release([machine], machine.problem as Reason);

  const demands = gangDemands(need.groups, grant);
  swapForSpares(allocation, demands);
  // Machines that already run pods come first, so that the empty ones are the ones left over.
  const machines = allocation.live.toSorted((a, b) => b.work.length - a.work.length);
  const rooms = machines.map((machine) => emptyRoom(machine, allocation));
  const unfit = machines.filter((machine, at) => !suits(machine, rooms[at] as Room, demands, allocation));
  if (unfit[0]) {
    const message = `Node ${unfit[0].nodeName} turned out to have no room for the pods that it was bought for.`;
    fail(allocation, { reason: "MachineFailed", message }, unfit);
    return;
  }
  const { choice, zone } = allocation;
  const orders = unlessDenied(allocation, () =>
    demands.flatMap((demand): Order[] => provide(demand, rooms, choice, zone)),
  );
  const whole = orders?.length === 0;
  if (orders && !whole && need.stage !== "undecided")
    allocation.buy(orders, grant.pools, { replacing: machines.length > 0 || broken.length > 0 });
  if (machines.length === 0 && need.stage !== "using" && (allocation.denial || whole)) {
    allocation.end({ reason: "NotNeeded", message: "The workload holds no machines." });
    return;
  }

  const joined = machines.every(({ state }) => state === "ready");
  allocation.awaitingMachines = !whole || !joined;
  if (whole && joined) {
    allocation.update({ readyAt: grant.readyAt ?? clock.timestamp });
    const surplus = machines.filter(({ work }, at) => work.length === 0 && rooms[at]?.placed === 0);
    allocation.release(allocation.removable(surplus), { reason: "NotNeeded", message: "The gang fits without them." });
  }
  const booting = allocation.purchases.length > 0 || machines.some(({ state }) => state === "booting");
  if (!booting) giveUpIfStuck(allocation);
}

/** Replaces booting machines with spares, which are ready sooner and cost no boot. */
function swapForSpares(allocation: Allocation, demands: readonly PoolDemand[]): void {
  const { choice } = allocation;
  if (!choice.spares?.size) return;
  for (const machine of allocation.live.filter(
    ({ state, claim }) => state === "booting" && claim.spec.offer.removable,
  )) {
    const demand = demands.find(({ pool }) => pool === machine.record.holder?.pool);
    const offer = choice.offers.find((one) => offerKey(one) === offerKey(machine.claim.spec.offer));
    if (!demand || !offer || !choice.spares?.has(offerKey(offer))) continue;
    allocation.swap(machine, { demand, offer, podsPerMachine: podsPerMachine(demand, offer, choice), count: 1 });
  }
}

function giveUpIfStuck(allocation: Allocation): void {
  const { live, pods, clock, settings, grant, need } = allocation;
  // Idle time counts from when the last machine joined, since the gang could not start before that.
  const since = [grant?.readyAt, ...live.map(({ record }) => record.readyAt)].reduce(later, grant?.grantedAt ?? "");
  const idle = allocation.removable(live).filter((machine) => isIdle(machine, allocation, since));
  const stuck = pods.filter(({ activity }) => activity === "stuck" || activity === "unschedulable");
  const starting = pods.some(({ activity }) => activity === "starting");
  const overdue = stuck.length > 0 && !starting && clock.elapsed(since, settings.idleTimeout);
  if (idle.length === 0 && !overdue) return;
  // Every machine has been used, so the gang has started, although its pods were never all seen running at once.
  if (need.stage === "using" && stuck.length === 0 && live.every(({ record }) => record.usedAt)) {
    allocation.update({ started: true });
    return;
  }
  const cause = idleCause(stuck);
  if (cause?.reason === "ImagePullFailed") {
    fail(allocation, cause, []);
    return;
  }
  const waited = `The workload did not start within ${formatDuration(settings.idleTimeout)} of getting its machines.`;
  fail(allocation, { reason: "NeverStarted", message: `${waited} ${cause?.message ?? ""}`.trim() }, []);
}

function fail(allocation: Allocation, { reason, message }: Reason, culprits: readonly Machine[]): void {
  const { delay, retryAt, last } = allocation.spendRetry(culprits);
  const withNextStep = (next: string): Reason => ({ reason, message: `${message.replace(/\.$/, "")}. ${next}` });
  if (!last) allocation.end(withNextStep(`The next attempt follows in ${formatDuration(delay)}.`), { retryAt });
  else if (reason !== "ImagePullFailed") allocation.end(withNextStep("No attempts are left."), { final: true });
  else allocation.end(withNextStep("Machines are bought again once the workload is corrected."), { untilEdited: true });
}

function later(a: string, b: string | undefined): string {
  return b !== undefined && b > a ? b : a;
}

function currentCount({ count, size }: NeedGroup): number {
  return Math.min(count, size ?? count);
}

/** The demand of each of the grant's pools. */
export function gangDemands(groups: readonly NeedGroup[], { pools }: GrantSpec): PoolDemand[] {
  return pools.flatMap(({ id, podGroups, extras }) => {
    const [first, ...rest] = groups
      .filter(({ index }) => podGroups.includes(index))
      .map((group) => ({ ...group, count: currentCount(group) }));
    return first ? [demandOf(id, [first, ...rest], extras)] : [];
  });
}

/** A machine's room as if its holder had no pod on it yet. */
export function emptyRoom({ node, pods, record }: Machine, { snapshot, need }: Allocation): Room {
  const free = { ...(node && roomOn(node, snapshot.daemonSets)) };
  for (const { requests, daemon, pin, terminating } of pods) {
    if (!daemon && !terminating && pin?.owner !== need.owner.uid) addTo(free, requests, -1);
  }
  return { pool: record.holder?.pool ?? "", node, free, bound: 0, placed: 0 };
}

/** False if the Node has joined, has never been used, and has no room for even one pod of its pool. */
function suits(
  { state, record }: Machine,
  room: Room,
  demands: readonly PoolDemand[],
  { choice }: Allocation,
): boolean {
  const demand = demands.find(({ pool }) => pool === room.pool);
  if (state !== "ready" || record.usedAt || !room.node || !demand?.count) return true;
  return podsPerNode(demand, room.node, room.free, choice) > 0;
}
