import type { KubeClient } from "../../kube/client.js";
import { isConflict, isNamespaceTerminating } from "../../kube/errors.js";
import { openScope, unlessAborted } from "../../support/async.js";
import { sum } from "../../support/collections.js";
import { formatDuration } from "../../support/duration.js";
import { TimeoutError } from "../../support/errors.js";
import type { CacheReader } from "../cache/reader.js";
import type { EventRecorder } from "../events.js";
import { isBug, type Logger } from "../log.js";
import type { Metrics } from "../metrics.js";
import { standard } from "../standard-metrics.js";
import { type Result, TerminalError } from "./result.js";
import type { Context, Controller } from "./types.js";
import { type Priority, WorkQueue } from "./work-queue.js";

export interface WorkersEnvironment {
  readonly cache: CacheReader;
  /** Aborting its signal cuts short the runs under way. */
  readonly client: KubeClient;
  readonly events: EventRecorder;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly now: () => number;
  readonly predecessor?: string | undefined;
  /** Resolves true when the caches can be trusted; false if the controller is stopping instead. */
  readonly cachesReady: () => Promise<boolean>;
}

const DEFAULT_CONCURRENCY = 8;
const DEFAULT_TIMEOUT_MS = 120_000;

/** Runs a controller's keys, and holds the one policy for what follows each outcome. */
export class Workers {
  readonly #controller: Controller;
  readonly #environment: WorkersEnvironment;
  readonly #queue: WorkQueue;
  readonly #labels: { controller: string };
  readonly #queueLabels: { name: string; controller: string };
  readonly #stopSampling: () => void;

  constructor(controller: Controller, environment: WorkersEnvironment) {
    const { name, concurrency = DEFAULT_CONCURRENCY, backoff } = controller;
    const { metrics } = environment;
    this.#controller = controller;
    this.#environment = environment;
    this.#labels = { controller: name };
    this.#queueLabels = { name, controller: name };
    this.#queue = new WorkQueue({
      concurrency,
      backoff,
      work: (key, waitedMs) => this.#work(key, waitedMs),
      onAdd: () => metrics.counter(standard.adds).inc(this.#queueLabels),
    });
    this.#stopSampling = metrics.onScrape(() => this.#sample());

    // A rate needs the zero before the first increment.
    metrics.gauge(standard.maxWorkers).set(this.#labels, concurrency);
    metrics.counter(standard.retries).inc(this.#queueLabels, 0);
    for (const spec of [standard.errors, standard.terminalErrors, standard.panics])
      metrics.counter(spec).inc(this.#labels, 0);
    for (const result of ["success", "error", "requeue", "requeue_after"]) this.#count(result, 0);
  }

  add(key: string, priority?: Priority): void {
    this.#queue.add(key, priority);
  }

  addAll(): void {
    for (const key of this.#controller.allKeys(this.#environment.cache)) this.add(key, "routine");
  }

  contextFor(signal: AbortSignal, key?: string): Context {
    const { cache, client, events, log, metrics, now, predecessor } = this.#environment;
    const enqueue = (other: string): void => this.add(other);
    return {
      cache,
      events,
      metrics,
      signal,
      now,
      enqueue,
      predecessor,
      client: client.with({ signal }),
      log: log.child({ key }),
    };
  }

  async drain(): Promise<void> {
    await this.#queue.close();
    this.#sample();
    this.#stopSampling();
  }

  async #work(key: string, waitedMs: number): Promise<void> {
    const { client, metrics, cachesReady } = this.#environment;
    if (!(await cachesReady())) return;
    const startedAt = performance.now();
    const ms = this.#controller.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const scope = openScope(client.signal, {
      ms,
      error: () => new TimeoutError(`the reconcile took over ${formatDuration(ms)}`),
    });
    const context = this.contextFor(scope.signal, key);
    try {
      // A run that ignores its deadline is left behind. Its client has stopped, so it can do no harm.
      this.#succeeded(key, await unlessAborted(this.#controller.reconcile(key, context), scope.signal));
    } catch (error) {
      if (!client.signal?.aborted) this.#failed(key, error, context.log);
    } finally {
      scope.close();
    }
    const seconds = (performance.now() - startedAt) / 1000;
    metrics.seconds(standard.reconcileTime).observe(this.#labels, seconds);
    metrics.seconds(standard.workTime).observe(this.#queueLabels, seconds);
    metrics.seconds(standard.queueTime).observe(this.#queueLabels, waitedMs / 1000);
  }

  #succeeded(key: string, result: Result): void {
    this.#queue.forget(key);
    if (result) {
      const ms = "requeueAt" in result ? result.requeueAt - this.#environment.now() : result.requeueAfterMs;
      this.#queue.addAfter(key, Math.max(0, ms));
    }
    this.#count(result ? "requeue_after" : "success");
  }

  #failed(key: string, error: unknown, log: Logger): void {
    const { metrics } = this.#environment;
    if (isConflict(error)) {
      // Someone else wrote first. That is routine, and the watch is about to bring their version.
      log.debug({ error }, "conflict; retrying");
      this.#count("requeue");
    } else if (isNamespaceTerminating(error)) {
      // The object is about to go with its namespace. Nobody should be paged for that.
      log.debug({ error }, "the namespace is being deleted");
      this.#count("requeue");
    } else {
      log.error({ error }, "reconcile failed");
      this.#count("error");
      metrics.counter(standard.errors).inc(this.#labels);
      if (isBug(error)) metrics.counter(standard.panics).inc(this.#labels);
    }
    if (error instanceof TerminalError) {
      this.#queue.forget(key);
      metrics.counter(standard.terminalErrors).inc(this.#labels);
    } else {
      this.#queue.retry(key);
      metrics.counter(standard.retries).inc(this.#queueLabels);
    }
  }

  #count(result: string, by = 1): void {
    this.#environment.metrics.counter(standard.reconciles).inc({ ...this.#labels, result }, by);
  }

  #sample(): void {
    const { metrics } = this.#environment;
    const { depth, runningMs } = this.#queue;
    metrics.gauge(standard.depth).set(this.#queueLabels, depth);
    metrics.gauge(standard.activeWorkers).set(this.#labels, runningMs.length);
    metrics.gauge(standard.unfinishedWork).set(this.#queueLabels, sum(runningMs) / 1000);
    metrics.gauge(standard.longestRunning).set(this.#queueLabels, Math.max(0, ...runningMs) / 1000);
  }
}
