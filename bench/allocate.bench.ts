// One pass of `allocate` over a long queue, behind a limit that lets few gangs buy. No two gangs have the same shape.
import { expect, it } from "vitest";
import { allocateInSteps } from "../src/capacity/plan/allocate.js";
import { group, offer, VirtualCluster } from "../test/support/virtual-cluster.js";
import { GPU } from "../test/support/wrappers.js";
import { ROUNDS, range, report } from "./support/measure.js";

const GANGS = 2000;
const [TYPES, ZONES] = [100, 5];

function longQueue() {
  const machineTypes = Object.fromEntries(
    range(TYPES).map((i) => [`type-${i}`, { cpu: 8 + 2 * i, memory: `${32 + 8 * i}Gi`, gpus: [0, 1, 2, 4, 8][i % 5] }]),
  );
  const prices = Object.fromEntries(
    range(TYPES).map((i) => [`type-${i}`, 0.3 + i / 20 + machineTypes[`type-${i}`].gpus]),
  );
  const settings = { machineTypes, prices, maxMachines: 50 };
  const offers = range(TYPES * ZONES).map((i) =>
    offer(`type-${i % TYPES}`, { zone: `z${Math.floor(i / TYPES)}`, settings }),
  );
  const cluster = new VirtualCluster(offers, settings);
  for (const i of range(GANGS)) {
    const workers = group(1 + (i % 8), { cpu: `${1000 + i}m`, memory: "8Gi", [GPU]: 1 + (i % 2) }, { index: 1 });
    cluster.submit(`gang-${i}`, [group(1, { cpu: "1", memory: "4Gi" }), workers], { namespace: `team-${i % 20}` });
  }
  return cluster;
}

/** The operator lets other work in between two steps, so the longest is how long it holds the event loop. */
function timePass(snapshot, now) {
  const steps = allocateInSteps(snapshot, now);
  const start = performance.now();
  for (let longest = 0, last = start; ; last = performance.now()) {
    const { done, value: plan } = steps.next();
    longest = Math.max(longest, performance.now() - last);
    if (done) return { plan, longest, total: performance.now() - start };
  }
}

it(`${GANGS} waiting gangs and ${TYPES * ZONES} offers`, () => {
  const rounds = range(ROUNDS).map(() => {
    const cluster = longQueue();
    const snapshot = cluster.snapshot();
    return range(6).map(() => timePass(snapshot, cluster.now));
  });
  for (const { plan } of rounds.flat()) {
    expect(plan.outcomes).toHaveLength(GANGS);
    expect(plan.outcomes.filter(({ purchases }) => purchases.length > 0).length).toBeGreaterThan(0);
  }
  report(
    "allocate, first pass",
    "ms",
    rounds.map(([first]) => first.total),
  );
  report(
    "allocate, later passes",
    "ms",
    rounds.flatMap(([, ...later]) => later.map(({ total }) => total)),
  );
  report(
    "allocate, longest step",
    "ms",
    rounds.map((passes) => Math.max(...passes.map(({ longest }) => longest))),
  );
});
