// Keeps the state that `schedule` needs between passes: it tracks free room, and passes each decision on to be written.
// See pending-decisions.ts.
import { hasFinished } from "../../api/appwrapper.js";
import { QueueReports } from "../../api/queue-report.js";
import { ResourceQuotas } from "../../api/quota.js";
import { type Cause, lacksRoom, placementOf } from "../../api/reasons.js";
import { isDeleting } from "../../kube/objects.js";
import { type Rank, rankOf } from "../../placement/order.js";
import { pinGroups } from "../../placement/pinning.js";
import { withZones } from "../../placement/zone-room.js";
import { type CacheReader, type Context, type Result, requeueAt } from "../../runtime/index.js";
import { timeSlicer } from "../../support/async.js";
import { getOrCreate } from "../../support/collections.js";
import { sameJson } from "../../support/json.js";
import { runStepsSliced } from "../../support/steps.js";
import type { KindResolver } from "../allow-list.js";
import { scheduleInSteps } from "../plan/schedule.js";
import { type Memo, NO_MEMO, type Occupant, type Room, type Turn, type Waiter } from "../plan/types.js";
import type { QueueSettings } from "../settings.js";
import { dispatchedAt } from "../status.js";
import { mayRun, type WrapperSignatures } from "../trust.js";
import { AssumedGangs } from "./assumed-gangs.js";
import { autoscalerTurnAt, eligibility, factsOf, lastFailure, type WrapperFacts } from "./eligibility.js";
import { endOf, type Gang, gangOf, validateWrapper } from "./gangs.js";
import { type PendingDecisions, subjectOf, type Verdict } from "./pending-decisions.js";
import type { QueueReporter } from "./queue-reports.js";
import { RoomTracker } from "./room-tracker.js";
import { UseTracker } from "./use-tracker.js";
import { NodeView, podsByNode, Topologies, type Wrapper, Wrappers } from "./views.js";

/** The most wait reasons that one pass recomputes only because they are old. */
const MAX_REFRESHES = 20;

interface Entry {
  readonly key: string;
  readonly subject: string;
  readonly gang: Gang;
  wrapper: Wrapper;
  facts: WrapperFacts;
  /** Whether it has a time limit. */
  limited: boolean;
  rank: Rank;
  /** Whether a webhook has checked its author. */
  reviewed?: boolean;
  /** The allow-list that it last passed, so that it is validated again only when the setting changes. */
  passedAllowList?: readonly string[];
  /** Why it last did not fit. This is reused until a node gains room for one of its pods. */
  lastShortfall?: { readonly cause: Cause; readonly at: number; readonly grant: string | undefined } | undefined;
}

/** What the queue's controllers have in common. */
export interface Shared {
  readonly decisions: PendingDecisions;
  readonly reporter: QueueReporter;
  readonly kinds: KindResolver;
  readonly signatures: WrapperSignatures;
}

type Candidate = Waiter & { readonly entry: Entry; readonly grantVersion: string | undefined };

interface Pass {
  readonly context: Context;
  readonly settings: QueueSettings;
  readonly now: number;
  refreshes: number;
  dueAt: number;
}

export class Dispatcher {
  /** What has changed since the last pass. `nodeFacts` is true if a Node itself has changed, and not only its pods. */
  readonly dirty = { nodes: new Set<string>(), wrappers: new Set<string>(), nodeFacts: false };
  readonly #cache: CacheReader;
  readonly #shared: Shared;
  readonly #room = new RoomTracker((node) => this.#podsOn(node));
  readonly #assumed = new AssumedGangs(this.#room);
  readonly #use: UseTracker;
  readonly #entries = new Map<string, Entry>();
  readonly #waiting = new Set<Entry>();
  /** Wrappers that wait for an autoscaler's nodes. */
  readonly #scaling = new Set<string>();
  #memo: Memo = NO_MEMO;

  constructor(cache: CacheReader, shared: Shared) {
    this.#cache = cache;
    this.#shared = shared;
    this.#use = new UseTracker(
      cache
        .list(QueueReports)
        .flatMap(({ metadata, report: { use } }) => (use ? [[metadata.namespace ?? "", use] as const] : [])),
    );
  }

  async pass(context: Context, settings: QueueSettings): Promise<Result> {
    const now = context.now();
    const yieldIfDue = timeSlicer(context.signal);
    await this.#catchUp(now, yieldIfDue);
    const grown = this.#room.settle();
    const pass: Pass = { context, settings, now, refreshes: 0, dueAt: this.#assumed.noteAssignments(now) };
    const candidates: Candidate[] = [];
    for (const entry of this.#waiting) {
      const invalid = entry.passedAllowList === settings.allowedKinds ? undefined : await this.#validate(entry, pass);
      const outcome = invalid ?? this.#candidate(entry, pass);
      if ("action" in outcome) this.#record(entry, outcome);
      else candidates.push(outcome);
      await yieldIfDue();
    }

    const room: Room = {
      nodes: this.#room.nodes,
      grown,
      occupantsOf: (node) => this.#room.occupantsOf(node),
      quotasOf: (namespace) => {
        const quotas = this.#cache.list(ResourceQuotas, namespace);
        return { quotas, assumed: quotas.length > 0 ? this.#assumed.uncreatedIn(namespace) : [] };
      },
      standingOf: (namespace) => ({
        use: this.#use.of(namespace, now),
        priorityCap: Object.hasOwn(settings.priorityCaps, namespace) ? settings.priorityCaps[namespace] : undefined,
      }),
      reservationTimeout: settings.reservationTimeout,
      memo: this.#memo,
    };
    const { turns, memo, dueAt } = await runStepsSliced(scheduleInSteps(candidates, room, now), yieldIfDue);
    this.#memo = memo;
    for (const [candidate, turn] of turns) this.#carryOut(candidate as Candidate, turn, pass);
    this.#use.settle(now);

    const waiting = (): Array<Pick<Waiter, "uid" | "rank" | "weight"> & { name: string }> =>
      [...this.#waiting].map(({ wrapper, facts, rank, gang }) => {
        return { uid: facts.uid, name: wrapper.metadata.name, rank, weight: gang.weight };
      });
    const placeable = candidates.filter(({ entry }) => this.#waiting.has(entry));
    const next = this.#shared.reporter.update({ waiting, placeable, room: { ...room, memo }, use: this.#use.all }, now);
    return requeueAt(pass.dueAt, dueAt, next);
  }

  async #catchUp(now: number, yieldIfDue: () => Promise<void> | undefined): Promise<void> {
    const { dirty } = this;
    for (const key of this.#assumed.expired(now)) dirty.wrappers.add(key);
    // Wrappers are updated before nodes. A pod that is bound meanwhile must be counted on its node before it is dropped
    // from its gang's assumption, or for a moment it would be counted nowhere.
    for (const key of [...dirty.wrappers]) {
      dirty.wrappers.delete(key);
      this.#track(key, now);
      await yieldIfDue();
    }
    if (dirty.nodeFacts) this.#memo = { ...this.#memo, tooLarge: NO_MEMO.tooLarge };
    dirty.nodeFacts = false;
    for (const name of dirty.nodes) {
      dirty.nodes.delete(name);
      const node = this.#cache.get(NodeView, name);
      const zoned = node && withZones(node, this.#cache.get(Topologies, name), this.#cache.lookup(podsByNode, name));
      this.#room.setNode(name, zoned);
      await yieldIfDue();
    }
    this.#assumed.dropRefused(now);
    this.#use.settle(now);
  }

  #podsOn(node: string): Occupant[] {
    return this.#cache.lookup(podsByNode, node).map(({ requests, priority = 0, daemon, member }) => {
      const entry = member && this.#entries.get(member.wrapper);
      const endsAt = entry?.wrapper.status?.canrun
        ? endOf(entry.wrapper, entry.gang, dispatchedAt(entry.wrapper))
        : undefined;
      return { requests, priority, endsAt, kind: member ? "queued" : daemon ? "daemon" : "other" };
    });
  }

  /** Brings one wrapper's place in the queue, or its assumption, up to date. */
  #track(key: string, now: number): void {
    const [cache, { decisions, signatures }] = [this.#cache, this.#shared];
    const wrapper = cache.get(Wrappers, key);
    const live = wrapper && !isDeleting(wrapper) && !hasFinished(wrapper) ? wrapper : undefined;
    const known = this.#entries.get(key);
    if (known && known.subject !== (live && subjectOf(live))) this.#forget(known);
    if (!live) return void decisions.forget(key);

    const isNew = !this.#entries.has(key);
    const facts = factsOf(live);
    const entry = getOrCreate(this.#entries, key, () => {
      const gang = gangOf(cache, live);
      return { key, subject: subjectOf(live), gang, wrapper: live, facts, limited: false, rank: rankOf(live) };
    });
    Object.assign(entry, { wrapper: live, facts, limited: endOf(live, entry.gang, now) !== undefined });
    entry.reviewed ||= mayRun(signatures, cache, live);
    const decision = decisions.get(live);
    const decided = decision?.action === "dispatch" ? decision.placement : undefined;
    if (!live.status?.canrun && !decided) return void this.#waiting.add(entry);

    this.#waiting.delete(entry);
    const suspended = live.status?.canrun && live.status.state === "Pending";
    this.#use.set(entry.rank.namespace, key, suspended ? 0 : entry.gang.weight);
    const placement = live.status?.canrun ? placementOf(live) : decided;
    if (placement === "Autoscaler") this.#scaling.add(key);
    else this.#scaling.delete(key);
    if (placement && (isNew || this.#assumed.has(key))) this.#assumed.renew(cache, entry, placement, now);
  }

  /** Drops all that was worked out about a wrapper. */
  #forget(entry: Entry): void {
    const { key, rank } = entry;
    this.#assumed.forget(key);
    this.#use.set(rank.namespace, key, 0);
    this.#waiting.delete(entry);
    this.#entries.delete(key);
    this.#scaling.delete(key);
  }

  async #validate(entry: Entry, pass: Pass): Promise<Verdict | undefined> {
    const { allowedKinds, backoffTime } = pass.settings;
    const cause = await validateWrapper(entry.wrapper, entry.gang, {
      ...pass.context,
      kinds: this.#shared.kinds,
      allowedKinds,
    });
    if (cause?.reason === "InvalidWrapper") return { action: "fail", cause };
    if (cause) pass.dueAt = Math.min(pass.dueAt, pass.now + backoffTime);
    else entry.passedAllowList = allowedKinds;
    return cause && { action: "wait", cause };
  }

  /** The entry as `schedule` sees it, or why it cannot start whatever room there is. */
  #candidate(entry: Entry, pass: Pass): Candidate | Verdict {
    const { wrapper, facts, gang, lastShortfall } = entry;
    const { settings, now } = pass;
    if (settings.dynamicPriority) entry.rank = rankOf(wrapper, now);
    pass.dueAt = Math.min(pass.dueAt, facts.deadline);
    const eligible = eligibility(this.#cache, entry, now);
    // Room may come free unnoticed while it waits for something else, so an earlier failure to fit is forgotten.
    entry.lastShortfall = undefined;
    if ("action" in eligible) return eligible;

    const { grant } = eligible;
    const grantVersion = grant?.metadata.resourceVersion;
    const refresh = lastShortfall && lastShortfall.at + settings.backoffTime <= now && pass.refreshes++ < MAX_REFRESHES;
    if (!refresh && lastShortfall?.grant === grantVersion) entry.lastShortfall = lastShortfall;
    const { uid } = facts;
    const endsAt = entry.limited ? endOf(wrapper, gang, now) : undefined;
    return {
      entry,
      grantVersion,
      uid,
      rank: entry.rank,
      groups: grant ? pinGroups(gang.groups, grant.spec) : gang.groups,
      shape: grant ? uid : gang.shape,
      weight: gang.weight,
      since: facts.queuedAt,
      limitMs: endsAt && endsAt - now,
      preemptsBelow: gang.preemptsBelow,
      hasMachines: grant !== undefined,
      lastShortfall: entry.lastShortfall?.cause,
    };
  }

  #carryOut(candidate: Candidate, turn: Turn, pass: Pass): void {
    const { entry, groups, hasMachines, grantVersion } = candidate;
    const { now, settings } = pass;
    const start = (verdict: Verdict & { action: "dispatch" }): void => {
      this.#record(entry, verdict);
      this.#waiting.delete(entry);
      this.#use.set(entry.rank.namespace, entry.key, entry.gang.weight);
      this.#assumed.add(entry, groups, "assignments" in turn ? turn.assignments : [], now);
      entry.lastShortfall = undefined;
    };
    if ("assignments" in turn) {
      start({ action: "dispatch", placement: hasMachines ? "Machines" : "Cluster", avoid: turn.avoid });
      return;
    }
    const { cause } = turn;
    // These causes are not remembered, because a reservation or a quota can go away without any node gaining room.
    if (cause.reason === "BehindReservation" || !lacksRoom(cause.reason)) entry.lastShortfall = undefined;
    else if (cause !== entry.lastShortfall?.cause) entry.lastShortfall = { cause, at: now, grant: grantVersion };
    if (entry.lastShortfall) pass.dueAt = Math.min(pass.dueAt, entry.lastShortfall.at + settings.backoffTime);

    const failure = lacksRoom(cause.reason) ? lastFailure(this.#cache, entry.facts) : undefined;
    const mayScale = settings.externalAutoscaler && lacksRoom(cause.reason) && !hasMachines && !failure;
    const turnAt = mayScale && this.#scaling.size === 0 ? autoscalerTurnAt(entry.wrapper, settings) : Infinity;
    if (turnAt <= now) {
      start({ action: "dispatch", placement: "Autoscaler", avoid: [] });
      this.#scaling.add(entry.key);
    } else {
      pass.dueAt = Math.min(pass.dueAt, turnAt);
      this.#record(entry, { action: "wait", cause: failure ?? cause });
    }
  }

  #record({ key, subject, gang, rank }: Entry, verdict: Verdict): void {
    const { decisions } = this.#shared;
    const before = decisions.about(key, subject);
    const repeats = before && "cause" in before && "cause" in verdict && sameJson(before.cause, verdict.cause);
    if (!repeats) decisions.set(key, { ...verdict, subject, priority: rank.priority, total: gang.total });
  }
}
