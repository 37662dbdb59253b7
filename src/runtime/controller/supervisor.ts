import { setMaxListeners } from "node:events";
import type { KubeClient } from "../../kube/client.js";
import { type Kind, resourceName, sameKind } from "../../kube/kind.js";
import { Notifier, openScope, whenAborted } from "../../support/async.js";
import { jitter } from "../../support/backoff.js";
import type { ApiMonitor } from "../api-monitor.js";
import type { Caches } from "../cache/caches.js";
import type { Informer } from "../cache/informer.js";
import { CacheReader } from "../cache/reader.js";
import type { EventRecorder } from "../events.js";
import { standard } from "../standard-metrics.js";
import type { Telemetry } from "../telemetry.js";
import { type Controller, kindsOf, viewsOf } from "./types.js";
import { Workers } from "./workers.js";

export interface SupervisorEnvironment extends Telemetry {
  readonly apis: ApiMonitor;
  readonly caches: Caches;
  readonly client: KubeClient;
  readonly events: EventRecorder;
  readonly now: () => number;
}

const SYNC_LIMIT_MS = 120_000;
const RESYNC_MS = 10 * 3_600_000;

/** Wakes one controller when its APIs are served, and puts it to sleep when they go or its predecessor runs. */
export class Supervisor {
  readonly #controller: Controller;
  readonly #environment: SupervisorEnvironment;
  #held: Informer[] = [];
  #workers: Workers | undefined;

  constructor(controller: Controller, environment: SupervisorEnvironment) {
    this.#controller = controller;
    this.#environment = { ...environment, log: environment.log.child({ controller: controller.name }) };
  }

  get working(): boolean {
    return this.#workers !== undefined;
  }

  resync(): void {
    this.#workers?.addAll();
  }

  /** Resolves after `stop` aborts and the runs under way have ended. */
  async run(stop: AbortSignal): Promise<void> {
    const { apis } = this.#environment;
    const kinds = kindsOf(this.#controller);
    const { predecessors } = this.#controller;
    const circumstances = (): string =>
      JSON.stringify([kinds.map((kind) => apis.serves(kind)), predecessors?.current()]);
    const notifier = new Notifier();
    const subscriptions = [apis, predecessors].map((source) => source?.onChange(() => notifier.notify()));

    // A term lasts while the served kinds and the predecessor stay the same, so no run sees them change.
    while (!stop.aborted) {
      const atStart = circumstances();
      const term = openScope(stop);
      const changed = async (): Promise<void> => {
        while (!term.signal.aborted && circumstances() === atStart) await notifier.wait(term.signal);
        term.close();
      };
      await Promise.all([this.#runWhileServed(term.signal), changed()]);
    }
    for (const unsubscribe of subscriptions) unsubscribe?.();
    this.#hold([]);
  }

  async #runWhileServed(signal: AbortSignal): Promise<void> {
    const { apis, caches, log, metrics } = this.#environment;
    const { name, optional = [], requires = [], unless = [], predecessors } = this.#controller;
    const views = viewsOf(this.#controller);
    const required = [...views, ...requires].filter((kind) => !optional.some((other) => sameKind(kind, other)));
    const isKnown = (kind: Kind): boolean => apis.serves(kind) !== undefined;
    if (![...required, ...unless].every(isKnown)) return;

    const missing = required.filter((kind) => !apis.serves(kind));
    const superseding = unless.filter((kind) => apis.serves(kind));
    if (missing.length + superseding.length > 0) {
      log.info({ missing: namesOf(missing), supersededBy: namesOf(superseding) }, "controller sleeps");
      return this.#hold([]);
    }
    if (predecessors && !predecessors.current()) return;
    const predecessor = predecessors?.current()?.deployment;
    if (predecessor && !predecessors?.beside) {
      log.warn({ deployment: predecessor }, "controller sleeps while its predecessor runs");
      return this.#hold([]);
    }
    // Failed discovery does not mean "not served": a controller that guessed so would make the wrong objects.
    if (!optional.every(isKnown)) return;

    const served = kindsOf(this.#controller).filter((kind) => apis.serves(kind));
    this.#hold(views.filter((view) => served.includes(view)).map((view) => caches.informerOf(view)));
    const up = metrics.gauge(standard.controllerUp);
    up.set({ controller: name }, 0);
    if (await this.#cachesReady(signal)) {
      up.set({ controller: name }, 1);
      log.info("controller started");
      await this.#work(
        new CacheReader(caches, views, (kind) => served.some((other) => sameKind(kind, other))),
        predecessor,
        signal,
      );
    }
    up.remove({ controller: name });
  }

  async #work(cache: CacheReader, predecessor: string | undefined, signal: AbortSignal): Promise<void> {
    const { caches, health } = this.#environment;
    const { name, triggers, background } = this.#controller;
    const cachesReady = (): Promise<boolean> => this.#cachesReady(signal);
    const workers = new Workers(this.#controller, { ...this.#environment, cache, cachesReady, predecessor });
    const subscriptions = triggers.map((trigger) =>
      caches.storeOf(trigger.view).subscribe((before, after) => {
        for (const key of trigger.keys(before, after, cache)) workers.add(key);
      }),
    );
    const resync = setInterval(() => workers.addAll(), jitter(RESYNC_MS));
    const aside = background && health.supervise(`controller ${name}`, background(workers.contextFor(signal)), signal);
    workers.addAll();
    this.#workers = workers;

    await whenAborted(signal);
    this.#workers = undefined;
    clearInterval(resync);
    for (const unsubscribe of subscriptions) unsubscribe();
    await Promise.all([workers.drain(), aside]);
  }

  // Past the limit it complains and keeps waiting: to exit would take the healthy controllers down too.
  async #cachesReady(signal: AbortSignal): Promise<boolean> {
    const unsynced = (): Informer[] => this.#held.filter((informer) => !informer.synced);
    while (!signal.aborted && unsynced().length > 0) {
      const scope = openScope(signal, { ms: SYNC_LIMIT_MS, error: () => new Error("caches did not sync") });
      setMaxListeners(0, scope.signal);
      await Promise.allSettled(unsynced().map((informer) => informer.whenSynced(scope.signal)));
      if (scope.signal.aborted && !signal.aborted) {
        this.#environment.log.error(
          { resources: namesOf(unsynced().map(({ view }) => view)) },
          "caches have not synced",
        );
      }
      scope.close();
    }
    return !signal.aborted;
  }

  // Taking the new before letting go of the old keeps shared watches open across terms.
  #hold(informers: Informer[]): void {
    for (const informer of informers) informer.hold();
    for (const informer of this.#held) informer.release();
    this.#held = informers;
  }
}

function namesOf(kinds: readonly Kind[]): string[] {
  return [...new Set(kinds.map((kind) => `${resourceName(kind)}/${kind.version}`))];
}
