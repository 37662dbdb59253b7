import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { group, MINUTE, offer, VirtualCluster, ZONE } from "../../../test/support/virtual-cluster.js";
import { GPU } from "../../../test/support/wrappers.js";
import { costOf } from "../usage/cost.js";
import { allocate } from "./allocate.js";

const oneGpu = { cpu: 1, [GPU]: 1 };

/** A gang of one-GPU pods that has had time to start. */
function started(pods, { settings = {}, source = {}, ...options } = {}) {
  const cluster = new VirtualCluster(
    [offer("g4dn.xlarge", source), offer("g4dn.xlarge", { ...source, zone: "b" })],
    settings,
  );
  const workload = cluster.submit("w", [group(pods, oneGpu)], options);
  cluster.run(6);
  const held = () => cluster.held("w").map(({ name }) => name);
  const setPods = (change) => cluster.pods.filter(({ node }) => node).map((pod) => Object.assign(pod, change));
  return { cluster, workload, held, setPods, first: held() };
}

describe("a request for a type that is not on offer", () => {
  it.for([
    [2999, "Waiting"],
    [3000, "Failed"],
  ])("%d ms after the second in which it was made is %s", ([ms, phase]) => {
    const cluster = new VirtualCluster([offer("m5.xlarge")]);
    cluster.submit("w", [group(1, oneGpu, { type: "g4dn.xlarge" })], { editable: true });
    const [{ summary, grant }] = allocate(cluster.snapshot(), cluster.now + ms).outcomes;
    expect(summary).toMatchObject({ phase, reason: "UnknownMachineType" });
    expect(grant?.release.untilEdited).toBe(phase === "Failed" || undefined);
  });
});

describe("after the start", () => {
  it("records the price and the time of each step, and then writes nothing", () => {
    const { cluster } = started(1);
    const [{ spec }] = cluster.claims.values();
    expect(spec.offer).toMatchObject({ market: "on-demand", price: { perHour: 0.526, origin: "list" } });
    expect(
      [spec.orderedAt, spec.machines[0].readyAt, spec.machines[0].usedAt].map((time) => time.slice(14, 19)),
    ).toEqual(["00:00", "04:30", "05:00"]);
    const before = cluster.snapshot();
    expect(cluster.run(120).snapshot()).toEqual(before);
    expect(cluster.step().dueAt).toBe(Number.POSITIVE_INFINITY);
  });

  it.each([true, false])("buys and returns just the difference (named machines can be removed: %s)", (removable) => {
    const { cluster, workload, held, first } = started(2, { source: { removable } });
    workload.sizes = [5];
    expect(cluster.run(6).running("w")).toHaveLength(5);
    workload.sizes = [2];
    cluster.run(1);
    expect([held(), cluster.bought]).toEqual([first, 5]);
  });

  it("returns all at zero, and buys again in the same attempt", () => {
    const { cluster, workload, held } = started(2);
    workload.sizes = [0];
    cluster.run(1);
    expect([held(), workload.stage]).toEqual([[], "using"]);
    cluster.run(600);
    workload.sizes = [1];
    expect(cluster.run(6).running("w")).toHaveLength(1);
    expect(workload.summary).toMatchObject({ phase: "Ready", attempt: 1 });
  });

  it.each([
    ["between two pods of a Job", { makesNoPods: true }],
    ["of a kind that does not say what it wants", { sizeUnknown: true, sizes: [0] }],
  ])("waits for idleTimeout in a gap %s", (_, change) => {
    const { cluster, workload, held, first } = started(1);
    Object.assign(workload, change);
    cluster.pods = [];
    cluster.run(29);
    expect(held()).toEqual(first);
    cluster.run(3);
    expect([held(), cluster.grants.get("w").spec.failures]).toEqual([[], 0]);
    expect(cluster.events.at(-1).message).toBe("Gave back 1 g4dn.xlarge. No pod of the workload ran there for 30m.");
  });

  it("grows only within the limits, and within what Kueue has admitted", () => {
    const limited = started(2, { settings: { maxMachines: 3 } });
    limited.workload.sizes = [9];
    expect(limited.cluster.run(60).running("w")).toHaveLength(3);
    expect(limited.workload.summary).toMatchObject({ phase: "Ready", reason: "MachineLimit" });

    const capped = started(2, { capped: true });
    capped.workload.need = { capped: true, groups: [{ ...group(2, oneGpu), size: 2 }] };
    capped.workload.sizes = [9];
    expect(capped.cluster.run(60).bought).toBe(2);
  });

  it.each([
    ["is deleted", (machine) => Object.assign(machine, { node: undefined })],
    ["stays NotReady", ({ node }) => Object.assign(node, { ready: false })],
    ["is drained", ({ node }) => Object.assign(node, { cordoned: true })],
  ])("replaces a Node that %s after its grace, in the same zone, while the rest runs on", (_, harm) => {
    const { cluster, held, first, workload } = started(2);
    harm(cluster.machines.get(first[0]));
    cluster.run(4);
    expect([held(), workload.summary.message]).toEqual([
      first,
      expect.stringContaining("1 of 2 machines ready. Node m0"),
    ]);
    expect(cluster.grants.get("w").status.awaitingMachines).toBe(true);
    expect(cluster.run(8).running("w")).toHaveLength(2);
    expect([held(), cluster.held("w")[1].offer.zone]).toEqual([[first[1], "m2"], "a"]);
  });

  it.each([
    ["is being updated", { ready: false, cordoned: true, updating: true }, false],
    ["is cordoned and still runs its pods", { cordoned: true }, true],
    ["has lost its device plugin and still runs its pods", { allocatable: { cpu: 3500 } }, true],
  ])("buys nothing for a Node that %s", (_, change, keepsPods) => {
    const { cluster, held, first } = started(1);
    Object.assign(cluster.machines.get(first[0]).node, change);
    Object.assign(cluster.machines.get(first[0]), { keepsPods });
    cluster.run(25);
    expect([held(), cluster.bought]).toEqual([first, 1]);
  });

  it.each([
    ["1", 1],
    ["2", 2],
  ])(
    "replaces a lost machine through a new claim only if its source has changed (revision %s)",
    (revision, sequence) => {
      const { cluster, first } = started(1);
      cluster.offers = cluster.offers.map((one) => ({ ...one, revision }));
      cluster.machines.delete(first[0]);
      expect(cluster.run(8).running("w")).toHaveLength(1);
      expect([cluster.held("w")[0].offer.revision, cluster.grants.get("w").spec.sequence]).toEqual([
        revision,
        sequence,
      ]);
    },
  );

  it.each(["stuck", "unschedulable"])(
    "spends its retries on pods that are %s, then buys only when they change",
    (activity) => {
      const { cluster, workload, held } = started(1, { settings: { retries: 2 } });
      workload.activity = activity;
      cluster.pods = [];
      cluster.run(600);
      expect([held(), cluster.bought, workload.stage]).toEqual([[], 3, "using"]);
      expect(workload.summary).toMatchObject({ phase: "Failed", reason: "PodsCannotRun" });
      Object.assign(workload, { activity: "running", image: "2", need: { demand: "1" } });
      expect(cluster.run(7).running("w")).toHaveLength(1);
    },
  );

  it("does not keep a machine for another namespace's pod", () => {
    const { cluster, workload, held } = started(1);
    cluster.strangers = cluster.pods.map(({ pin: _, ...pod }) => ({ ...pod, namespace: "other" }));
    cluster.pods = [];
    workload.makesNoPods = true;
    cluster.run(32);
    expect(held()).toEqual([]);
  });

  it("keeps a new machine whose pod runs, although it was cordoned before it counted as ready", () => {
    const { cluster, workload, held } = started(1);
    workload.sizes = [2];
    while (cluster.running("w").length < 2) cluster.step();
    Object.assign(cluster.machines.get("m1"), { keepsPods: true }).node.cordoned = true;
    cluster.run(60);
    expect([held(), cluster.bought]).toEqual([["m0", "m1"], 2]);
  });

  it.each([
    ["restored from a backup", 0, false],
    ["restored from a backup after its deadline", 60, false],
    ["just migrated", 0, true],
    ["just migrated after its deadline", 60, true],
  ])("keeps the machines of a claim that has no status because it was %s", (_, minutes, migrated) => {
    const { cluster, held, first } = started(2);
    const [claim] = cluster.run(minutes).claims.values();
    claim.status = undefined;
    if (migrated) {
      claim.spec.offer.node = undefined;
      claim.spec.machines = claim.spec.machines.map(({ holder }) => ({ holder }));
    }
    cluster.run(10);
    expect([held(), cluster.bought]).toEqual([first, 2]);
  });

  it("rebuilds a deleted grant from its machines", () => {
    const { cluster, held, first } = started(2);
    const { pools } = cluster.grants.get("w").spec;
    cluster.grants.clear();
    cluster.run(60);
    expect([held(), cluster.grants.get("w").spec]).toEqual([first, expect.objectContaining({ started: true, pools })]);
  });

  it("keeps the busy machines of an owner that cannot be read", () => {
    const { cluster, workload, held, first } = started(2);
    cluster.unknown.add("w");
    workload.sizes = [1];
    cluster.run(60);
    expect(held()).toEqual([first[0]]);
  });
});

describe("before the start", () => {
  it("waits for a ready Node to advertise its GPU", () => {
    const cluster = new VirtualCluster([offer("g4dn.xlarge")]);
    const workload = cluster.submit("w", [group(1, oneGpu)]);
    while (!cluster.machines.get("m0")?.node) cluster.step();
    const { allocatable } = cluster.machines.get("m0").node;
    const gpus = allocatable[GPU];
    allocatable[GPU] = 0;
    expect([cluster.run(3).pods, workload.stage]).toEqual([[], "wanting"]);
    allocatable[GPU] = gpus;
    expect(cluster.run(1).running("w")).toHaveLength(1);
  });

  it("counts a slow pull as work, up to startTimeout", () => {
    const { cluster, workload, held, first } = started(1, { activity: "starting", settings: { idleTimeout: "5m" } });
    cluster.run(28);
    expect(held()).toEqual(first);
    cluster.run(7);
    expect([held(), workload.summary.reason]).toEqual([[], "NeverStarted"]);
  });

  it("returns within minutes the machines of an image that cannot be pulled, and buys again after an edit", () => {
    const { cluster, workload, held, setPods } = started(1, { activity: "stuck", settings: { retries: 0 } });
    setPods({ problem: { pull: true, message: "no such image" } });
    cluster.run(4);
    expect([held(), workload.stage]).toEqual([[], "wanting"]);
    cluster.run(600);
    expect(workload.summary).toMatchObject({
      phase: "Failed",
      reason: "ImagePullFailed",
      message: expect.stringContaining("no such image"),
    });
    Object.assign(workload, { activity: "running", image: "2" });
    expect([cluster.run(7).running("w").length, cluster.bought]).toEqual([1, 2]);
  });

  it("gives all back when one pod of three never starts, and fails after the last retry", () => {
    const cluster = new VirtualCluster([offer("g4dn.xlarge")], { retries: 1 });
    const workload = cluster.submit("w", [group(3, oneGpu)]);
    for (let half = 0; half < 300; half++) {
      cluster.step();
      Object.assign(cluster.pods.find(({ node }) => node) ?? {}, { activity: "stuck" });
    }
    expect([workload.stage, cluster.bought, cluster.machines.size]).toEqual(["ended", 6, 0]);
  });

  it("tries another zone after a stock-out", () => {
    const cluster = new VirtualCluster([offer("g4dn.xlarge"), offer("g4dn.xlarge", { zone: "b" })]);
    cluster.soldOut.add("g4dn.xlarge-a");
    cluster.submit("w", [group(2, oneGpu)]);
    expect(cluster.run(8).running("w")).toHaveLength(2);
    expect(cluster.held("w").map(({ offer: { zone } }) => zone)).toEqual(["b", "b"]);
  });

  it("serves gangs in order, and lets a namespace over its own limit hold back no other", () => {
    const cluster = new VirtualCluster([offer("g4dn.xlarge")], {
      maxMachines: 4,
      namespaces: { small: { maxGpus: 1 } },
    });
    const ask = (uid, pods, namespace) => cluster.submit(uid, [group(pods, oneGpu)], { namespace });
    const all = [
      ask("a", 1, "small"),
      ask("b", 1, "small"),
      ask("c", 2, "x"),
      ask("d", 2, "x"),
      ask("e", 1, "x"),
      ask("f", 5, "y"),
    ];
    cluster.step();
    expect(all.map(({ summary }) => summary.reason)).toEqual([
      "Booting",
      "GpuLimit",
      "Booting",
      "MachineLimit",
      "BehindOthers",
      "AboveLimit",
    ]);
  });
});

describe("any history", () => {
  const TYPES = ["m5.xlarge", "m5.4xlarge", "g4dn.xlarge", "g4dn.12xlarge", "g5.2xlarge", "p4d.24xlarge"];
  const zone = fc.constantFrom("a", "b");
  const offers = fc.uniqueArray(fc.tuple(fc.constantFrom(...TYPES), zone), {
    minLength: 3,
    maxLength: 9,
    selector: String,
  });
  const shape = fc.record({
    count: fc.integer({ min: 1, max: 5 }),
    cpu: fc.integer({ min: 1, max: 9 }),
    gpus: fc.constantFrom(0, 0, 1, 1, 2),
    zone: fc.option(zone, { freq: 1 }),
  });
  const action = fc.record({
    name: fc.constantFrom(
      "submit",
      "submit",
      "submit",
      "end",
      "delete",
      "scale",
      "crashLoop",
      "lose",
      "notReady",
      "stockOut",
      "dropGrant",
      "wait",
    ),
    pick: fc.nat(999),
    shapes: fc.array(shape, { minLength: 1, maxLength: 3 }),
    halves: fc.constantFrom(1, 2, 6, 14, 30),
    crashAfter: fc.option(fc.nat(3), { nil: undefined }),
  });
  const history = fc.record({
    offers,
    removable: fc.boolean(),
    handOver: fc.constantFrom("namespace", "cluster", "off"),
    keepWarm: fc.constantFrom("0s", "2m"),
    maxMachines: fc.integer({ min: 4, max: 16 }),
    maxGpus: fc.integer({ min: 4, max: 24 }),
    actions: fc.array(action, { minLength: 6, maxLength: 14 }),
  });
  const IDLE_MS = 6 * MINUTE;
  const PROVISIONING_MS = 8 * MINUTE;

  function act(cluster, { name, pick, shapes }, serial) {
    const one = (all) => [...all][pick % Math.max(1, [...all].length)];
    const [workload, machine] = [one(cluster.workloads.values()), one(cluster.machines.values())];
    const groups = shapes.map(({ count, cpu, gpus, zone: where }, index) =>
      group(count, { cpu, [GPU]: gpus }, { index, nodeSelector: where && pick % 4 === 0 ? { [ZONE]: where } : {} }),
    );
    const actions = {
      submit: () => cluster.submit(`w${serial}`, groups, { namespace: `team-${pick % 2}` }),
      end: () => workload && Object.assign(workload, { stage: "ended" }),
      delete: () => cluster.workloads.delete(workload?.owner.uid),
      scale: () =>
        workload?.stage === "using" &&
        Object.assign(workload, { sizes: workload.sizes.map((_, at) => (pick >> at) % 5), harmed: true }),
      crashLoop: () => workload && Object.assign(workload, { activity: "stuck", harmed: true }),
      lose: () => machine && cluster.machines.delete(machine.name),
      notReady: () => machine?.node && Object.assign(machine.node, { ready: false }),
      stockOut: () => (pick % 2 ? cluster.soldOut.clear() : cluster.soldOut.add(one(cluster.offers).source)),
      dropGrant: () => cluster.grants.delete(workload?.owner.uid),
      wait: () => {},
    };
    actions[name]();
    const hit = cluster.workloads.get(machine?.holder?.owner.uid);
    if (hit && (name === "lose" || name === "notReady")) hit.harmed = true;
  }

  /** What must hold after every step. `lastBusy` says when each machine last ran a pod, or else joined. */
  function check(cluster, before, lastBusy) {
    const machines = [...cluster.machines.values()];
    const { maxMachines, maxGpus } = cluster.settings;
    const ordered = machines.filter(({ goneAt }) => !goneAt);
    expect(ordered.length).toBeLessThanOrEqual(maxMachines);
    expect(ordered.reduce((gpus, machine) => gpus + machine.offer.gpus, 0)).toBeLessThanOrEqual(maxGpus);
    for (const machine of ordered.filter(({ booted }) => booted)) {
      const { uid } = machine.holder?.owner ?? {};
      // The wait for a new holder's pods starts with the hand-over.
      if (uid !== machine.lastUid) lastBusy.delete(machine.name);
      machine.lastUid = uid;
      const siblings = machine.offer.removable ? [machine] : machines.filter(({ claim }) => claim === machine.claim);
      const busy = cluster.running(uid).some(({ node }) => siblings.some(({ name }) => name === node));
      if (busy || !lastBusy.has(machine.name)) lastBusy.set(machine.name, cluster.now);
      // A machine that joins first waits for the rest of its gang, and for their replacements.
      const waiting = cluster.grants.get(uid)?.spec.started && siblings.length === 1 ? 0 : 2 * PROVISIONING_MS;
      expect(cluster.now - lastBusy.get(machine.name), `${machine.name} is idle`).toBeLessThanOrEqual(
        IDLE_MS + waiting + 2 * MINUTE,
      );
    }
    for (const { owner, stage, harmed, groups } of cluster.workloads.values()) {
      if (stage !== "using" || harmed) continue;
      expect(cluster.running(owner.uid), `the pods of ${owner.uid}`).toHaveLength(
        groups.reduce((all, { count }) => all + count, 0),
      );
    }
    for (const { node, pin } of before.running) {
      const machine = cluster.machines.get(node);
      const working = cluster.workloads.get(pin.owner)?.stage === "using" && machine?.node.ready;
      if (working && before.started.includes(pin.owner)) expect(machine.goneAt, `${node} runs a pod`).toBeUndefined();
    }
  }

  it("buys what fits, keeps the limits, holds nothing without need, and plans alike for one snapshot", () => {
    let starts = 0;
    const property = fc.property(history, ({ offers: given, removable, actions, ...limits }) => {
      const settings = {
        ...limits,
        idleTimeout: `${IDLE_MS}ms`,
        provisioningTimeout: `${PROVISIONING_MS}ms`,
        retries: 2,
      };
      const cluster = new VirtualCluster(
        given.map(([type, where]) => offer(type, { zone: where, removable })),
        settings,
      );
      const lastBusy = new Map();
      for (const [serial, next] of actions.entries()) {
        act(cluster, next, serial);
        expect(allocate(cluster.snapshot(), cluster.now)).toEqual(allocate(cluster.snapshot(), cluster.now));
        for (let half = 0; half < next.halves; half++) {
          const running = structuredClone(cluster.pods.filter(({ activity }) => activity === "running"));
          const startedNow = [...cluster.grants].filter(([, { spec }]) => spec.started).map(([uid]) => uid);
          cluster.step(half === 0 ? next.crashAfter : undefined);
          check(cluster, { running, started: startedNow }, lastBusy);
        }
      }
      starts += [...cluster.workloads.values()].filter(({ since }) => since).length;
      for (const workload of cluster.workloads.values()) workload.stage = "ended";
      cluster.run(6);
      expect([cluster.machines.size, cluster.claims.size, cluster.grants.size]).toEqual([0, 0, 0]);
      // The operator sees each step of a machine's life up to half a minute after the cloud.
      const billed = costOf(cluster.ledger).machineHours * 3600;
      expect(Math.abs(billed - cluster.machineSeconds)).toBeLessThanOrEqual(60 * cluster.bought + 1);
    });
    fc.assert(property, {
      seed: Number(process.env.SLIPWAY_MODEL_SEED ?? 1),
      numRuns: Number(process.env.SLIPWAY_MODEL_RUNS ?? 60),
    });
    expect(starts).toBeGreaterThan(20);
  }, 600_000);
});
