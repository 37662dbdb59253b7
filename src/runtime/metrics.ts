import { Counter, collectDefaultMetrics, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";

export interface MetricSpec<Label extends string = string> {
  readonly name: string;
  readonly help: string;
  readonly labelNames?: readonly Label[];
}

/** The process's metrics. Asking twice for one name gives the same metric. */
export class Metrics {
  readonly registry: Registry = new Registry();
  readonly #samplers = new Set<() => void>();

  counter<Label extends string>(spec: MetricSpec<Label>): Counter<Label> {
    return this.#named(spec, () => new Counter({ ...spec, registers: [this.registry] }));
  }

  gauge<Label extends string>(spec: MetricSpec<Label>): Gauge<Label> {
    return this.#named(spec, () => new Gauge({ ...spec, registers: [this.registry] }));
  }

  /** A histogram of durations, by default from 1 ms to 4 minutes. */
  seconds<Label extends string>(
    spec: MetricSpec<Label>,
    buckets: number[] = exponentialBuckets(0.001, 4, 10),
  ): Histogram<Label> {
    return this.#named(spec, () => new Histogram({ ...spec, buckets, registers: [this.registry] }));
  }

  /** Runs `sample` before each scrape, for gauges that are cheaper to read than to keep. Returns the undo. */
  onScrape(sample: () => void): () => void {
    this.#samplers.add(sample);
    return () => this.#samplers.delete(sample);
  }

  /** Adds Node's memory, CPU, file and event loop figures. */
  includeProcess(): void {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 100 });
  }

  render(): Promise<string> {
    for (const sample of this.#samplers) sample();
    return this.registry.metrics();
  }

  #named<M>({ name }: MetricSpec, create: () => M): M {
    return (this.registry.getSingleMetric(name) as M | undefined) ?? create();
  }
}
