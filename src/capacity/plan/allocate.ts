// Every decision about money. It is pure: the same snapshot at the same time gives the same plan.
import type { ClaimedMachine, MachineClaim } from "../../api/machine-claim.js";
import { GRANT_FORMAT, type GrantPool, type GrantSpec, type OwnerRef } from "../../api/machine-grant.js";
import { timestamp } from "../../kube/time.js";
import { byRank } from "../../placement/order.js";
import { getOrCreate, groupBy } from "../../support/collections.js";
import { formatDuration } from "../../support/duration.js";
import { InvalidInputError } from "../../support/errors.js";
import { sameJson } from "../../support/json.js";
import { followPods } from "./after-start.js";
import { Allocation, listed, type NewClaim, type Notice } from "./allocation.js";
import { followGang, hasStarted, openAttempt } from "./before-start.js";
import { Clock } from "./clock.js";
import { ownPool } from "./gang.js";
import { idleFor, isIdle } from "./idle.js";
import { Limits } from "./limits.js";
import { judge, type Machine } from "./machines.js";
import type { Need, Snapshot } from "./snapshot.js";
import { type Report, reportOf } from "./status.js";

/** What is to become of one holder. Write it in the order of the fields. */
export interface Outcome extends Report {
  readonly owner: OwnerRef;
  /** Undefined if there is to be none. */
  readonly grant: GrantSpec | undefined;
  readonly changes: ReadonlyArray<{ readonly claim: MachineClaim; readonly machines: ClaimedMachine[] }>;
  readonly purchases: readonly NewClaim[];
  readonly notices: readonly Notice[];
  /** Nodes that go back only because they are empty. Check that on the API server before the changes are written. */
  readonly emptied: readonly string[];
  /** The owner may go: no machine is left that the backend has not agreed to remove. */
  readonly settled: boolean;
}

export interface Plan {
  /** In the order in which purchases were decided. */
  readonly outcomes: readonly Outcome[];
  /** When time alone could change the plan. */
  readonly dueAt: number;
}

/** How long what is left of a workload, such as a TensorBoard, may keep machines after its work has ended. */
const AFTER_WORK_MS = 5 * 60_000;

export function allocate(snapshot: Snapshot, now: number): Plan {
  const clock = new Clock(now);
  const limits = new Limits(snapshot.settings, snapshot.claims);
  const podsByNode = groupBy(snapshot.pods, ({ node }) => node);
  const podsByHolder = groupBy(snapshot.pods, ({ pin }) => pin?.owner);
  const grants = new Map(snapshot.grants.map(({ spec }) => [spec.owner.uid, spec]));
  const held = new Map<string, Array<{ claim: MachineClaim; index: number; owner: OwnerRef }>>();
  for (const claim of snapshot.claims.toSorted((a, b) => a.spec.sequence - b.spec.sequence)) {
    for (const [index, { holder }] of claim.spec.machines.entries()) {
      if (holder) getOrCreate(held, holder.owner.uid, () => []).push({ claim, index, owner: holder.owner });
    }
  }
  const needs = new Map(snapshot.needs.map((need) => [need.owner.uid, need]));
  for (const { owner } of [...grants.values(), ...[...held.values()].flat()])
    getOrCreate(needs, owner.uid, () => noNeed(owner));

  const allocations = [...needs.values()].map((need) => {
    const { uid, namespace } = need.owner;
    const { endedItems = [] } = need;
    const around = { ...snapshot, clock, endedItems, podsOn: (node: string) => podsByNode.get(node) ?? [] };
    const machines = (held.get(uid) ?? []).map(({ claim, index }) => judge(claim, index, around));
    const pods = (podsByHolder.get(uid) ?? []).filter(
      (pod) => pod.namespace === namespace && !endedItems.includes(pod.pin?.item ?? ""),
    );
    return new Allocation({ need, machines, pods, snapshot, clock, limits, grant: grants.get(uid) });
  });
  // Work that has machines completes or replaces them before a new gang gets any, or both would hold some and wait.
  const isUnderWay = ({ grant }: Allocation): number => Number(grant !== undefined && !grant.release);
  allocations.sort((a, b) => isUnderWay(b) - isUnderWay(a) || byRank(a.need.rank, b.need.rank));
  const outcomes = allocations.map((allocation) => {
    const wasLive = new Set(allocation.live);
    decideSafely(allocation);
    return outcomeOf(allocation, wasLive);
  });
  return { outcomes, dueAt: clock.dueAt };
}

/** The need of a holder whose owner is not among the owners. */
function noNeed(owner: OwnerRef): Need {
  return {
    owner,
    stage: "ended",
    demand: "",
    groups: [],
    rank: { ...owner, priority: 0, createdAt: 0, key: owner.uid },
  };
}

function decideSafely(allocation: Allocation): void {
  const { snapshot, need, settings } = allocation;
  const onlyIdle = (): void => {
    const idle = allocation.live.filter((machine) => isIdle(machine, allocation));
    allocation.release(allocation.removable(idle), idleFor(settings.idleTimeout));
  };
  if (snapshot.unknown.has(need.owner.uid) && !settings.releaseAll) {
    onlyIdle();
    return;
  }
  try {
    decide(allocation);
  } catch (error) {
    // The API server does not validate a wrapped object, and one that is malformed must stop no other.
    if (!(error instanceof InvalidInputError || error instanceof TypeError)) throw error;
    allocation.denial = { phase: "Failed", reason: "InvalidRequest", message: error.message };
    onlyIdle();
  }
}

function decide(allocation: Allocation): void {
  const { need, settings, machines } = allocation;
  const exists = machines.some(({ state }) => state !== "gone");
  const over = need.stage === "ended" || settings.releaseAll;
  if (!allocation.grant && (exists || (need.pinned && !over))) allocation.grant = rebuiltGrant(allocation);
  if (allocation.grant && machines.length > 0) allocation.update({ sequence: allocation.sequence });
  if (over) {
    const message = settings.releaseAll
      ? "An administrator has set capacity.releaseAll."
      : "The workload no longer needs its machines.";
    allocation.end({ reason: "NotNeeded", message });
    if (!exists) allocation.grant = undefined;
    if (need.stage === "wanting") {
      allocation.denial = { phase: "Waiting", reason: "ReleasingAll", message: `${message} No machines are bought.` };
    }
    return;
  }
  const { grant } = allocation;
  if (grant && !grant.release) {
    follow(allocation, grant);
    return;
  }
  // A crash may have come between ending the grant and releasing its machines.
  if (grant?.release) allocation.release(allocation.live, { ...grant.release, reason: "NotNeeded" });
  if (need.stage === "wanting") openAttempt(allocation);
}

function follow(allocation: Allocation, grant: GrantSpec): void {
  const { need, settings, clock, live } = allocation;
  const { stage, workEndedAt } = need;
  if (stage === "content") {
    allocation.end({ reason: "NotNeeded", message: "The workload no longer waits for machines." });
    return;
  }
  const isStuck = !live.some(({ busy }) => busy) && (!grant.started || grant.setback !== undefined);
  if (need.demand !== grant.demand && (stage !== "using" || isStuck)) {
    allocation.end({ reason: "NotNeeded", message: "The workload now asks for other machines." });
    return;
  }
  if (settings.maxHoldTime !== undefined && clock.elapsed(grant.grantedAt, settings.maxHoldTime)) {
    const message = `Machines may be held for ${formatDuration(settings.maxHoldTime)} at most, and that time is up.`;
    allocation.end({ reason: "HeldTooLong", message }, { final: true });
    return;
  }
  const grace = Math.min(AFTER_WORK_MS, settings.idleTimeout);
  if (workEndedAt !== undefined && clock.passed(workEndedAt + grace)) {
    allocation.end({ reason: "WorkEnded", message: `The work ended ${formatDuration(grace)} ago.` });
    return;
  }

  if (grant.started && stage !== "using")
    allocation.update({ started: undefined, readyAt: undefined, setback: undefined });
  else if (!grant.started && hasStarted(allocation)) allocation.update({ started: true });
  if (!allocation.grant?.started) followGang(allocation, allocation.grant as GrantSpec);
  if (allocation.grant?.started && !allocation.grant.release) followPods(allocation, allocation.grant);
}

/** The grant of a holder that has lost its own, from what its machines record. */
function rebuiltGrant({ need, machines, clock }: Allocation): GrantSpec {
  const pools = new Map<string, GrantPool>();
  for (const { holder } of machines.map(({ record }) => record)) {
    if (holder) pools.set(holder.pool, { id: holder.pool, podGroups: holder.podGroups, extras: holder.extras });
  }
  const covered = [...pools.values()].flatMap(({ podGroups }) => podGroups);
  const rest = need.groups.filter(({ index }) => !covered.includes(index)).map(ownPool);
  const now = timestamp(clock.now);
  const using = need.stage === "using";
  const ran = machines.length === 0 || machines.some(({ record, claim }) => record.usedAt || claim.spec.adopted);
  return {
    format: GRANT_FORMAT,
    owner: need.owner,
    demand: need.demand,
    attempt: 1,
    failures: 0,
    pools: [...pools.values(), ...rest],
    grantedAt: machines.map(({ claim }) => claim.spec.orderedAt).sort()[0] ?? now,
    readyAt: using ? now : undefined,
    started: (using && ran) || undefined,
  };
}

function outcomeOf(allocation: Allocation, wasLive: ReadonlySet<Machine>): Outcome {
  const { need, grant, machines, purchases, notices } = allocation;
  const changes = [...groupBy(machines, ({ claim }) => claim)].flatMap(([claim, own]) => {
    const records = [...claim.spec.machines];
    for (const { index, record } of own) records[index] = record;
    return sameJson(records, claim.spec.machines) ? [] : { claim, machines: records };
  });
  if (purchases.length > 0) {
    const bought = listed(purchases.map(({ spec }) => ({ type: spec.offer.type, count: spec.machines.length })));
    notices.push({
      type: "normal",
      reason: "MachinesRequested",
      message: `Asked for ${bought} (attempt ${grant?.attempt}).`,
    });
  }
  const emptied = machines.flatMap((machine) => {
    const wasEmpty = wasLive.has(machine) && machine.state === "releasing" && machine.work.length === 0;
    return wasEmpty && !grant?.release ? (machine.nodeName ?? []) : [];
  });
  const settled = machines.every(({ state, claim }) => state === "gone" || claim.status?.releaseAccepted);
  return { owner: need.owner, grant, changes, purchases, notices, emptied, settled, ...reportOf(allocation) };
}
