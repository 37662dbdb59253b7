import { openScope, pause, type Scope } from "../../support/async.js";
import { backoffDelay } from "../../support/backoff.js";
import { digest } from "../../support/json.js";
import { Waiting } from "../outcomes.js";
import { type Rendering, type RenderOptions, Workspace } from "../render/workspace.js";
import type { Checksums } from "../repo/source.js";
import type { MeshSettings } from "../settings.js";
import type { Definition } from "../spec.js";

const MAX_RETRY_MS = 10 * 60_000;

export interface RendererHooks {
  readonly signal: AbortSignal;
  /** There is a new result, or a new thing to wait for. */
  onChange(): void;
  readonly onStep: NonNullable<RenderOptions["onStep"]>;
}

interface Job {
  readonly inputs: string;
  readonly scope: Scope;
  outcome: { readonly rendering: Rendering } | { readonly error: unknown };
}

/** Fetches and renders one KfDef in the background, so that a slow repository blocks no reconcile worker. */
export class Renderer {
  readonly #hooks: RendererHooks;
  readonly #workspace = new Workspace();
  #job: Job | undefined;
  #idle: Promise<void> = Promise.resolve();

  constructor(hooks: RendererHooks) {
    this.#hooks = hooks;
  }

  /** The rendering of this definition. Until there is one it throws what it waits for, or the last failure. */
  result(definition: Definition, settings: MeshSettings, checksums: Checksums): Rendering {
    const inputs = inputsOf(definition, settings);
    if (this.#job?.inputs !== inputs) {
      this.#job?.scope.close();
      const error = new Waiting("Preparing", "reading the repositories");
      const job: Job = { inputs, scope: openScope(this.#hooks.signal), outcome: { error } };
      this.#job = job;
      this.#idle = this.#idle.then(() => this.#run(job, definition, settings, checksums));
    }
    const { outcome } = this.#job as Job;
    if ("error" in outcome) throw outcome.error;
    return outcome.rendering;
  }

  async close(): Promise<void> {
    this.#job?.scope.close();
    this.#job = undefined;
    await this.#idle;
    await this.#workspace.clear();
  }

  async #run(job: Job, definition: Definition, settings: MeshSettings, checksums: Checksums): Promise<void> {
    const { signal } = job.scope;
    for (let failures = 0; !signal.aborted; ) {
      const onStep: RendererHooks["onStep"] = (verb, subject) => {
        this.#hooks.onStep(verb, subject);
        // A retry keeps showing why the last try failed.
        if (failures > 0) return;
        job.outcome = { error: new Waiting("Preparing", `${subject}: ${verb}ing`) };
        this.#hooks.onChange();
      };
      try {
        job.outcome = { rendering: await this.#workspace.render(definition, { settings, signal, onStep, checksums }) };
        return this.#hooks.onChange();
      } catch (error) {
        if (signal.aborted) return;
        job.outcome = { error };
        this.#hooks.onChange();
      }
      await pause(backoffDelay({ firstMs: settings.retryDelay, maxMs: MAX_RETRY_MS }, ++failures), signal);
      // Fetch again next time, since the mistake may be in the repository and be fixed there.
      if (!signal.aborted) await this.#workspace.clear().catch(() => undefined);
    }
  }
}

/** Changes with each edit of a KfDef that can change what it renders. */
export function revisionOf({ applications, version, plugin }: Definition): string {
  const plain = applications.map((application) => ({ ...application, parameters: [...application.parameters] }));
  return digest([plain, version, plugin !== undefined]);
}

function inputsOf(definition: Definition, settings: MeshSettings): string {
  const { kustomize, localRoot, caFile, limits, workDirectory, variables } = settings;
  return digest([revisionOf(definition), kustomize, localRoot, caFile, limits, workDirectory, variables]);
}
