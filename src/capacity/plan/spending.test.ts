import { describe, expect, it } from "vitest";
import { group, MINUTE, offer, VirtualCluster } from "../../../test/support/virtual-cluster.js";
import { GPU } from "../../../test/support/wrappers.js";
import { costRows } from "../usage/cost.js";

const oneGpu = { cpu: 1, [GPU]: 1 };

/** A cluster of one type at 1 an hour, in which `first` has run for a minute. */
function withWork(settings, { pods = 1, source = {}, ...options } = {}) {
  const offers = ["a", "b"].map((zone) => offer("g4dn.xlarge", { zone, pricePerHour: 1, ...source }));
  const cluster = new VirtualCluster(offers, settings);
  const first = cluster.submit("first", [group(pods, oneGpu)], options);
  cluster.run(6);
  const submit = (uid, more = {}, count = pods) => cluster.submit(uid, [group(count, oneGpu)], more);
  const cost = (by) => costRows(cluster.usage(), by, { from: 0, to: cluster.now });
  return { cluster, first, submit, cost };
}

describe("hand-over", () => {
  it("passes a gang's machines to one that waits for the limit, with no boot", () => {
    const { cluster, first, submit, cost } = withWork({ maxMachines: 2 }, { pods: 2 });
    const second = submit("second");
    expect(cluster.run(5) && second.summary.reason).toBe("MachineLimit");
    first.stage = "ended";
    expect([cluster.run(2).running("second").length, cluster.bought]).toEqual([2, 2]);
    expect(cost("workload").map(({ workload, bootingHours }) => [workload, bootingHours > 0])).toEqual([
      ["test/first", true],
      ["test/second", false],
    ]);
  });

  it("takes a machine that has come free in place of one that still boots", () => {
    const { cluster, first, submit } = withWork({});
    submit("second");
    cluster.run(1);
    first.stage = "ended";
    expect(cluster.run(2).running("second")).toEqual([expect.objectContaining({ node: "m0" })]);
    expect([...cluster.run(1).machines.keys()]).toEqual(["m0"]);
  });

  it.for([
    ["is in another namespace", {}, {}, "other", 2],
    ["is in another namespace, and the admin allows that", { handOver: "cluster" }, {}, "other", 1],
    ["comes while hand-over is off", { handOver: "off" }, {}, "team", 2],
    ["comes on a backend that removes no single machine", {}, { removable: false }, "team", 2],
  ])("buys by the rules for a waiter that %s", ([, settings, source, namespace, bought]) => {
    const { cluster, first, submit } = withWork({ maxMachines: 1, ...settings }, { source });
    submit("second", { namespace });
    cluster.step();
    first.stage = "ended";
    expect([cluster.run(9).running("second").length, cluster.bought]).toEqual([1, bought]);
  });

  it("hands on no machine whose last pods stay, or whose source has changed", () => {
    for (const spoil of [
      (cluster) => Object.assign(cluster, { strangers: cluster.pods.map(({ pin: _, ...pod }) => pod) }),
      (cluster) => Object.assign(cluster, { offers: cluster.offers.map((one) => ({ ...one, revision: "2" })) }),
    ]) {
      const { cluster, first, submit } = withWork({ maxMachines: 1 });
      submit("second");
      spoil(cluster).step();
      first.stage = "ended";
      expect(cluster.run(9).running("second")).toEqual([expect.objectContaining({ node: "m1" })]);
    }
  });

  it("keeps a machine warm at its last holder's cost, in the zone where it is", () => {
    const { cluster, first, submit, cost } = withWork({ keepWarm: "10m" });
    cluster.offers.reverse();
    first.stage = "ended";
    cluster.run(6);
    const second = submit("second");
    expect([cluster.run(1).running("second").length, cluster.bought]).toEqual([1, 1]);
    expect(cost("workload")[0]).toMatchObject({ workload: "test/first", idleHours: expect.closeTo(6.5 / 60, 2) });
    second.stage = "ended";
    expect([cluster.run(9).machines.size, cluster.run(4).machines.size]).toEqual([1, 0]);
  });

  it("does not give a warm machine to another namespace", () => {
    const { cluster, first, submit } = withWork({ keepWarm: "1h" });
    first.stage = "ended";
    cluster.run(2);
    submit("second", { namespace: "other" });
    expect(cluster.run(6).running("second")).toEqual([expect.objectContaining({ node: "m1" })]);
  });

  it("gives a warm machine up for a namespace that a limit holds back", () => {
    const { cluster, first, submit } = withWork({ keepWarm: "1h", maxMachines: 1 });
    first.stage = "ended";
    cluster.run(2);
    submit("second", { namespace: "other" });
    expect(cluster.run(8).running("second")).toHaveLength(1);
  });
});

describe("a budget", () => {
  const budgeted = (budget) => ({ namespaces: { team: { budget } } });
  const warnings = ({ events }) => events.flatMap(({ type, reason }) => (type === "warning" ? reason : []));

  it.for([{ cost: 1 }, { gpuHours: 1 }])("of %j warns once, then stops purchases and leaves running work", (budget) => {
    const { cluster, first, submit } = withWork(budgeted(budget));
    expect([warnings(cluster.run(41)), first.summary.reason]).toEqual([[], "MachinesReady"]);
    expect([warnings(cluster.run(2)), first.summary.reason]).toEqual([["BudgetNearlySpent"], "BudgetNearlySpent"]);
    cluster.run(12);
    const second = submit("second");
    expect(warnings(cluster.run(30))).toEqual(["BudgetNearlySpent", "BudgetSpent"]);
    expect(second.summary).toMatchObject({ phase: "Waiting", reason: "BudgetSpent" });
    expect([cluster.running("first").length, cluster.bought]).toEqual([1, 1]);

    cluster.now = Date.parse("2030-02-01T00:00:00Z");
    expect(cluster.run(6).running("second")).toHaveLength(1);
  });

  it("stops running work if the admin says so, and wakes for that by itself", () => {
    const { cluster, first } = withWork(budgeted({ cost: 1, stopRunning: true }));
    expect(cluster.run(44).step().dueAt).toBeCloseTo(Date.parse("2030-01-01T01:00:00Z"), -4);
    expect([cluster.run(12).machines.size, first.stage]).toEqual([0, "ended"]);
    expect(cluster.events.map(({ reason }) => reason)).toContain("BudgetSpent");
  });

  it("in money buys nothing that has no price", () => {
    const cluster = new VirtualCluster([offer("g4dn.xlarge", { market: "spot" })], budgeted({ cost: 100 }));
    const work = cluster.submit("w", [group(1, oneGpu, { market: "spot" })]);
    expect([cluster.run(1).bought, work.summary.reason]).toEqual([0, "PriceUnknown"]);
  });
});

describe("a pause", () => {
  it.for([
    ["of the cluster", (cluster, paused) => Object.assign(cluster, { paused })],
    ["of the namespace", (cluster, paused) => cluster.namespaces.set("team", { paused })],
  ])("%s stops new gangs and growth, but not the replacement of a lost machine", ([, set]) => {
    const { cluster, first, submit } = withWork({});
    set(cluster, "incident");
    const second = submit("second");
    first.sizes = [2];
    cluster.machines.get("m0").node.ready = false;
    cluster.run(20);
    expect([cluster.running("first").length, cluster.bought]).toEqual([1, 2]);
    expect(second.summary).toEqual({
      phase: "Waiting",
      reason: "PurchasesPaused",
      message: "An administrator has paused purchases: incident",
    });
    set(cluster, undefined);
    expect(cluster.run(6).pods.map(({ activity }) => activity)).toEqual(["running", "running", "running"]);
  });

  it("is what a limit of zero means too", () => {
    const { first } = withWork({ maxMachines: 0 }, { editable: true });
    expect(first.summary).toMatchObject({ phase: "Waiting", reason: "MachineLimit" });
  });
});

it("never starts what it has called failed, until that is edited", () => {
  const { cluster, first } = withWork({ maxMachines: 1 }, { pods: 2, editable: true });
  cluster.settings = { ...cluster.settings, maxMachines: 5 };
  expect([cluster.run(10).bought, first.summary]).toMatchObject([0, { phase: "Failed", reason: "AboveLimit" }]);
  first.image = "2";
  expect(cluster.run(6).running("first")).toHaveLength(2);
});

it("counts a machine against the limit until the cloud has stopped it", () => {
  const { cluster, first, submit } = withWork({ maxMachines: 1, handOver: "off" });
  cluster.stopMs = 10 * MINUTE;
  first.stage = "ended";
  submit("second");
  expect([cluster.run(9).bought, cluster.run(3).bought]).toEqual([1, 2]);
});

it("holds a named limit over the namespaces with a label, and over one GPU model", () => {
  const limits = { "t4 in research": { namespaceLabels: { unit: "research" }, gpuModel: "t4", maxGpus: 1 } };
  const cluster = new VirtualCluster([offer("g4dn.xlarge"), offer("g5.xlarge")], { limits });
  for (const name of ["a", "b"]) cluster.namespaces.set(name, { labels: { unit: "research" } });
  const all = [
    ["a", "g4dn.xlarge"],
    ["b", "g4dn.xlarge"],
    ["b", "g5.xlarge"],
    ["c", "g4dn.xlarge"],
  ].map(([namespace, type], at) => cluster.submit(`w${at}`, [group(1, oneGpu, { type })], { namespace }));
  cluster.step();
  expect(all.map(({ summary }) => summary.reason)).toEqual(["Booting", "GpuLimit", "Booting", "Booting"]);
});

it("lets namespaces take turns at a limit, whatever priority one claims", () => {
  const cluster = new VirtualCluster([offer("g4dn.xlarge")], { maxMachines: 4 });
  for (const at of [1, 2, 3, 4]) cluster.submit(`a${at}`, [group(1, oneGpu)], { namespace: "a" }).rank.priority = 9;
  for (const at of [1, 2, 3, 4]) cluster.submit(`b${at}`, [group(1, oneGpu)], { namespace: "b" });
  expect([...cluster.run(2).grants.keys()].sort()).toEqual(["a1", "a2", "b1", "b2"]);
});

it.for(["interrupted", "rejected"])(
  "orders the next machine at once for a Node that is %s, even in a pause",
  (mark) => {
    const { cluster } = withWork({}, { pods: 2 });
    cluster.paused = "";
    cluster.machines.get("m0").node[mark] = true;
    cluster.step();
    expect([cluster.bought, cluster.machines.get("m0").goneAt]).toEqual([3, cluster.now + MINUTE / 2]);
    expect([cluster.run(6).running("first").length, cluster.bought]).toEqual([2, 3]);
  },
);

it("falls back from spot to on-demand after a stock-out, only if asked to", () => {
  const sources = ["spot-first", "spot"].map((market) => {
    const offers = [offer("g4dn.xlarge"), offer("g4dn.xlarge", { market: "spot", source: "spot" })];
    const cluster = new VirtualCluster(offers);
    cluster.soldOut.add("spot");
    cluster.submit("w", [group(1, oneGpu, { market })]);
    cluster.run(8);
    expect(costRows(cluster.ledger, "type", { from: 0, to: cluster.now }), "a refused launch is free").toEqual([]);
    return cluster.running("w").map(({ node }) => cluster.machines.get(node).offer.market);
  });
  expect(sources).toEqual([["on-demand"], []]);
});

describe("GPUs that do nothing", () => {
  const idleFor = (minutes, action, { pods = 1, idle = pods, editable = true } = {}) => {
    const made = withWork({ gpuMetrics: { action } }, { pods, editable });
    for (const pod of made.cluster.pods.slice(0, idle)) pod.gpusIdle = true;
    made.cluster.run(minutes);
    return { ...made, grant: made.cluster.grants.get("first")?.spec };
  };

  it("are shown in the cost, and their owner is told after an hour", () => {
    expect(idleFor(59, "notify").first.summary.reason).toBe("MachinesReady");
    const { cluster, first, cost } = idleFor(90, "notify");
    expect([first.summary.reason, cluster.running("first").length]).toEqual(["GpusIdle", 1]);
    expect(cluster.events.filter(({ reason }) => reason === "GpusIdle")).toHaveLength(1);
    expect(cost("namespace")[0].idleGpuHours).toBe(1.5);
  });

  it("stop or suspend the work if the admin says so, and never while one of its GPUs computes", () => {
    expect(idleFor(63, "stop").cluster.machines.size).toBe(0);
    expect(idleFor(63, "pause").grant).toMatchObject({ suspendAt: expect.any(String) });
    expect(idleFor(63, "pause", { editable: false }).cluster.machines.size).toBe(0);
    expect(idleFor(63, "stop", { pods: 2, idle: 1 }).cluster.running("first")).toHaveLength(2);
  });
});
