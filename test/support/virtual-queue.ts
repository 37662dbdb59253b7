// A cluster of GPU nodes in virtual time around `schedule`.
import { groupFrom } from "../../src/placement/demand.js";
import { UseTracker } from "../../src/queue/controllers/use-tracker.js";
import { schedule } from "../../src/queue/plan/schedule.js";
import { NO_MEMO } from "../../src/queue/plan/types.js";
import { GPU, podTemplate } from "./wrappers.js";

export const MINUTE = 60_000;

export class VirtualQueue {
  readonly start = Date.parse("2030-01-01T00:00:00Z");
  now = this.start;
  memo = NO_MEMO;
  waiting = [];
  pods = [];
  readonly started = [];
  readonly causes = new Map();
  /** For each gang that got a reservation, when the pods that were then on its nodes really end. */
  readonly reservedUntil = new Map();
  overbooked = false;
  readonly #use = new UseTracker([]);
  readonly #gpus;
  readonly #options;
  #serial = 0;

  /** `gpus` has one entry for each node. */
  constructor(gpus, { timeout = 30 * MINUTE, caps = {} } = {}) {
    this.#gpus = gpus;
    this.#options = { timeout, caps };
  }

  /** It runs for `minutes`, and says that it will end after `limit`. */
  submit(
    uid,
    { namespace = "team", priority = 0, pods = 1, gpus = 1, minutes = 1, limit, node, hasMachines } = {} as never,
  ) {
    const template = podTemplate({ [GPU]: gpus }, node ? { nodeSelector: { node } } : {});
    this.waiting.push({
      uid,
      minutes,
      hasMachines,
      rank: { namespace, priority, createdAt: this.#serial++, key: uid },
      groups: [groupFrom({ name: uid, count: pods, template, field: "" })],
      shape: `${pods} ${gpus} ${node} ${hasMachines}`,
      weight: pods * gpus,
      since: this.now,
      limitMs: limit && limit * MINUTE,
      preemptsBelow: 0,
    });
    return this;
  }

  room() {
    const on = (name) => this.pods.filter(({ node }) => node === name);
    const nodes = this.#gpus.map((gpus, index) => {
      const name = `n${index}`;
      const left = gpus - on(name).reduce((used, pod) => used + pod.gpus, 0);
      this.overbooked ||= left < 0;
      const allocatable = { [GPU]: gpus * 1000, pods: 110_000 };
      return {
        node: { metadata: { name, labels: { node: name } }, usable: true, taints: [], allocatable },
        free: { [GPU]: left * 1000, pods: 110_000 },
        lowestPriority: Math.min(...on(name).map(({ kind, priority }) => (kind === "other" ? priority : Infinity))),
      };
    });
    return {
      nodes,
      grown: nodes,
      occupantsOf: (name) => on(name).map((pod) => ({ ...pod, requests: { [GPU]: pod.gpus * 1000 } })),
      quotasOf: () => ({ quotas: [], assumed: [] }),
      standingOf: (namespace) => ({
        use: this.#use.of(namespace, this.now),
        priorityCap: this.#options.caps[namespace],
      }),
      reservationTimeout: this.#options.timeout,
      memo: this.memo,
    };
  }

  run(minutes) {
    for (let half = 0; half < 2 * minutes; half++) this.#step();
    return this;
  }

  #step() {
    const { now } = this;
    for (const { uid, namespace, leavesAt } of this.pods) if (leavesAt <= now) this.#use.set(namespace, uid, 0);
    this.pods = this.pods.filter(({ leavesAt }) => !(leavesAt <= now));
    this.#use.settle(now);
    const { turns, memo } = schedule(this.waiting, this.room(), now);
    this.memo = memo;
    for (const [waiter, turn] of turns as Map<never, never>) {
      const { uid, rank, minutes, limitMs, weight } = waiter;
      this.causes.set(uid, turn.cause?.reason);
      if (turn.cause) continue;
      this.waiting = this.waiting.filter((other) => other !== waiter);
      this.started.push({ uid, minute: (now - this.start) / MINUTE, ...turn });
      this.#use.set(rank.namespace, uid, weight);
      const times = { endsAt: limitMs && now + limitMs, leavesAt: now + minutes * MINUTE };
      for (const { node, requests, count } of turn.assignments) {
        const gpus = (count * requests[GPU]) / 1000;
        this.pods.push({ uid, namespace: rank.namespace, node, gpus, kind: "queued", priority: 0, ...times });
      }
    }
    for (const { uid, assignments } of memo.reservations.filter(({ uid }) => !this.reservedUntil.has(uid))) {
      const inTheWay = this.pods.filter(({ node }) => assignments.some((assignment) => assignment.node === node));
      this.reservedUntil.set(uid, Math.max(...inTheWay.map(({ leavesAt }) => leavesAt)));
    }
    this.#use.settle(now);
    this.now += MINUTE / 2;
  }
}
