import { NodeResourceTopologies, type NodeResourceTopology } from "../../api/topology.js";
import type { KubeClient } from "../../kube/client.js";
import type { ConditionUpdate } from "../../kube/conditions.js";
import { createLogger, type Logger } from "../../runtime/log.js";
import { MAX_TIMER_MS, Notifier, pause } from "../../support/async.js";
import { messageOf, SlipwayError } from "../../support/errors.js";
import { sameJson } from "../../support/json.js";
import { type ExporterOptions, READINESS_CONDITIONS } from "./contract.js";
import { LocalPods } from "./local-pods.js";
import { publish, setReadiness } from "./publish.js";
import { scan } from "./scan.js";
import { offersAnything } from "./zones.js";

const EVENT_GAP_MS = 1000;
const RETRY_MS = 2000;
/**
 * How long an empty reply is ignored. A kubelet that is starting gives one for a while, and one that was reconfigured
 * gives one for good.
 */
const EMPTY_REPLY_GRACE_MS = 120_000;

type Trigger = "periodic" | "reactive";

/** Publishes this node's topology until `signal` aborts. A failed scan never ends it. */
export async function runExporter(
  connection: KubeClient,
  options: ExporterOptions,
  signal: AbortSignal,
): Promise<void> {
  const client = connection.with({ signal });
  const log = createLogger(options.verbosity >= 4 ? "debug" : "info").child({ node: options.node });
  const pods = new LocalPods();
  const changes = new Notifier();
  const firstList = new Notifier();
  const onChange = (): void => {
    firstList.notify();
    if (options.refreshMode !== "Periodic") changes.notify();
  };
  const following = pods.follow(client, options.node, onChange, (error) => {
    firstList.notify();
    log.warn({ error }, "cannot watch this node's pods; retrying");
  });
  await firstList.wait(signal);
  await changes.wait(signal, 0);

  const exporter = new Exporter({ client, options, pods, log, signal });
  const period = options.refreshMode === "Events" || options.sleepInterval === 0 ? MAX_TIMER_MS : options.sleepInterval;
  let trigger: Trigger = "periodic";
  while (!signal.aborted) {
    const startedAt = performance.now();
    const succeeded = await exporter.refresh(trigger);
    trigger = (await changes.wait(signal, succeeded ? period : Math.min(period, RETRY_MS))) ? "reactive" : "periodic";
    if (trigger === "reactive") await pause(Math.max(0, startedAt + EVENT_GAP_MS - performance.now()), signal);
  }
  await following;
}

interface Environment {
  readonly client: KubeClient;
  readonly options: ExporterOptions;
  readonly pods: LocalPods;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

class Exporter {
  readonly #environment: Environment;
  readonly #warned = new Set<string>();
  #reported: readonly ConditionUpdate[] = [];
  #emptySince: number | undefined;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** One scan, its publication and the pod's readiness. Returns whether all three worked. */
  async refresh(trigger: Trigger): Promise<boolean> {
    const { client, options, pods, log, signal } = this.#environment;
    let step: keyof typeof READINESS_CONDITIONS = "scan";
    let failure: unknown;
    try {
      const scanned = await scan(options, {
        signal,
        ended: (key) => pods.hasEnded(key),
        guaranteed: (key) => pods.isGuaranteed(key),
        warn: (problem) => this.#warnOnce(problem),
      });
      log.debug({ trigger, zones: scanned.zones }, "scanned");
      step = "publish";
      if (options.publish) {
        const stored = await client.find(NodeResourceTopologies, scanned);
        this.#refuseToBlank(scanned, stored);
        if (await publish(client, scanned, stored, trigger)) log.info({ trigger }, "topology published");
      }
    } catch (error) {
      if (signal.aborted) return false;
      log.warn({ error }, `cannot ${step}; the stored topology stays`);
      failure = error;
    }
    const condition = (type: string, failed: boolean, reason: string): ConditionUpdate =>
      failed ? { type, status: "False", reason, message: messageOf(failure) } : { type, status: "True", reason: type };
    const reported = await this.#report([
      condition(READINESS_CONDITIONS.scan, failure !== undefined && step === "scan", "ScanFailed"),
      condition(READINESS_CONDITIONS.publish, failure !== undefined, "UpdateFailed"),
    ]);
    return reported && failure === undefined;
  }

  #refuseToBlank(scanned: NodeResourceTopology, stored: NodeResourceTopology | undefined): void {
    const blanks = offersAnything(stored?.zones) && !offersAnything(scanned.zones);
    this.#emptySince = blanks ? (this.#emptySince ?? performance.now()) : undefined;
    if (this.#emptySince !== undefined && performance.now() - this.#emptySince < EMPTY_REPLY_GRACE_MS) {
      throw new SlipwayError("the kubelet suddenly offers nothing");
    }
  }

  async #report(conditions: readonly ConditionUpdate[]): Promise<boolean> {
    const { REFERENCE_POD_NAME: name, REFERENCE_NAMESPACE: namespace } = process.env;
    if (!name || sameJson(conditions, this.#reported)) return true;
    try {
      await setReadiness(this.#environment.client, { name, namespace }, conditions);
      this.#reported = conditions;
      return true;
    } catch (error) {
      if (!this.#environment.signal.aborted) this.#environment.log.warn({ error }, "cannot set the pod's readiness");
      return false;
    }
  }

  #warnOnce(problem: string): void {
    if (!this.#warned.has(problem)) this.#environment.log.warn(problem);
    this.#warned.add(problem);
  }
}
