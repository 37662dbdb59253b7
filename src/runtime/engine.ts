import { setMaxListeners } from "node:events";
import { Nodes } from "../api/core.js";
import { Pods } from "../api/pod.js";
import type { KubeClient } from "../kube/client.js";
import { sameKind } from "../kube/kind.js";
import type { ReflectorTiming } from "../kube/reflector.js";
import { onAbort } from "../support/async.js";
import { ApiMonitor } from "./api-monitor.js";
import { Caches } from "./cache/caches.js";
import { Supervisor } from "./controller/supervisor.js";
import { type Controller, kindsOf, viewsOf } from "./controller/types.js";
import { EventRecorder } from "./events.js";
import type { Telemetry } from "./telemetry.js";

export interface EngineOptions extends Telemetry {
  readonly client: KubeClient;
  readonly controllers: readonly Controller[];
  /** Names this process in Events. */
  readonly identity: string;
  /** The clock of every controller. Default: the real one. */
  readonly now?: () => number;
  readonly timing?: ReflectorTiming | undefined;
}

/** Runs controllers over shared caches. It knows nothing of Leases or servers: `runManager` adds those. */
export class Engine {
  readonly #options: EngineOptions;
  readonly #client: KubeClient;
  readonly #apis: ApiMonitor;
  readonly #caches: Caches;
  readonly #events: EventRecorder;
  /** Aborted first: take no new keys. */
  readonly #draining = new AbortController();
  /** Aborted last: cut short whatever still runs. */
  readonly #halted = new AbortController();
  readonly #supervisors = new Map<string, Supervisor>();
  readonly #running: Promise<void>[] = [];

  /** Starts discovery, and the controllers that run on every replica. */
  constructor(options: EngineOptions) {
    const { controllers, identity, log, health, timing } = options;
    const { signal } = this.#halted;
    setMaxListeners(0, signal, this.#draining.signal);
    this.#options = options;
    this.#client = options.client.with({ signal });
    this.#apis = new ApiMonitor(controllers.flatMap(kindsOf), log);
    this.#events = new EventRecorder(this.#client, identity, log);
    this.#caches = new Caches(controllers.flatMap(viewsOf), {
      ...options,
      events: this.#events,
      onMissing: (view) => this.#apis.recheck(view),
    });
    void health.supervise("discovery", this.#apis.run(this.#client, timing), signal);
    this.#launch(controllers.filter(({ everyReplica }) => everyReplica));
  }

  /**
   * Keeps the caches of pods and Nodes current while another replica leads, since listing those is most of a start. Our own
   * records are left out: they are listed on taking the lead, so that nothing is decided on what the last leader has changed.
   */
  standBy(): void {
    const large = this.#options.controllers
      .flatMap(viewsOf)
      .filter((one) => sameKind(one, Pods) || sameKind(one, Nodes));
    for (const informer of new Set(large.map((one) => this.#caches.informerOf(one)))) {
      informer.hold();
      onAbort(this.#halted.signal, () => informer.release());
    }
  }

  /** Starts the other controllers. `beforeWrite` runs before each of their writes, and throws to stop it. */
  lead(beforeWrite?: () => void): void {
    this.#launch(
      this.#options.controllers.filter(({ everyReplica }) => !everyReplica),
      beforeWrite,
    );
  }

  /** The names of the controllers that are awake and synced. */
  get working(): string[] {
    return [...this.#supervisors].filter(([, supervisor]) => supervisor.working).map(([name]) => name);
  }

  /** Runs every key again, as after a change of settings. */
  resync(): void {
    for (const supervisor of this.#supervisors.values()) supervisor.resync();
  }

  /** Takes no new keys, gives the runs under way `graceMs` to finish, then aborts them and stops the caches. */
  async stop(graceMs: number): Promise<void> {
    this.#draining.abort();
    if (graceMs === 0) this.#halted.abort();
    const deadline = setTimeout(() => this.#halted.abort(), graceMs);
    await Promise.all(this.#running);
    await this.#events.flush();
    clearTimeout(deadline);
    this.#halted.abort();
  }

  #launch(controllers: readonly Controller[], beforeWrite?: () => void): void {
    const { log, metrics, health, now = Date.now } = this.#options;
    const { signal } = this.#draining;
    const client = this.#client.with({ beforeWrite }).observedBy(this.#caches);
    const environment = {
      log,
      metrics,
      health,
      now,
      client,
      apis: this.#apis,
      caches: this.#caches,
      events: this.#events,
    };
    for (const controller of controllers) {
      if (this.#supervisors.has(controller.name)) throw new TypeError(`two controllers are named ${controller.name}`);
      const supervisor = new Supervisor(controller, environment);
      this.#supervisors.set(controller.name, supervisor);
      this.#running.push(health.supervise(`controller ${controller.name}`, supervisor.run(signal), signal));
    }
  }
}
