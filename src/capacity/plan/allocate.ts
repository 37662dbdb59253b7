// Decides which machines to buy, hand over and give back. It is pure: the same snapshot and time give the same plan.
import type { MachineClaim } from "../../api/machine-claim.js";
import { GRANT_FORMAT, type GrantPool, type GrantSpec, type OwnerRef } from "../../api/machine-grant.js";
import { plus } from "../../placement/amounts.js";
import { type Standing, takeTurns, weightOf } from "../../placement/order.js";
import { getOrCreate, groupBy } from "../../support/collections.js";
import { formatDuration } from "../../support/duration.js";
import { InvalidInputError } from "../../support/errors.js";
import { runSteps } from "../../support/steps.js";
import { followPods } from "./after-start.js";
import { Allocation, type Pass, purchaseBlock } from "./allocation.js";
import { followGang, hasStarted, openAttempt } from "./before-start.js";
import { Clock } from "./clock.js";
import { ownPool } from "./gang.js";
import { idleFor, isIdle } from "./idle.js";
import { Limits } from "./limits.js";
import { assessMachine, isLive, type Machine, type Reason } from "./machines.js";
import { type ClaimChange, changesOf, type Outcome, outcomeOf } from "./outcome.js";
import { forgetPlans } from "./plan-cache.js";
import type { Need, Snapshot } from "./snapshot.js";
import { Spares } from "./spares.js";
import { checkSpending } from "./warnings.js";

export interface Plan {
  /** One for each holder, in the order in which purchases were decided. */
  readonly outcomes: readonly Outcome[];
  /** Changes to the spare machines that no workload has taken over. */
  readonly spares: readonly ClaimChange[];
  /** The next time at which the plan could change even if the cluster does not. */
  readonly dueAt: number;
}

/** How long what is left of a workload, such as a TensorBoard, may keep machines after its work has ended. */
const AFTER_WORK_MS = 5 * 60_000;

export function allocate(snapshot: Snapshot, now: number): Plan {
  return runSteps(allocateInSteps(snapshot, now));
}

/** Like `allocate`, but yields after each holder, so that the operator can renew its Lease and answer webhooks. */
export function* allocateInSteps(snapshot: Snapshot, now: number): Generator<void, Plan> {
  const clock = new Clock(now);
  const podsByNode = groupBy(snapshot.pods, ({ node }) => node);
  const podsByHolder = groupBy(snapshot.pods, ({ pin }) => pin?.owner);
  const grants = new Map(snapshot.grants.map(({ spec }) => [spec.owner.uid, spec]));
  const entries = snapshot.claims
    .toSorted((a, b) => a.spec.sequence - b.spec.sequence)
    .flatMap((claim) =>
      claim.spec.machines.map(({ holder }, index): Entry => ({ claim, index, owner: holder?.owner })),
    );
  const held = groupBy(entries, ({ owner }) => owner?.uid);
  const needs = new Map(snapshot.needs.map((need) => [need.owner.uid, need]));
  for (const { owner } of [...grants.values(), ...entries]) {
    if (owner) getOrCreate(needs, owner.uid, () => noNeed(owner));
  }
  const machinesOf = (uid: string | undefined, endedItems: readonly string[] = []): Machine[] => {
    const inputs = { ...snapshot, clock, endedItems, podsOn: (node: string) => podsByNode.get(node) ?? [] };
    return (held.get(uid) ?? []).map(({ claim, index }) => assessMachine(claim, index, inputs));
  };

  const unheld = machinesOf(undefined).filter(isLive);
  const wanting = snapshot.needs.filter(({ stage, owner }) => stage === "wanting" && !isServed(grants.get(owner.uid)));
  forgetPlans(snapshot, new Set(wanting.map(({ owner }) => owner.uid)));
  const waiting = wanting
    .map(({ owner }) => owner.namespace)
    .filter((namespace) => !purchaseBlock(namespace, { snapshot, clock }));
  const pass: Pass = {
    snapshot,
    clock,
    limits: new Limits(snapshot),
    spares: new Spares(unheld, new Set(waiting), snapshot, clock),
    claimNames: new Set(snapshot.claims.map(({ metadata }) => metadata.name)),
  };
  const allocations = [...needs.values()].map((need) => {
    const { uid, namespace } = need.owner;
    const pods = (podsByHolder.get(uid) ?? []).filter(
      (pod) => pod.namespace === namespace && !need.endedItems?.includes(pod.pin?.item ?? ""),
    );
    return new Allocation({ need, machines: machinesOf(uid, need.endedItems), pods, grant: grants.get(uid) }, pass);
  });

  const outcomes: Outcome[] = [];
  for (const allocation of inQueueOrder(allocations, snapshot)) {
    const wasLive = allocation.live;
    allocateSafely(allocation);
    outcomes.push(outcomeOf(allocation, wasLive));
    yield;
  }
  pass.spares.settle(pass.limits, (namespace) => purchaseBlock(namespace, pass) !== undefined);
  return { outcomes, spares: changesOf(unheld.filter(({ record }) => !record.holder)), dueAt: clock.dueAt };
}

interface Entry {
  readonly claim: MachineClaim;
  readonly index: number;
  readonly owner: OwnerRef | undefined;
}

/** Whether a grant needs no more machines: they have all joined, or it has failed and will not be tried again. */
function isServed(grant: GrantSpec | undefined): boolean {
  return Boolean(grant?.release ? grant.release.final || grant.release.untilEdited : grant?.readyAt);
}

/**
 * Yields the holders in the queue's order. Those that have machines go first, so that they can complete or replace
 * them. Otherwise two gangs could each hold some machines and wait for the rest.
 */
function* inQueueOrder(all: readonly Allocation[], snapshot: Snapshot): Generator<Allocation> {
  const ordered = new Map<string, number>();
  const standingOf = (namespace: string): Standing => {
    const { use = 0, priorityCap } = snapshot.namespaces.get(namespace)?.standing ?? {};
    return { use: use + (ordered.get(namespace) ?? 0), priorityCap };
  };
  const turns = groupBy(
    all.map((allocation) => ({ allocation, rank: allocation.need.rank })),
    ({ allocation: { grant } }) => grant !== undefined && !grant.release,
  );
  for (const underWay of [true, false]) {
    for (const turn of takeTurns(turns.get(underWay) ?? [], standingOf)) {
      const { allocation, rank } = turn.item;
      yield allocation;
      // Fair sharing needs each namespace's use. The queue counts a wrapper once it is dispatched, so the machines of
      // every other workload are counted here.
      const { need, live, purchases } = allocation;
      const specs = [
        ...live.map(({ claim }) => claim.spec),
        ...purchases.flatMap(({ spec }) => spec.machines.map(() => spec)),
      ];
      if (specs.length === 0 || (need.editable && need.stage === "using")) continue;
      turn.added = weightOf(plus(...specs.map(({ offer }) => offer.node?.allocatable ?? {})));
      ordered.set(rank.namespace, (ordered.get(rank.namespace) ?? 0) + turn.added);
    }
  }
}

/** The need of a holder whose workload is not in the snapshot: it wants nothing. */
function noNeed(owner: OwnerRef): Need {
  return {
    owner,
    stage: "ended",
    demand: "",
    groups: [],
    rank: { ...owner, priority: 0, createdAt: 0, key: owner.uid },
  };
}

function allocateSafely(allocation: Allocation): void {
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
    allocateFor(allocation);
  } catch (error) {
    // The API server does not validate a wrapped object, and a malformed one must not stop other workloads.
    if (!(error instanceof InvalidInputError || error instanceof TypeError)) throw error;
    allocation.denial = { phase: "Failed", reason: "InvalidRequest", message: error.message };
    onlyIdle();
  }
}

function allocateFor(allocation: Allocation): void {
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
  // An admin has ended the grant, or a crash came between ending it and releasing its machines.
  if (grant?.release) allocation.release(allocation.live, grant.release as Reason);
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

  checkSpending(allocation);
  if (allocation.grant?.release) return;

  if (grant.started && stage !== "using")
    allocation.update({ started: undefined, readyAt: undefined, setback: undefined });
  else if (!grant.started && hasStarted(allocation)) allocation.update({ started: true });
  if (!allocation.grant?.started) followGang(allocation, allocation.grant as GrantSpec);
  if (allocation.grant?.started && !allocation.grant.release) followPods(allocation, allocation.grant);
}

/** Rebuilds a grant that was deleted, from what the holder's machines record. */
function rebuiltGrant({ need, machines, clock }: Allocation): GrantSpec {
  const pools = new Map<string, GrantPool>();
  for (const { holder } of machines.map(({ record }) => record)) {
    if (holder) pools.set(holder.pool, { id: holder.pool, podGroups: holder.podGroups, extras: holder.extras });
  }
  const covered = [...pools.values()].flatMap(({ podGroups }) => podGroups);
  const rest = need.groups.filter(({ index }) => !covered.includes(index)).map(ownPool);
  const now = clock.timestamp;
  const using = need.stage === "using";
  const ran = machines.length === 0 || machines.some(({ record, claim }) => record.usedAt || claim.spec.adopted);
  return {
    format: GRANT_FORMAT,
    owner: need.owner,
    demand: need.demand,
    attempt: 1,
    failures: 0,
    pools: [...pools.values(), ...rest],
    grantedAt: machines.flatMap(({ record }) => record.holder?.since ?? []).sort()[0] ?? now,
    readyAt: using ? now : undefined,
    started: (using && ran) || undefined,
  };
}
