// What a stream of jobs costs, and how long they wait. SLIPWAY_BENCH_TRACE names a trace; see docs/performance.md.
import { expect, it } from "vitest";
import { sum } from "../src/support/collections.js";
import { autoscaler, instaScale, lowerBound } from "./support/cost-models.js";
import { fitting, type Job, readTrace, seededMix, type Tally } from "./support/jobs.js";
import { replay } from "./support/replay.js";

const trace = process.env.SLIPWAY_BENCH_TRACE;

function show(name: string, { money, paidMs, usedMs, waits }: Tally, more = ""): void {
  const sorted = waits.toSorted((a, b) => a - b);
  const [mean, p95] = [sum(waits) / waits.length, sorted[Math.floor(0.95 * sorted.length)]].map((ms) =>
    Math.round(ms / 1000),
  );
  const figures = `money ${Math.round(money)}, paid/used ${(paidMs / usedMs).toFixed(3)}, wait ${mean} s, p95 ${p95} s`;
  process.stdout.write(`>> ${name.padEnd(44)} ${figures}${more}\n`);
}

function compare(all: readonly Job[], policies: Record<string, object>): void {
  const jobs = all.filter((job) => fitting(job).length > 0);
  process.stdout.write(`>> ${jobs.length} jobs; ${all.length - jobs.length} more fit no type\n`);
  show("lower bound", lowerBound(jobs));
  show("InstaScale model", instaScale(jobs));
  show("autoscaler model", autoscaler(jobs));
  show("autoscaler model, nodes shared", autoscaler(jobs, { shared: true }));
  for (const [name, settings] of Object.entries(policies)) {
    const before = process.cpuUsage();
    const tally = replay(jobs, settings);
    show(`Slipway, ${name}`, tally, ` (${Math.round(process.cpuUsage(before).user / 1e6)} s of CPU)`);
    expect(tally.waits).toHaveLength(jobs.length);
    expect(tally.recorded / tally.money, "the cost record over the cloud's own meter").toBeCloseTo(1, 2);
  }
}

/** The limit is about twice what the jobs need on average, so it binds at their peaks. */
const policiesUnder = (maxMachines: number) => ({
  default: {},
  "keepWarm 10m": { keepWarm: "10m" },
  [`maxMachines ${maxMachines}`]: { maxMachines },
  [`maxMachines ${maxMachines}, no hand-over`]: { maxMachines, handOver: "off" },
});

it("replays a trace as one namespace's work", (context) => {
  if (!trace) context.skip("SLIPWAY_BENCH_TRACE is not set");
  compare(readTrace(trace), policiesUnder(12));
});

it("replays a seeded mix of gangs and namespaces", () => {
  compare(seededMix(1), policiesUnder(36));
});
