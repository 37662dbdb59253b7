// Runs long, pure work that is written as a generator, which yields wherever it may be interrupted.

export function runSteps<T>(steps: Generator<void, T>): T {
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}

/** Like `runSteps`, but lets other work in between two steps. `yieldIfDue` comes from `timeSlicer`. */
export async function runStepsSliced<T>(
  steps: Generator<void, T>,
  yieldIfDue: () => Promise<void> | undefined,
): Promise<T> {
  let step = steps.next();
  for (; !step.done; step = steps.next()) await yieldIfDue();
  return step.value;
}
