// What a soak does and when. It follows from the seed alone, which is what makes a run replayable.
import fc from "fast-check";

export interface Step {
  readonly atMs: number;
  /** A key of the weights that the plan was drawn from. */
  readonly name: string;
  /** Chooses the step's target and variant. */
  readonly pick: number;
}

/** Draws steps by weight, `perMinute` of them, each at a random time. Every name comes at least once. */
export function drawSteps(weights: Record<string, number>, seed: number, perMinute: number, ms: number): Step[] {
  const names = Object.keys(weights);
  const step = fc.record({
    atMs: fc.nat(Math.floor(ms)),
    name: fc.constantFrom(...names.flatMap((name) => Array<string>(weights[name]).fill(name))),
    pick: fc.nat(9999),
  });
  const numRuns = Math.max(names.length, Math.ceil((perMinute * ms) / 60_000));
  return fc.sample(step, { seed, numRuns, unbiased: true }).map((one, i) => ({ ...one, name: names[i] ?? one.name }));
}

export function choose<T>(pick: number, options: readonly T[]): T {
  return options[pick % options.length];
}
