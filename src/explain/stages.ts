import { type Involved, remedyFor } from "./remedies.js";
import type { Blocker, Explanation, Stage, Subject } from "./types.js";

/** A stage, with the message that it shows once it is done. */
export interface Step {
  readonly name: string;
  readonly message: string;
  readonly endedAt?: string | undefined;
  readonly details?: readonly string[];
  /** True if the caller may not see whether it is done, or that was not checked. */
  readonly unknown?: boolean;
}

export interface Obstacle extends Omit<Blocker, "remedy">, Involved {
  /** Waiting will not help. */
  readonly failed?: boolean | undefined;
}

/**
 * Builds an explanation from steps that follow each other from `createdAt`. Those after the obstacle's are marked
 * `ahead`.
 */
export function explainSteps(
  subject: Subject,
  createdAt: string | undefined,
  steps: readonly Step[],
  obstacle: Obstacle | undefined,
): Omit<Explanation, "unseen"> {
  const stop = obstacle ? steps.findIndex(({ name }) => name === obstacle.stage) : steps.length;
  let clock = createdAt;
  const stages = steps.map(({ name, message, endedAt, details = [], unknown }, index): Stage => {
    if (index > stop) return { name, state: "ahead", message: "", details: [] };
    const startedAt = clock;
    if (obstacle && index === stop) {
      const { failed, message } = obstacle;
      return { name, message, details, ...(failed ? { state: "failed" } : { state: "waiting", startedAt }) };
    }
    if (unknown || !endedAt) return { name, state: unknown ? "unknown" : "done", message, details };
    // Different writers round their times differently, so a stage can seem to end before it began.
    clock = latest([clock, endedAt]);
    return { name, state: "done", message, details, startedAt, endedAt: clock };
  });
  const state = obstacle ? (obstacle.failed ? "Failed" : "Waiting") : "Ready";
  return { ...subject, state, createdAt, stages, blocker: obstacle && blockerOf(obstacle, subject) };
}

/** Adds a failed stage in front of all others, for a cause that blocks them all, such as an operator that is down. */
export function withPrecondition(explanation: Explanation, obstacle: Obstacle): Explanation {
  const stage: Stage = { name: obstacle.stage, state: "failed", message: obstacle.message, details: [] };
  return { ...explanation, stages: [stage, ...explanation.stages], blocker: blockerOf(obstacle, explanation) };
}

function blockerOf({ stage, reason, message, pod, cluster }: Obstacle, subject: Subject): Blocker {
  return { stage, reason, message, remedy: remedyFor(reason, stage, subject, { pod, cluster }) };
}

export function latest(times: ReadonlyArray<string | undefined>): string | undefined {
  const known = times.map((time) => Date.parse(time ?? "")).filter(Number.isFinite);
  return known.length > 0 ? new Date(known.reduce((a, b) => Math.max(a, b))).toISOString() : undefined;
}
