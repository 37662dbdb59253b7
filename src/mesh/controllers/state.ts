import type { Context } from "../../runtime/index.js";
import { getOrCreate } from "../../support/collections.js";
import type { Settled } from "../apply/applier.js";
import { Renderer } from "./renderer.js";
import { Watches } from "./watches.js";

/** How long changes are gathered before a pass. They come in bursts, and another controller may keep undoing ours. */
const GATHER_MS = 200;

const STEPS = {
  name: "slipway_mesh_preparations_total",
  help: "Repositories fetched and applications rendered",
  labelNames: ["step"],
} as const;

export interface KfDefState {
  readonly renderer: Renderer;
  settled: Settled;
}

/** What the controller keeps between passes. All of it can be rebuilt, and losing it costs only time. */
export class ControllerState {
  readonly watches: Watches;
  readonly #context: Context;
  readonly #kfdefs = new Map<string, KfDefState>();
  readonly #waking = new Set<string>();

  /** It lives until `context.signal` aborts. */
  constructor(context: Context) {
    this.#context = context;
    this.watches = new Watches(context.client, (key) => this.#wake(key));
  }

  of(key: string): KfDefState {
    const { signal, metrics } = this.#context;
    return getOrCreate(this.#kfdefs, key, () => ({
      settled: new Map(),
      renderer: new Renderer({
        signal,
        onChange: () => this.#wake(key),
        onStep: (step) => metrics.counter(STEPS).inc({ step }),
      }),
    }));
  }

  async forget(key: string): Promise<void> {
    const renderer = this.#kfdefs.get(key)?.renderer;
    this.#kfdefs.delete(key);
    this.watches.forget(key);
    await renderer?.close();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#kfdefs.keys()].map((key) => this.forget(key)));
  }

  #wake(key: string): void {
    if (this.#waking.has(key)) return;
    this.#waking.add(key);
    setTimeout(() => {
      this.#waking.delete(key);
      this.#context.enqueue(key);
    }, GATHER_MS).unref();
  }
}
