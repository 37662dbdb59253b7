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
function claim({ price = { perHour: 3 }, goneAt = undefined, count = 1, ...spans } = {}) {
  let meter = startMeter(owner("one"), "booting", at(0));
  meter = switchMeter(switchMeter(meter, "used", at(1)), "idle", at(3));
  meter = switchMeter(changePayer(meter, owner("two", "b"), at(4)), "used", at(4));
  const offer = { type: "t", market: "on-demand", gpus: 4, price: price ?? undefined };
  const machines = Array.from({ length: count }, () => ({ meter, node: "n" }));
  return {
    metadata: { name: "c" },
    spec: { orderedAt: at(0), offer, machines },
    status: { machines: machines.map(() => ({ goneAt, ...spans })) },
  };
}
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
  ["from the launch", claim({ gaps: [{ from: at(0), to: at(0.5) }] }), upTo(6), 16.5],
  ["nothing until a lost instance is replaced", claim({ gaps: [{ from: at(4.5), to: at(5.5) }] }), upTo(6), 15],
  ["nothing while there is no instance", claim({ gaps: [{ from: at(5) }] }), upTo(9), 15],
  ["a gap across two holders once", claim({ gaps: [{ from: at(3), to: at(5) }] }), upTo(6), 12],
  ["two instances while the old one drained", claim({ overlaps: [{ from: at(2), to: at(5) }] }), upTo(6), 27],
  ["two instances while the old one drains", claim({ overlaps: [{ from: at(5) }] }), upTo(7), 27],
  ["an unknown price as unknown", claim({ price: null }), upTo(6), null],
  ["a price of zero as zero", claim({ price: { perHour: 0 } }), upTo(6), 0],
])("counts %s", ([, given, period, cost]) => {
  expect(costRows(usageOf(given), "type", period)).toMatchObject([{ type: "t", cost }]);
});

it.for([
  ["nothing if the backend cannot tell when instances ran", undefined, 0],
  ["nothing if no instance was launched", [{ from: at(0) }], 0],
  ["an instance that ran before its replacement was refused", [{ from: at(0), to: at(1) }, { from: at(2) }], 1],
])("counts, for a refused machine that never joined, %s", ([, gaps, hours]) => {
  const given = claim({ goneAt: at(10), launched: false, gaps });
  given.spec.machines = [{ meter: startMeter(owner("one"), "booting", at(0)) }];
  expect(usageOf(given).map(({ seconds }) => seconds.booting / 3600)).toEqual(hours ? [hours] : []);
});

it.for([
  ["opens at the order", undefined, [{ name: "m" }], [{ from: at(4) }]],
  [
    "closes at the launch, however late that is seen",
    [{ from: at(4) }],
    [{ name: "m", launchedAt: at(5) }],
    [{ from: at(4), to: at(5) }],
  ],
  ["opens when the instance is lost", [], [{ name: "m" }], [{ from: at(9) }]],
  ["stays open", [{ from: at(5) }], [], [{ from: at(5) }]],
  ["does not open while a deleted machine drains", [], [{ name: "m" }, { name: "old", launchedAt: at(0) }], undefined],
  ["is dropped if the instance was there all along", [{ from: at(5) }], [{ name: "m", launchedAt: at(0) }], undefined],
  ["takes nothing from a claim that was restored", undefined, [{ name: "m", launchedAt: at(3) }], undefined],
])("a gap %s", ([, before, fleet, gaps]) => {
  const given = { ...claim(), status: before && { machines: [{ gaps: before }] } };
  expect(trackInstances(given, [{ name: "m" }], fleet, at(9))).toEqual([{ name: "m", gaps }]);
});

it("records an overlap for as long as a deleted machine runs beside its replacement", () => {
  const entries = [{ name: "steady" }, { name: "new", lostAt: at(5) }];
  const fleet = ["steady", "new", "old"].map((name) => ({ name, launchedAt: at(0) }));
  const track = (machines, seen, now) =>
    trackInstances({ ...claim({ count: 2 }), status: { machines } }, entries, seen, now);
  const during = track(track([{}, {}], fleet, at(6)), fleet, at(7));
  expect(during.map(({ overlaps }) => overlaps)).toEqual([undefined, [{ from: at(6) }]]);
  expect(track(during, fleet.slice(0, 2), at(8))[1].overlaps).toEqual([{ from: at(6), to: at(8) }]);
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
