// Replays jobs through the real `schedule` and `allocate`, jumping from one event to the next in virtual time.

import { capacitySettings } from "../../src/capacity/backends/registry.js";
import { allocate } from "../../src/capacity/plan/allocate.js";
import { bind, goalOf } from "../../src/capacity/plan/binding.js";

import { costOf } from "../../src/capacity/usage/cost.js";
import { usageOf } from "../../src/capacity/usage/rows.js";
import { timestamp } from "../../src/kube/time.js";
import { addTo } from "../../src/placement/amounts.js";
import { pinGroups } from "../../src/placement/pinning.js";
import { schedule } from "../../src/queue/plan/schedule.js";
import { NO_MEMO } from "../../src/queue/plan/types.js";
import { BOOT_MS, type Job, OFFERS, STOP_MS, type Tally } from "./jobs.js";

const [OWNER, POOL] = ["slipway.dev/owner", "slipway.dev/pool"];
const NO_DAEMONSETS = [];

export function replay(jobs: readonly Job[], settings: object): Tally & { recorded: number } {
  return new Replay(jobs, settings).run();
}

class Replay {
  readonly tally = { money: 0, paidMs: 0, usedMs: 0, waits: [], recorded: 0 };
  readonly needs = new Map();
  readonly grants = new Map();
  readonly claims = new Map();
  /** The cloud's machines, by the name of their claim. */
  readonly cloud = new Map();
  readonly nodes = new Map();
  readonly coming;
  readonly settings;
  pods = [];
  now: number;
  serial = 0;

  constructor(jobs, settings) {
    this.coming = jobs.toReversed();
    this.settings = capacitySettings.parse({ maxMachines: 10_000, ...settings });
    this.now = jobs[0].submitAt;
  }

  run() {
    while (Number.isFinite(this.now)) {
      this.runJobs();
      let [dueAt, changed] = [0, true];
      while (changed) {
        for (const claim of this.claims.values()) this.runCloud(claim);
        this.dispatch();
        ({ dueAt, changed } = this.runAllocator());
      }
      const machines = [...this.cloud.values()].flat();
      const times = [
        this.coming.at(-1)?.submitAt,
        ...this.pods.map(({ endsAt }) => endsAt),
        ...machines.map(({ readyAt, goneAt }) => goneAt ?? readyAt),
        dueAt,
      ];
      this.now = Math.min(...times.filter((time) => time > this.now));
    }
    if (this.needs.size + this.claims.size > 0) throw new Error(`${this.needs.size} jobs never ran`);
    return this.tally;
  }

  runJobs() {
    for (const { pin, endsAt } of this.pods) if (endsAt <= this.now) this.needs.delete(pin.owner);
    this.pods = this.pods.filter(({ endsAt }) => endsAt > this.now);
    while (this.coming.at(-1)?.submitAt <= this.now) {
      const job = this.coming.pop();
      const { namespace, submitAt, group } = job;
      const uid = `job-${this.serial++}`;
      const owner = { apiVersion: "v1", kind: "Job", namespace, name: uid, uid, createdAt: timestamp(submitAt) };
      const rank = { namespace, priority: 0, createdAt: submitAt, key: uid };
      this.needs.set(uid, { owner, rank, stage: "wanting", demand: "", groups: [group], job });
    }
  }

  /** The cluster has no nodes but the bought ones, so only a gang whose machines are ready is worth a turn. */
  dispatch() {
    const waiting = [...this.needs.values()].flatMap(({ owner: { uid }, stage, rank, groups }) => {
      const { spec } = this.grants.get(uid) ?? {};
      if (stage !== "wanting" || !spec?.readyAt) return [];
      const facts = { shape: uid, weight: 1, since: rank.createdAt, preemptsBelow: 0, hasMachines: true };
      return { uid, rank, groups: pinGroups(groups, spec), ...facts };
    });
    if (waiting.length === 0) return;
    const nodes = [...this.nodes].map(([name, { labels, allocatable }]) => {
      const free = { ...allocatable };
      for (const pod of this.pods) if (pod.node === name) addTo(free, pod.requests, -1);
      return { node: { metadata: { name, labels }, usable: true, taints: [], allocatable }, free, lowestPriority: 0 };
    });
    const room = {
      nodes,
      grown: nodes,
      occupantsOf: () => [],
      quotasOf: () => ({ quotas: [], assumed: [] }),
      standingOf: () => ({ use: 0 }),
      reservationTimeout: 3_600_000,
      memo: NO_MEMO,
    };
    for (const [{ uid }, { assignments }] of schedule(waiting, room, this.now).turns) {
      if (!assignments) continue;
      const need = this.needs.get(uid);
      const { namespace, runMs, submitAt, group } = need.job;
      this.needs.set(uid, { ...need, stage: "using", groups: [{ ...group, size: group.count }] });
      this.tally.waits.push(this.now - submitAt);
      this.tally.usedMs += runMs * new Set(assignments.map(({ node }) => node)).size;
      for (const { node, requests, count } of assignments) {
        const pin = { owner: uid, pool: this.nodes.get(node).labels[POOL], template: "" };
        const pod = { namespace, node, requests, activity: "running", pin, endsAt: this.now + runMs };
        this.pods.push(...Array.from({ length: count }, () => pod));
      }
    }
  }

  runAllocator() {
    const { settings, nodes, pods } = this;
    const [needs, grants, claims] = [this.needs, this.grants, this.claims].map((all) => [...all.values()]);
    const fixed = { offers: OFFERS, daemonSets: NO_DAEMONSETS, unknown: new Set(), namespaces: new Map() };
    const { outcomes, spares, dueAt } = allocate({ settings, needs, grants, claims, nodes, pods, ...fixed }, this.now);
    const changes = [...outcomes.flatMap((outcome) => outcome.changes), ...spares];
    let changed = false;
    for (const { claim, records } of changes) {
      for (const [index, record] of records) {
        const before = claim.spec.machines[index];
        changed ||= record.holder !== before.holder || record.release !== before.release;
        claim.spec.machines[index] = record;
      }
    }
    for (const { owner, grant, purchases } of outcomes) {
      changed ||= purchases.length > 0 || grant?.readyAt !== this.grants.get(owner.uid)?.spec.readyAt;
      if (grant) this.grants.set(owner.uid, { spec: grant });
      else this.grants.delete(owner.uid);
      for (const { name, spec } of purchases) this.claims.set(name, { metadata: { name }, spec });
    }
    return { dueAt, changed };
  }

  runCloud(claim) {
    const { name } = claim.metadata;
    const { offer, machines: records } = claim.spec;
    const { count, remove } = goalOf(claim);
    const order = () => ({ name: `m${this.serial++}`, orderedAt: this.now, readyAt: this.now + BOOT_MS });
    const all = this.cloud.get(name) ?? records.map(order);
    for (const machine of all) {
      if (count === 0 || remove.includes(machine.name)) machine.goneAt ??= this.now + STOP_MS;
      if (!(machine.goneAt <= this.now)) continue;
      this.nodes.delete(machine.name);
      this.tally.paidMs += machine.goneAt - machine.orderedAt;
      this.tally.money += ((machine.goneAt - machine.orderedAt) / 3_600_000) * offer.price.perHour;
    }
    const left = all.filter(({ goneAt }) => !(goneAt <= this.now));
    this.cloud.set(name, left);
    const machines = left.map(({ name: id, readyAt, goneAt }) => {
      return { name: id, node: readyAt <= this.now ? id : undefined, deleting: goneAt !== undefined };
    });
    const progress = left.length === 0 ? "gone" : "accepted";
    const observed = bind(claim, { machines, progress }, timestamp(this.now));
    claim.status = { reason: "MachinesReady", message: "", releaseAccepted: count === 0, machines: observed };
    for (const [index, { node }] of observed.entries()) {
      const { holder } = records[index];
      const labels = { ...offer.node.labels, [OWNER]: holder?.owner.uid, [POOL]: holder?.pool };
      if (node) this.nodes.set(node, { ...offer.node, labels, ready: true, cordoned: false });
    }
    if (progress !== "gone") return;
    this.tally.recorded += costOf(usageOf(claim)).cost;
    this.claims.delete(name);
    this.cloud.delete(name);
  }
}
