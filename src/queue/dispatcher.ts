// Decides, one wrapper at a time, which may start. It writes nothing itself: see decisions.ts.
import { hasFinished } from "../api/appwrapper.js";
import { isEnding, isReady, type MachineGrant } from "../api/machine-grant.js";
import { ResourceQuotas } from "../api/quota.js";
import { type Cause, identityOf, type Placement, placementOf } from "../api/reasons.js";
import { isDeleting, type Stored } from "../kube/objects.js";
import { demandDigest, type PodGroup, podCount, remainingAfter } from "../placement/demand.js";
import { type NodeRoom, podsThatFit } from "../placement/node-fit.js";
import { byRank, type Rank, rankOf } from "../placement/order.js";
import { pinGroups } from "../placement/pinning.js";
import { quotaShortfall } from "../placement/quota.js";
import { INSUFFICIENT } from "../placement/shortfall.js";
import { withZones } from "../placement/zone-room.js";
import { type CacheReader, type Context, type Result, requeueAt } from "../runtime/index.js";
import { breather } from "../support/async.js";
import { backoffDelay } from "../support/backoff.js";
import { getOrCreate } from "../support/collections.js";
import { sameJson } from "../support/json.js";
import type { KindResolver } from "./allow-list.js";
import { type Decisions, subjectOf, type Verdict } from "./decisions.js";
import { type Gang, gangOf, vet } from "./gangs.js";
import { deadlineOf, pastDeadline } from "./progress.js";
import { mayRun, UNREVIEWED, type WrapperMarks } from "./review.js";
import { Room } from "./room.js";
import type { QueueSettings } from "./settings.js";
import { dispatchedAt, STEPS } from "./status.js";
import { AccessChecks, grantOf, NodeView, podsByNode, podsOf, Topologies, type Wrapper, Wrappers } from "./views.js";

/** Room stays promised this long to pods that their controller has not created. They may never come. */
const PROMISE_MS = 5 * 60_000;
/** The longest that a pass spends on reasons that are merely old. */
const REFRESH_MS = 20;

interface Entry {
  readonly key: string;
  readonly subject: string;
  readonly gang: Gang;
  wrapper: Wrapper;
  rank: Rank;
  /** Whether a webhook has checked its author. */
  reviewed?: boolean;
  /** The allow-list that it passed. */
  vetted?: readonly string[];
  /** The last failure to place it, which stands until a node gains room for one of its pods. */
  misfit?: { readonly cause: Cause; readonly at: number; readonly grant: string | undefined };
}

/** A dispatched wrapper whose pods are not all bound. */
interface Starter {
  readonly namespace: string | undefined;
  /** Pods that do not exist yet, which a ResourceQuota does not count. */
  readonly uncreated: readonly PodGroup[];
  readonly expiresAt: number;
}

interface Pass {
  readonly context: Context;
  readonly settings: QueueSettings;
  readonly now: number;
  readonly grown: readonly NodeRoom[];
  /** Room only shrinks during a pass, so a shape that did not fit need not be tried again. */
  readonly misfits: Set<string>;
  readonly refreshUntil: number;
  dueAt: number;
}

export class Dispatcher {
  /** What has changed since the last pass. */
  readonly dirty = { nodes: new Set<string>(), wrappers: new Set<string>() };
  readonly #decisions: Decisions;
  readonly #kinds: KindResolver;
  readonly #marks: WrapperMarks;
  readonly #room = new Room();
  readonly #entries = new Map<string, Entry>();
  readonly #waiting = new Set<Entry>();
  readonly #starters = new Map<string, Starter>();
  /** Wrappers that wait for an autoscaler's nodes. */
  readonly #scaling = new Set<string>();

  constructor(decisions: Decisions, kinds: KindResolver, marks: WrapperMarks) {
    this.#decisions = decisions;
    this.#kinds = kinds;
    this.#marks = marks;
  }

  async pass(context: Context, settings: QueueSettings): Promise<Result> {
    const { cache } = context;
    const now = Date.now();
    const breathe = breather(context.signal);
    for (const [key, { expiresAt }] of this.#starters) if (expiresAt <= now) this.dirty.wrappers.add(key);
    // A pod that is bound meanwhile must reach its node before it leaves its promise, or it would count nowhere.
    for (const key of [...this.dirty.wrappers]) {
      this.dirty.wrappers.delete(key);
      this.#track(cache, key, now);
      await breathe();
    }
    for (const name of this.dirty.nodes) {
      this.dirty.nodes.delete(name);
      const [node, pods] = [cache.get(NodeView, name), cache.lookup(podsByNode, name)];
      const zoned = node && withZones(node, cache.get(Topologies, name), pods);
      this.#room.setNode(
        name,
        zoned,
        pods.map(({ requests }) => requests),
      );
      await breathe();
    }

    const dueAt = [...this.#starters.values()].reduce((at, { expiresAt }) => Math.min(at, expiresAt), Infinity);
    const refreshUntil = performance.now() + REFRESH_MS;
    const pass: Pass = { context, settings, now, dueAt, refreshUntil, grown: this.#room.settle(), misfits: new Set() };
    if (settings.dynamicPriority) for (const entry of this.#waiting) entry.rank = rankOf(entry.wrapper, now);
    for (const entry of [...this.#waiting].sort((a, b) => byRank(a.rank, b.rank))) {
      this.#record(entry, await this.#decide(entry, pass), pass);
      await breathe();
    }
    return requeueAt(pass.dueAt);
  }

  /** Brings one wrapper's place in the queue, or its promise, up to date. */
  #track(cache: CacheReader, key: string, now: number): void {
    const wrapper = cache.get(Wrappers, key);
    const live = wrapper && !isDeleting(wrapper) && !hasFinished(wrapper) ? wrapper : undefined;
    const known = this.#entries.get(key);
    if (known && known.subject !== (live && subjectOf(live))) this.#forget(key);
    if (!live) return void this.#decisions.forget(key);

    const isNew = !this.#entries.has(key);
    const entry = getOrCreate(this.#entries, key, () => {
      return { key, subject: subjectOf(live), gang: gangOf(cache, live), wrapper: live, rank: rankOf(live) };
    });
    entry.wrapper = live;
    entry.reviewed ||= mayRun(this.#marks, cache, live);
    const decision = this.#decisions.get(live);
    const decided = decision?.action === "dispatch" ? decision.placement : undefined;
    if (!live.status?.canrun && !decided) return void this.#waiting.add(entry);

    this.#waiting.delete(entry);
    const placement = live.status?.canrun ? placementOf(live) : decided;
    if (placement === "Autoscaler") this.#scaling.add(key);
    else this.#scaling.delete(key);
    if (placement && (isNew || this.#starters.has(key))) this.#renewPromise(cache, entry, placement, now);
  }

  #renewPromise(cache: CacheReader, { key, wrapper, gang }: Entry, placement: Placement, now: number): void {
    const grant = placement === "Machines" ? grantOf(cache, wrapper) : undefined;
    const groups = grant ? pinGroups(gang.groups, grant.spec) : gang.groups;
    const pods = podsOf(cache, wrapper);
    const bound = pods.filter(({ node, ended }) => node || ended);
    const remaining = (present: typeof pods): PodGroup[] =>
      remainingAfter(
        groups,
        present.map(({ requests }) => requests),
      );
    const until = (wrapper.status?.canrun ? dispatchedAt(wrapper) : now) + PROMISE_MS;
    const unbound = now < until || bound.length < pods.length ? remaining(bound) : [];
    this.#room.promise(identityOf(wrapper), unbound);
    if (unbound.length === 0) return void this.#starters.delete(key);
    const { namespace } = wrapper.metadata;
    this.#starters.set(key, { namespace, uncreated: remaining(pods), expiresAt: now < until ? until : Infinity });
  }

  /** Drops all that was worked out about a wrapper. */
  #forget(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    this.#room.withdraw(identityOf(entry.wrapper));
    this.#waiting.delete(entry);
    for (const index of [this.#entries, this.#starters, this.#scaling]) index.delete(key);
  }

  async #decide(entry: Entry, pass: Pass): Promise<Verdict> {
    const { wrapper, gang } = entry;
    const { context, settings, now } = pass;
    const { cache, client } = context;
    const { allowedKinds, backoffTime } = settings;
    if (entry.vetted !== allowedKinds) {
      const cause = await vet(wrapper, gang, { client, kinds: this.#kinds, allowedKinds });
      if (cause?.reason === "InvalidWrapper") return { action: "fail", cause };
      if (cause) pass.dueAt = Math.min(pass.dueAt, now + backoffTime);
      if (cause) return wait(entry, cause);
      entry.vetted = allowedKinds;
    }
    if (now >= deadlineOf(wrapper)) return { action: "fail", cause: pastDeadline(wrapper) };
    pass.dueAt = Math.min(pass.dueAt, deadlineOf(wrapper));

    const grant = grantOf(cache, wrapper);
    const { release } = grant?.spec ?? {};
    if (release?.final) return { action: "fail", cause: { reason: "MachinesFailed", message: release.message } };
    if (cache.list(AccessChecks).length === 0) return wait(entry, NO_ACCESS_CHECK);
    if (!entry.reviewed) return wait(entry, UNREVIEWED);
    const overQuota = this.#quotaShortfall(cache, entry);
    if (overQuota) return wait(entry, overQuota);

    const held = grant && !isEnding(grant) ? grant : undefined;
    if (held && (!isReady(held) || held.spec.demand !== demandDigest(wrapper))) return wait(entry, MACHINES_PENDING);
    const cause = this.#place(entry, held, pass);
    if (!cause) return { action: "dispatch", placement: held ? "Machines" : "Cluster" };
    // Between attempts, the reason why the last one failed says more than the lack of room.
    if (release?.retryAt || release?.untilEdited) {
      return { action: "wait", cause: { reason: "WaitingForMachines", message: `${INSUFFICIENT} ${release.message}` } };
    }
    if (!settings.externalAutoscaler || held || this.#scaling.size > 0) return { action: "wait", cause };

    const turnAt = nextAutoscalerTurn(wrapper, backoffTime);
    if (turnAt <= now) return { action: "dispatch", placement: "Autoscaler" };
    pass.dueAt = Math.min(pass.dueAt, turnAt);
    return { action: "wait", cause };
  }

  #quotaShortfall(cache: CacheReader, { wrapper, gang }: Entry): Cause | undefined {
    const { namespace } = wrapper.metadata;
    const quotas = cache.list(ResourceQuotas, namespace);
    if (quotas.length === 0) return undefined;
    const promised = [...this.#starters.values()].flatMap((other) =>
      other.namespace === namespace ? other.uncreated : [],
    );
    return quotaShortfall(gang.groups, quotas, promised);
  }

  /** Promises room to the gang, or says why not. */
  #place(entry: Entry, grant: Stored<MachineGrant> | undefined, pass: Pass): Cause | undefined {
    const { gang, misfit, wrapper } = entry;
    const uid = identityOf(wrapper);
    const groups = grant ? pinGroups(gang.groups, grant.spec) : gang.groups;
    const version = grant?.metadata.resourceVersion;
    if (misfit && misfit.grant === version) {
      const refreshAt = misfit.at + pass.settings.backoffTime;
      const refresh = refreshAt <= pass.now && performance.now() < pass.refreshUntil;
      const hopeless = !grant && pass.misfits.has(gang.shape);
      const hopeful = !hopeless && pass.grown.some((room) => groups.some((group) => podsThatFit(group, room, uid) > 0));
      if (!hopeful && !refresh) {
        pass.dueAt = Math.min(pass.dueAt, refreshAt);
        return misfit.cause;
      }
    }
    const fit = this.#room.admit(uid, groups);
    if ("seats" in fit) return undefined;
    if (!grant) pass.misfits.add(gang.shape);
    entry.misfit = { cause: fit.shortfall, at: pass.now, grant: version };
    pass.dueAt = Math.min(pass.dueAt, pass.now + pass.settings.backoffTime);
    return fit.shortfall;
  }

  #record(entry: Entry, verdict: Verdict, { now }: Pass): void {
    const { key, subject, wrapper, gang, rank } = entry;
    const before = this.#decisions.get(wrapper);
    const repeats = before && "cause" in before && "cause" in verdict && sameJson(before.cause, verdict.cause);
    if (!repeats) this.#decisions.set(key, { ...verdict, subject, priority: rank.priority, total: gang.total });
    if (verdict.action !== "dispatch") return;

    this.#waiting.delete(entry);
    if (verdict.placement === "Autoscaler") {
      this.#scaling.add(key);
      this.#room.promise(identityOf(wrapper), gang.groups);
    }
    if (podCount(gang.groups) === 0) return;
    const { namespace } = wrapper.metadata;
    this.#starters.set(key, { namespace, uncreated: gang.groups, expiresAt: now + PROMISE_MS });
  }
}

const NO_ACCESS_CHECK: Cause = {
  reason: "AccessCheckMissing",
  message: "Nothing is dispatched until an administrator installs the ValidatingWebhookConfiguration slipway-queue.",
};

const MACHINES_PENDING: Cause = {
  reason: "WaitingForMachines",
  message: `${INSUFFICIENT} Waiting for all of its machines to join.`,
};

/** A wait for something other than room. Room may grow unseen meanwhile, so an earlier misfit no longer stands. */
function wait(entry: Entry, cause: Cause): Verdict {
  entry.misfit = undefined;
  return { action: "wait", cause };
}

/** A wrapper that the autoscaler could not serve lets others have a turn first. */
function nextAutoscalerTurn({ status }: Wrapper, backoffMs: number): number {
  const requeued = status?.conditions?.find(({ reason }) => reason === STEPS.preempted.reason);
  if (!requeued?.lastTransitionMicroTime) return 0;
  const delay = backoffDelay({ firstMs: backoffMs, maxMs: 64 * backoffMs }, status?.numberOfRequeueings || 1);
  return Date.parse(requeued.lastTransitionMicroTime) + delay;
}
