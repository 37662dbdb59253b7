import { randomBytes } from "node:crypto";
import { type Event, Events } from "../api/events.js";
import type { KubeClient } from "../kube/client.js";
import { isNamespaceTerminating, isNotFound } from "../kube/errors.js";
import { fitName } from "../kube/names.js";
import type { KubeObject, Stored } from "../kube/objects.js";
import { microTimestamp } from "../kube/time.js";
import type { Logger } from "./log.js";

const BURST = 25;
const REFILL_MS = 5 * 60_000;
const MAX_NOTE_BYTES = 1024;
const MAX_OBJECTS = 4096;

/** What has been said about one object. */
interface History {
  allowance: number;
  refilledAt: number;
  /** Writes go out in order, so that a repeat finds the Event it adds to. */
  writes: Promise<void>;
  readonly series: Map<string, { name: string; count: number }>;
}

/** Records Events in the background. Repeats fold into a series, floods are dropped, and a failure is only logged. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #instance: string;
  readonly #log: Logger;
  readonly #histories = new Map<string, History>();

  constructor(client: KubeClient, instance: string, log: Logger) {
    this.#client = client;
    this.#instance = instance;
    this.#log = log;
  }

  normal(object: Stored<KubeObject>, reason: string, note: string): void {
    this.#record(object, "Normal", reason, note);
  }

  warning(object: Stored<KubeObject>, reason: string, note: string): void {
    this.#record(object, "Warning", reason, note);
  }

  /** Resolves when every Event so far has been written or given up on. */
  async flush(): Promise<void> {
    await Promise.all([...this.#histories.values()].map(({ writes }) => writes));
  }

  #record({ apiVersion, kind, metadata }: Stored<KubeObject>, type: Event["type"], reason: string, note: string): void {
    const { name, namespace, uid } = metadata;
    const history = this.#historyOf(uid);
    const topic = JSON.stringify([type, reason, note]);
    const earlier = history.series.get(topic);
    if (earlier) earlier.count++;
    if (history.allowance < 1) return;
    history.allowance--;

    const series = earlier ?? { name: `${fitName(name, 200)}.${randomBytes(8).toString("hex")}`, count: 1 };
    remember(history.series, topic, series, BURST);
    const event: Event = {
      metadata: { name: series.name, namespace: namespace ?? "default" },
      regarding: { apiVersion, kind, name, namespace, uid },
      type,
      reason: reason.slice(0, 128),
      action: "Reconcile",
      note: truncate(note),
      eventTime: microTimestamp(),
      reportingController: "slipway.dev/operator",
      reportingInstance: this.#instance.slice(0, 128),
      series: earlier && { count: series.count, lastObservedTime: microTimestamp() },
    };
    history.writes = history.writes
      .then(() => this.#write(event))
      .catch((error: unknown) => {
        if (!isNamespaceTerminating(error)) this.#log.warn({ error, reason }, "cannot record an Event");
      });
  }

  async #write(event: Event): Promise<void> {
    try {
      if (event.series) await this.#client.patch(Events, event, { series: event.series });
      else await this.#client.create(Events, event);
    } catch (error) {
      // Events expire after an hour, so the start of a series may be gone.
      if (!event.series || !isNotFound(error)) throw error;
      await this.#client.create(Events, event);
    }
  }

  #historyOf(uid: string): History {
    const now = performance.now();
    const history = this.#histories.get(uid) ?? {
      allowance: BURST,
      refilledAt: now,
      writes: Promise.resolve(),
      series: new Map(),
    };
    history.allowance = Math.min(BURST, history.allowance + (now - history.refilledAt) / REFILL_MS);
    history.refilledAt = now;
    remember(this.#histories, uid, history, MAX_OBJECTS);
    return history;
  }
}

/** Sets a key as the most recent, and drops the least recent one past `limit`. */
function remember<V>(map: Map<string, V>, key: string, value: V, limit: number): void {
  map.delete(key);
  map.set(key, value);
  const [oldest] = map.keys();
  if (map.size > limit && oldest !== undefined) map.delete(oldest);
}

function truncate(note: string): string {
  const { read } = new TextEncoder().encodeInto(note, new Uint8Array(MAX_NOTE_BYTES));
  return note.slice(0, read);
}
