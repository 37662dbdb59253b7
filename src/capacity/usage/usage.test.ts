import fc from "fast-check";
import { expect, it } from "vitest";
import { timestamp } from "../../kube/time.js";
import { usageIn } from "../client/usage.js";
import { costOf, costRows, spendingOf } from "./cost.js";
import { costAsCsv } from "./csv.js";
import { trackInstances } from "./instances.js";
import { changePayer, startMeter, switchMeter } from "./meter.js";
import { dayOf, monthOf, rollUp, usageOf } from "./rows.js";

const HOUR = 3_600_000;
const START = Date.parse("2030-01-31T20:00:00Z");
const at = (hours) => timestamp(START + hours * HOUR);
const owner = (name, namespace = "a") => ({ kind: "AppWrapper", name, namespace });

/** Boots for an hour, works two for `one`, idles one, and then works for `two` in another namespace. */
function claim({ price = { perHour: 3 }, goneAt = undefined, count = 1, ...observed } = {}) {
  let meter = startMeter(owner("one"), "booting", at(0));
  meter = switchMeter(switchMeter(meter, "used", at(1)), "idle", at(3));
  meter = switchMeter(changePayer(meter, owner("two", "b"), at(4)), "used", at(4));
  const offer = { type: "t", market: "on-demand", gpus: 4, price: price ?? undefined };
  const machines = Array.from({ length: count }, () => ({ meter, node: "n", readyAt: at(1) }));
  return {
    metadata: { name: "c" },
    spec: { orderedAt: at(0), offer, machines },
    status: { machines: machines.map(() => ({ goneAt, ...observed })) },
  };
}
const instance = (name, from, to = undefined) => ({ name, from: at(from), ...(to !== undefined && { to: at(to) }) });
const ran = (...spans) => claim({ instances: spans.map(([from, to]) => instance("m", from, to)) });
const upTo = (hours, from = 0) => ({ from: START + from * HOUR, to: START + hours * HOUR });

it("splits a machine's life among those who held it, by what it did", () => {
  expect(costRows(usageOf(claim({ goneAt: at(10), count: 2 })), "workload", upTo(99))).toMatchObject([
    { namespace: "b", workload: "appwrapper/two", machineHours: 12, gpuHours: 48, cost: 36, usedCost: 36 },
    { namespace: "a", workload: "appwrapper/one", cost: 24, bootingHours: 2, usedHours: 4, idleHours: 2, idleCost: 6 },
  ]);
});

it.for([
  ["a machine that still runs, up to now", claim(), upTo(6), 18],
  ["a machine that has gone, up to its end", claim({ goneAt: at(5) }), upTo(6), 15],
  ["only the period that was asked for", claim(), upTo(6, 5), 3],
  ["from the launch", ran([0.5]), upTo(6), 16.5],
  ["from the order, if the instance is older", ran([-3]), upTo(6), 18],
  ["nothing until a lost instance is replaced", ran([0, 4.5], [5.5]), upTo(6), 15],
  ["nothing while there is no instance", ran([0, 5]), upTo(9), 15],
  ["a gap across two holders once", ran([0, 3], [5]), upTo(6), 12],
  ["two instances while the old one drained", ran([0, 5], [2]), upTo(6), 27],
  ["two instances while the old one drains", ran([0], [5]), upTo(7), 27],
  ["three instances at once", ran([0], [5], [6]), upTo(7), 30],
  ["one that outlives its entry", claim({ goneAt: at(5), instances: [instance("m", 0)] }), upTo(6), 18],
  ["an unknown price as unknown", claim({ price: null }), upTo(6), null],
  ["a price of zero as zero", claim({ price: { perHour: 0 } }), upTo(6), 0],
])("counts %s", ([, given, period, cost]) => {
  expect(costRows(usageOf(given), "type", period)).toMatchObject([{ type: "t", cost }]);
});

it.for([
  ["nothing if the backend cannot tell when instances ran", undefined, 0],
  ["nothing if no instance was launched", [], 0],
  ["an instance that ran before its replacement was refused", [instance("m", 1, 2)], 1],
])("counts, for a refused machine that never joined, %s", ([, instances, hours]) => {
  const given = claim({ goneAt: at(10), launched: false, instances });
  given.spec.machines = [{ meter: startMeter(owner("one"), "booting", at(0)) }];
  expect(usageOf(given).map(({ seconds }) => seconds.booting / 3600)).toEqual(hours ? [hours] : []);
});

const launched = (name, hours) => ({ name, launchedAt: at(hours) });
const terminated = (name, from, to) => ({ ...launched(name, from), terminatedAt: at(to) });
const track = (before, entries, machines, ended = []) =>
  trackInstances({ ...claim({ count: entries.length }), status: before && { machines: before } }, entries, {
    machines,
    ended,
    now: at(9),
  }).map(({ instances }) => instances);

it.for([
  ["nothing before the launch", [], [{ name: "m" }], [], []],
  ["a launch at its time, however late it is seen", [], [launched("m", 5)], [], [instance("m", 5)]],
  ["an end now, if no watch saw it", [instance("m", 5)], [{ name: "m" }], [], [instance("m", 5, 9)]],
  ["an end when the watch saw it", [instance("m", 5)], [], [instance("m", 5, 7)], [instance("m", 5, 7)]],
  ["an end once", [instance("m", 5, 6)], [], [instance("m", 5, 7)], [instance("m", 5, 6)]],
  ["an earlier end from a late watch", [instance("m", 5, 8)], [], [instance("m", 5, 7)], [instance("m", 5, 7)]],
  ["an end at the termination", [instance("m", 5)], [terminated("m", 5, 8.9)], [], [instance("m", 5, 8.9)]],
  ["one that is first seen as it shuts down", [], [terminated("m", 5, 8.9)], [], [instance("m", 5, 8.9)]],
  [
    "every hour of one whose termination has not worked",
    [instance("m", 5, 6)],
    [terminated("m", 5, 6)],
    [],
    [instance("m", 5, 6), instance("m", 6)],
  ],
  ["one that came and went unseen", [], [], [instance("x", 5, 7)], [instance("x", 5, 7)]],
  ["no end while the backend has it", [], [launched("m", 5)], [instance("m", 5, 7)], [instance("m", 5)]],
  [
    "a loss and its replacement that are seen together",
    [instance("old", 1)],
    [launched("m", 8)],
    [instance("old", 1, 6)],
    [instance("old", 1, 6), instance("m", 8)],
  ],
  [
    "no hour twice for one that is back",
    [instance("m", 1, 6)],
    [launched("m", 1)],
    [],
    [instance("m", 1, 6), instance("m", 6)],
  ],
])("records %s", ([, instances, machines, ended, expected]) => {
  expect(track([{ instances }], [{ name: "m" }], machines, ended)).toEqual([expected]);
});

it("keeps what the meter of a restored claim has counted", () => {
  expect(track(undefined, [{ name: "m" }], [launched("m", 3)])).toEqual([
    [instance(undefined, 0, 4), instance("m", 4)],
  ]);
});

it("assumes no instance for a claim that was released before its first status", () => {
  const given = { ...claim(), status: undefined };
  given.spec.machines = [{ meter: switchMeter(startMeter(owner("one"), "booting", at(0)), "idle", at(1)) }];
  expect(trackInstances(given, [{}], { machines: [], ended: [], now: at(2) })).toEqual([{ instances: [] }]);
});

it("keeps a deleted machine that still drains where it was, beside its replacement", () => {
  const machines = [launched("steady", 0), launched("new", 5), launched("old", 0)];
  expect(track([{ name: "steady" }, { name: "old" }], [{ name: "steady" }, { name: "new" }], machines)).toEqual([
    [instance("steady", 0)],
    [instance("new", 5), instance("old", 0)],
  ]);
});

it("charges what the instances ran, however seldom it looks and however many there are", () => {
  const life = fc.record({ from: fc.integer({ min: 4, max: 90 }), hours: fc.integer({ min: 1, max: 9 }) });
  const looks = fc.uniqueArray(fc.integer({ min: 4, max: 99 }));
  const property = fc.property(fc.array(life, { maxLength: 60, size: "max" }), looks, (lives, times) => {
    const all = lives.map(({ from, hours }, index) => instance(`m${index}`, from, from + hours));
    const given = claim({ instances: [] });
    let last = at(0);
    for (const now of [...times, 100].map(at).sort()) {
      const machines = all.flatMap(({ name, from, to }) => (from <= now && now < to ? { name, launchedAt: from } : []));
      const ended = all.filter(({ to }) => last < to && to <= now);
      given.status.machines = trackInstances(given, [{ name: machines[0]?.name }], { machines, ended, now });
      last = now;
    }
    expect(costOf(usageOf(given)).machineHours).toBe(lives.reduce((total, { hours }) => total + hours, 0));
    expect(given.status.machines[0].instances.length).toBeLessThanOrEqual(20);
  });
  fc.assert(property, { seed: 21, numRuns: 100 });
});

it("starts a budget afresh with each month, and says how fast it goes", () => {
  expect(spendingOf(usageOf(claim()), START + 6 * HOUR)).toEqual({
    cost: { spent: 6, perHour: 3 },
    gpuHours: { spent: 8, perHour: 4 },
  });
});

it("adds nothing for a clock that has gone back", () => {
  const meter = switchMeter(switchMeter(startMeter(owner("one"), "booting", at(2)), "used", at(1)), "idle", at(3));
  expect(meter.terms[0].seconds).toEqual({ used: 3600 });
});

it("counts a claim once while it is also on a page, and a page once while it is also in the totals", () => {
  const ended = claim({ goneAt: at(5) });
  const rows = usageOf(ended).filter(({ namespace }) => namespace === "a");
  const page = (number, more) => ({ spec: { namespace: "a", page: number, ...more } });
  const total = (claims, pages) => costOf(usageIn(claims, pages).filter(({ namespace }) => namespace === "a")).cost;
  expect([
    total([ended], []),
    total([ended], [page(1, { rows })]),
    total([], [page(1, { rows }), page(0, { through: 1, rows: rollUp(rows, monthOf) })]),
  ]).toEqual([12, 12, 12]);
});

it("keeps every sum when rows become totals, which are bounded by time and not by work", () => {
  const row = fc.record({ start: fc.nat(2000), length: fc.integer({ min: 1, max: 900 }), pricePerHour: fc.nat(2) });
  const property = fc.property(fc.array(row, { maxLength: 40 }), (given) => {
    const rows = given.map(({ start, length, pricePerHour }) => {
      const facts = { type: "t", market: "spot", gpus: 1, pricePerHour };
      return { ...facts, from: at(start), to: at(start + length), seconds: { used: length * 3600 } };
    });
    const months = rollUp(rollUp(rows, dayOf), monthOf);
    expect(costOf(months).knownCost).toBeCloseTo(costOf(rows).knownCost, 3);
    expect(months.length).toBeLessThanOrEqual(3 * 6);
  });
  fc.assert(property, { seed: 16, numRuns: 30 });
});

it("writes names that stay text in a spreadsheet, and leaves an unknown cost empty", () => {
  const usage = ["=1+1", "007", "1e3", "team"].flatMap((namespace) =>
    usageOf(claim({ price: null })).map((row) => ({ ...row, namespace })),
  );
  const lines = costAsCsv(costRows(usage, "namespace", upTo(6)), "namespace").split("\n");
  expect(lines.map((line) => line.split(",").slice(0, 4).join())).toEqual([
    "namespace,machineHours,gpuHours,cost",
    "'=1+1,6,24,",
    "'007,6,24,",
    "'1e3,6,24,",
    "team,6,24,",
    "",
  ]);
});
