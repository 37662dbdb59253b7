// The jobs and machine types of the cost benchmark.
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { KNOWN_TYPES } from "../../src/capacity/offers/known-types.js";
import { timesWithin } from "../../src/placement/amounts.js";
import { group, MINUTE, offer } from "../../test/support/virtual-cluster.js";

export const [BOOT_MS, STOP_MS] = [5 * MINUTE, MINUTE];
const START = Date.parse("2030-01-01T00:00:00Z");

/** Every type of the shipped price table, in one zone, cheapest first. */
export const OFFERS = [...KNOWN_TYPES.keys()]
  .map((type) => offer(type))
  .sort((a, b) => a.price.perHour - b.price.perHour);

export interface Job {
  namespace: string;
  submitAt: number;
  runMs: number;
  group: { count: number; requests: Record<string, number> };
}

export interface Tally {
  money: number;
  paidMs: number;
  /** Machine time with pods running. */
  usedMs: number;
  waits: number[];
}

export function fitting({ group: { requests } }: Job) {
  return OFFERS.filter(({ node }) => timesWithin(requests, node.allocatable) > 0);
}

function job(namespace, [submit, run, pods, gpus, cpuMilli, memoryMiB]): Job {
  const requests = { cpu: `${cpuMilli}m`, memory: `${memoryMiB}Mi`, "nvidia.com/gpu": gpus };
  return { namespace, submitAt: START + submit * 1000, runMs: Math.max(1, run) * 1000, group: group(pods, requests) };
}

/** A CSV file with the columns submit_s, run_s, pods, gpus, cpu_milli and memory_mib, in order of submission. */
export function readTrace(path: string): Job[] {
  const [, ...lines] = readFileSync(path, "utf8").trim().split(/\r?\n/);
  return lines.map((line) => job("trace", line.split(",").map(Number)));
}

/** About a week of five teams' work: single pods and gangs of up to eight, from two minutes to six hours long. */
export function seededMix(seed: number): Job[] {
  const one = fc.noBias(
    fc.record({
      gap: fc.nat(1200),
      team: fc.nat(4),
      length: fc.nat(1000),
      pods: fc.constantFrom(1, 1, 1, 2, 2, 4, 8),
      size: fc.constantFrom([1, 2000, 8192], [1, 2000, 8192], [1, 6000, 24_576], [4, 24_000, 131_072]),
    }),
  );
  let submit = 0;
  return fc.sample(one, { seed, numRuns: 1000 }).map(({ gap, team, length, pods, size }) => {
    submit += gap;
    return job(`team-${team}`, [submit, Math.round(120 * 180 ** (length / 1000)), pods, ...size]);
  });
}
