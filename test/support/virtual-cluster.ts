// A cluster in virtual time around `allocate`: a cloud, a scheduler and workloads that share no logic with it.

import { capacitySettings } from "../../src/capacity/backends/registry.js";
import { offerFrom } from "../../src/capacity/offers/predict.js";
import { allocate } from "../../src/capacity/plan/allocate.js";
import { bind, goalOf } from "../../src/capacity/plan/binding.js";

import { spendingOf } from "../../src/capacity/usage/cost.js";
import { usageOf } from "../../src/capacity/usage/rows.js";
import { timestamp } from "../../src/kube/time.js";
import { groupFrom } from "../../src/placement/demand.js";
import { podTemplate } from "./wrappers.js";

export const MINUTE = 60_000;
export const ZONE = "topology.kubernetes.io/zone";

/** An offer of a type from the shipped table, unless `size` says otherwise. */
export function offer(type, { zone = "a", settings = {}, sample = undefined, ...source } = {}) {
  const given = {
    backend: { type: "Test" },
    source: `${type}-${zone}`,
    revision: "1",
    type,
    zone,
    market: "on-demand",
  };
  const rest = { removable: true, size: {}, labels: {}, taints: [], set: { name: type, managed: false }, ...source };
  return offerFrom(
    { ...given, ...rest } as never,
    { ...capacitySettings.parse(settings), strategy: "duplicate" },
    sample,
  );
}

/** A pod group as an owner hands it to the allocator. */
export function group(count, requests, { index = 0, type = undefined, market = "on-demand", ...spec } = {}) {
  const template = { metadata: { labels: { app: `g${index}` } }, ...podTemplate(requests, spec) };
  return { ...groupFrom({ name: `group ${index}`, count, template, field: "" }), index, type, market } as never;
}

export class VirtualCluster {
  now = Date.parse("2030-01-01T00:00:00Z");
  offers;
  settings;
  bootMs = 4 * MINUTE;
  stopMs = MINUTE;
  /** Sources whose machines fail to launch. */
  readonly soldOut = new Set<string>();
  readonly workloads = new Map();
  readonly grants = new Map();
  readonly claims = new Map();
  /** The cloud's machines, by name. Each is its own Node once it has booted. */
  readonly machines = new Map();
  readonly unknown = new Set<string>();
  readonly events = [];
  /** The rows of the claims that have ended. */
  readonly ledger = [];
  readonly namespaces = new Map();
  paused = undefined;
  /** By the cloud's own count. */
  machineSeconds = 0;
  pods = [];
  /** Pods of no workload, which stay where they are. */
  strangers = [];
  bought = 0;
  #serial = 0;

  constructor(offers, settings = {}) {
    this.offers = offers;
    this.settings = capacitySettings.parse(settings);
  }

  /** `activity` is what its pods do once they are bound. `minutes` ends it after it has run that long. */
  submit(uid, groups, { namespace = "team", activity = "running", minutes = Number.POSITIVE_INFINITY, ...need } = {}) {
    const owner = { apiVersion: "v1", kind: "Test", namespace, name: uid, uid, createdAt: timestamp(this.now) };
    const rank = { namespace, priority: 0, createdAt: this.now, key: uid };
    const workload = {
      owner,
      rank,
      groups,
      activity,
      minutes,
      need,
      stage: "wanting",
      image: "1",
      sizes: groups.map(({ count }) => count),
    };
    this.workloads.set(uid, workload);
    return workload;
  }

  /** The machines that the cloud runs for a workload and has not been told to remove. */
  held(uid) {
    return [...this.machines.values()].filter(({ holder, goneAt }) => holder?.owner.uid === uid && !goneAt);
  }

  running(uid) {
    return this.pods.filter(({ pin, activity }) => pin.owner === uid && activity === "running");
  }

  usage() {
    return [...this.ledger, ...[...this.claims.values()].flatMap(usageOf)];
  }

  snapshot() {
    const needs = [...this.workloads.values()].map(
      ({ owner, rank, stage, groups, sizes, image, need, sizeUnknown }) => {
        const sized = groups.map((one, at) => ({
          ...one,
          size: stage === "using" && !sizeUnknown ? sizes[at] : undefined,
        }));
        return { owner, rank, stage, demand: image, groups: sized, pinned: stage === "using", ...need };
      },
    );
    const booted = [...this.machines.values()].filter(({ node }) => node);
    const namespaces = new Map(
      [...this.workloads.values()].map(({ owner: { namespace } }) => {
        const own = this.settings.namespaces[namespace]?.budget
          ? this.usage().filter((row) => row.namespace === namespace)
          : [];
        return [namespace, { spending: spendingOf(own, this.now), ...this.namespaces.get(namespace) }];
      }),
    );
    return structuredClone({
      namespaces,
      paused: this.paused,
      settings: this.settings,
      needs: needs.filter(({ owner }) => !this.unknown.has(owner.uid)),
      grants: [...this.grants.values()],
      claims: [...this.claims.values()],
      unknown: this.unknown,
      offers: this.offers,
      daemonSets: [],
      nodes: new Map(booted.map(({ name, node }) => [name, node])),
      pods: [...this.pods, ...this.strangers],
    });
  }

  /** One pass of the operator, which dies after `writes` writes, and then half a minute of the world. */
  step(writes = Number.POSITIVE_INFINITY) {
    const plan = allocate(this.snapshot(), this.now);
    let left = writes;
    const write = (apply) => left-- > 0 && apply();
    const change = ({ claim, records }) => {
      for (const [index, record] of records) this.claims.get(claim.metadata.name).spec.machines[index] = record;
    };
    for (const { owner, grant, status, summary, changes, purchases, notices } of plan.outcomes) {
      const { uid } = owner;
      if (grant) write(() => this.grants.set(uid, { metadata: { name: uid }, spec: structuredClone(grant), status }));
      for (const one of changes) write(() => change(one));
      for (const { name, spec } of purchases)
        write(() => this.claims.set(name, { metadata: { name }, spec: structuredClone(spec) }));
      if (!grant) write(() => this.grants.delete(uid));
      this.events.push(...notices.map((notice) => ({ uid, ...notice })));
      if (this.workloads.has(uid)) this.workloads.get(uid).summary = summary;
    }
    for (const one of plan.spares) write(() => change(one));
    for (const claim of this.claims.values()) this.#runCloud(claim);
    for (const workload of this.workloads.values()) this.#runWorkload(workload);
    this.pods = this.pods.filter(({ pin }) => this.workloads.get(pin.owner)?.stage === "using");
    this.now += MINUTE / 2;
    this.machineSeconds += 30 * [...this.machines.values()].filter(({ failure }) => !failure).length;
    return plan;
  }

  run(minutes) {
    for (let half = 0; half < 2 * minutes; half++) this.step();
    return this;
  }

  #runCloud(claim) {
    const { name } = claim.metadata;
    const { offer: bought, machines: entries } = claim.spec;
    const { count, keep, remove } = goalOf(claim);
    const own = () => [...this.machines.values()].filter((machine) => machine.claim === name);
    const live = () => own().filter(({ goneAt }) => !goneAt);
    const order = (machine) => (remove.includes(machine.name) ? 0 : keep.includes(machine.name) ? 2 : 1);
    for (const machine of live().sort((a, b) => order(a) - order(b))) {
      if (live().length > count || order(machine) === 0) machine.goneAt = this.now + (machine.node ? this.stopMs : 1);
    }
    while (live().length < count) {
      const failure = this.soldOut.has(bought.source) ? "sold out" : undefined;
      const machine = { name: `m${this.#serial++}`, claim: name, offer: bought, holder: entries[0].holder, failure };
      this.machines.set(machine.name, { ...machine, bootAt: this.now + this.bootMs });
      this.bought++;
    }
    for (const machine of own()) {
      if (machine.goneAt <= this.now) this.machines.delete(machine.name);
      if (machine.bootAt > this.now || machine.failure || machine.booted) continue;
      Object.assign(machine, { booted: true, node: { ...structuredClone(bought.node), ready: true, cordoned: false } });
    }
    const machines = own().map(({ name: id, booted, failure, goneAt }) => ({
      name: id,
      node: booted ? id : undefined,
      failure,
      deleting: Boolean(goneAt),
    }));
    const progress = count === 0 && machines.length === 0 ? "gone" : "accepted";
    const observed = bind(claim, { machines, progress }, timestamp(this.now));
    claim.status = { reason: "MachinesReady", message: "", releaseAccepted: count === 0, machines: observed };
    for (const [index, { name: id }] of observed.entries()) {
      const machine = this.machines.get(id);
      if (!machine) continue;
      machine.holder = entries[index].holder;
      if (machine.node) machine.node.labels["slipway.dev/owner"] = machine.holder?.owner.uid;
    }
    if (progress !== "gone") return;
    this.ledger.push(...usageOf(claim));
    this.claims.delete(name);
  }

  #runWorkload(workload) {
    const { uid, namespace } = workload.owner;
    const grant = this.grants.get(uid)?.spec;
    if (workload.stage === "wanting" && grant?.readyAt && !grant.release)
      Object.assign(workload, { stage: "using", pools: grant.pools, since: this.now });
    if (workload.stage === "using" && grant?.release) workload.stage = "wanting";
    if (grant?.release?.final || (workload.stage === "using" && this.now >= workload.since + workload.minutes * MINUTE))
      workload.stage = "ended";
    if (workload.stage !== "using") return;

    const usable = (machine) => machine?.node?.ready && !machine.node.cordoned && !machine.goneAt;
    this.pods = this.pods.filter(
      ({ node }) => !node || usable(this.machines.get(node)) || this.machines.get(node)?.keepsPods,
    );
    // The smallest pods go first and each takes the emptiest Node, which is the order that strands the most room.
    for (const [index, one] of [...workload.groups.entries()].sort(([, a], [, b]) => a.requests.cpu - b.requests.cpu)) {
      const pool = workload.pools.find(({ podGroups }) => podGroups.includes(index)).id;
      const own = () => this.pods.filter(({ pin }) => pin.owner === uid && pin.item === String(index));
      const extra = own().slice(workload.sizes[index]);
      this.pods = this.pods.filter((pod) => !extra.includes(pod));
      while (own().length < workload.sizes[index] && !workload.makesNoPods) {
        this.pods.push({
          namespace,
          requests: one.requests,
          terminating: false,
          pin: { owner: uid, pool, item: String(index) },
        });
      }
      for (const pod of own().filter(({ node }) => !node)) {
        const on = ({ name }) => this.pods.filter(({ node }) => node === name);
        const takes = (machine) =>
          Object.entries(one.nodeSelector).every(([key, value]) => machine.node.labels[key] === value) &&
          Object.entries(one.requests).every(
            ([resource, amount]) =>
              on(machine).reduce((used, other) => used + (other.requests[resource] ?? 0), amount) <=
              machine.node.allocatable[resource],
          );
        const open = workload.activity === "unschedulable" ? [] : this.held(uid).filter(usable);
        const [best] = open
          .filter((machine) => machine.holder.pool === pool && takes(machine))
          .sort((a, b) => on(a).length - on(b).length);
        const activity = best ? workload.activity : "unschedulable";
        const problem =
          activity === "stuck" ? { pull: Boolean(workload.cannotPull), message: "it cannot run" } : undefined;
        Object.assign(pod, { node: best?.name, activity, problem, at: activity === "starting" ? this.now : undefined });
        Object.assign(pod.pin, {
          template: `${workload.image} ${index}`,
          group: best ? undefined : { ...one, count: 1 },
        });
      }
    }
  }
}
