/** Steps that undo a start. They run last first, once, and all of them even if one fails. */
export class Teardown {
  readonly #steps: Array<() => unknown> = [];
  #run: Promise<void> | undefined;

  add(step: () => unknown): void {
    this.#steps.unshift(step);
  }

  run(): Promise<void> {
    this.#run ??= this.#runSteps();
    return this.#run;
  }

  async #runSteps(): Promise<void> {
    const failures: unknown[] = [];
    for (const step of this.#steps) await (async () => step())().catch((error: unknown) => failures.push(error));
    if (failures.length > 0) throw failures[0];
  }
}

/** Runs `start`, and undoes what it has done if it fails. */
export async function withTeardown<T>(start: (teardown: Teardown) => Promise<T>): Promise<T> {
  const teardown = new Teardown();
  try {
    return await start(teardown);
  } catch (error) {
    await teardown.run().catch(() => undefined);
    throw error;
  }
}
