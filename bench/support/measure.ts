import { readFileSync } from "node:fs";
import { getOrCreate } from "../../src/support/collections.js";

/** How often each measurement is repeated. */
export const ROUNDS = Number(process.env.SLIPWAY_BENCH_ROUNDS ?? 3);

export function median(samples: readonly number[]): number {
  return samples.toSorted((a, b) => a - b)[Math.floor(samples.length / 2)];
}

/** Prints a median with its spread. */
export function report(what: string, unit: string, samples: readonly number[]): void {
  const show = (value: number) => String(Number(value.toPrecision(3)));
  const spread =
    samples.length > 1 ? ` (${show(Math.min(...samples))} to ${show(Math.max(...samples))}, n=${samples.length})` : "";
  process.stdout.write(`>> ${what}: ${show(median(samples))} ${unit}${spread}\n`);
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export async function repeat(count: number, measure: (round: number) => Promise<number>): Promise<number[]> {
  const samples = [];
  for (let round = 0; round < count; round++) samples.push(await measure(round));
  return samples;
}

/**
 * Measures each contender once a round, so that a slow minute of the machine is nobody's alone, and reports them.
 * One that is undefined is left out. `measure` gives its figures under keys of the form `what|unit`.
 */
export async function inTurns<T>(
  contenders: Record<string, T | undefined>,
  measure: (contender: T) => Promise<Record<string, number>>,
): Promise<void> {
  const present = Object.entries(contenders).filter(([, contender]) => contender);
  const samples = new Map<string, number[]>();
  for (const [name, contender] of range(ROUNDS).flatMap(() => present)) {
    for (const [key, value] of Object.entries(await measure(contender))) {
      getOrCreate(samples, `${name}, ${key}`, () => []).push(value);
    }
  }
  for (const [key, values] of samples) report(...key.split("|"), values);
}

/** Resident memory in MiB: now, or at its peak. Linux only. */
export function residentMiB(pid: number, field: "VmRSS" | "VmHWM" = "VmRSS"): number {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);
