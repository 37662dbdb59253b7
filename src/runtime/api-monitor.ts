import { ApiServices, CustomResourceDefinitions } from "../api/crd.js";
import type { KubeClient } from "../kube/client.js";
import { servedKinds } from "../kube/discovery.js";
import type { Kind } from "../kube/kind.js";
import { type ReflectorTiming, reflect } from "../kube/reflector.js";
import { Notifier } from "../support/async.js";
import { sameJson } from "../support/json.js";
import type { Logger } from "./log.js";

// Discovery trails a CRD's change by a moment that nothing announces. So after each change it is asked again at
// growing intervals, which end in a slow safety net.
const FIRST_RECHECK_MS = 100;
const RECHECK_GROWTH = 4;
const SLOWEST_RECHECK_MS = 10 * 60_000;
const SLOWEST_RETRY_MS = 15_000;

/** Knows which kinds the cluster serves, as CRDs and aggregated APIs come and go. */
export class ApiMonitor {
  readonly #log: Logger;
  readonly #notifiers: ReadonlyMap<string, Notifier>;
  readonly #plurals = new Map<string, string[]>();
  readonly #listeners = new Set<() => void>();

  constructor(kinds: readonly Kind[], log: Logger) {
    this.#log = log;
    this.#notifiers = new Map(kinds.filter(({ group }) => group).map(({ apiVersion }) => [apiVersion, new Notifier()]));
  }

  /** Undefined until discovery has answered. */
  serves({ group, apiVersion, plural }: Kind): boolean | undefined {
    return group === "" || this.#plurals.get(apiVersion)?.includes(plural);
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  recheck({ apiVersion }: Kind): void {
    this.#notifiers.get(apiVersion)?.notify();
  }

  /** Runs until the client's signal aborts. */
  async run(client: KubeClient, timing?: ReflectorTiming): Promise<void> {
    await Promise.all([
      ...[CustomResourceDefinitions, ApiServices].map((kind) => this.#followDefinitions(client, kind, timing)),
      ...[...this.#notifiers].map(([apiVersion, notifier]) => this.#followDiscovery(client, apiVersion, notifier)),
    ]);
  }

  async #followDefinitions(client: KubeClient, kind: Kind, timing: ReflectorTiming | undefined): Promise<void> {
    for await (const step of reflect(client, kind, { metadataOnly: true }, timing)) {
      if (step.type === "FAILED")
        this.#log.debug({ error: step.error, resource: kind.plural }, "watch failed; retrying");
      if (step.type === "LISTED") for (const notifier of this.#notifiers.values()) notifier.notify();
      if (!("object" in step) || step.type === "BOOKMARK") continue;
      // Both kinds are named "<something>.<group>".
      const group = step.object.metadata.name.replace(/^[^.]*\./, "");
      for (const [apiVersion, notifier] of this.#notifiers) if (apiVersion.startsWith(`${group}/`)) notifier.notify();
    }
  }

  async #followDiscovery(client: KubeClient, apiVersion: string, notifier: Notifier): Promise<void> {
    let delay = FIRST_RECHECK_MS;
    while (!client.signal?.aborted) {
      try {
        const plurals = (await servedKinds(client, apiVersion)).map(({ plural }) => plural).sort();
        if (!sameJson(plurals, this.#plurals.get(apiVersion))) {
          this.#plurals.set(apiVersion, plurals);
          for (const listener of this.#listeners) listener();
        }
      } catch (error) {
        if (!client.signal?.aborted) this.#log.warn({ error, apiVersion }, "discovery failed; retrying");
        delay = Math.min(delay, SLOWEST_RETRY_MS);
      }
      const changed = await notifier.wait(client.signal, delay);
      delay = changed ? FIRST_RECHECK_MS : Math.min(delay * RECHECK_GROWTH, SLOWEST_RECHECK_MS);
    }
  }
}
