import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { toYaml } from "../support/documents.js";
import { writeAtomically } from "../support/files.js";
import { isRecord, type JsonObject } from "../support/json.js";
import { packagePath } from "../support/package.js";
import { answersOk } from "./http.js";
import { freePort, LOOPBACK } from "./ports.js";
import { Child, type Exit, startPatiently } from "./process.js";
import { Restarts } from "./restarts.js";
import type { Scraper } from "./scraper.js";

export interface OperatorLaunch {
  /** Its files are this path with `.yaml` and `.pid` added. */
  readonly stem: string;
  readonly logFile: string;
  readonly kubeconfig: string;
  readonly parts: readonly string[];
  readonly scrape: Scraper;
  readonly ports: { readonly probes: number; readonly metrics: number; readonly webhooks: number };
}

export async function operatorPorts(): Promise<OperatorLaunch["ports"]> {
  return { probes: await freePort(), metrics: await freePort(), webhooks: await freePort() };
}

/** Later layers win, key by key. Lists are replaced whole. */
export function mergeSettings(...layers: ReadonlyArray<JsonObject | undefined>): JsonObject {
  const merged: JsonObject = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    const before = merged[key];
    merged[key] = isRecord(before) && isRecord(value) ? mergeSettings(before, value) : value;
  }
  return merged;
}

/** One replica of the built operator, under its own ServiceAccount. It is restarted if it exits unasked. */
export class OperatorProcess {
  readonly launch: OperatorLaunch;
  #child: Child | undefined;
  readonly #restarts = new Restarts();
  /** How much of the log file is from earlier deployments. */
  readonly #inherited: number;

  constructor(launch: OperatorLaunch) {
    this.launch = launch;
    this.#inherited = existsSync(launch.logFile) ? readFileSync(launch.logFile, "utf8").length : 0;
  }

  get running(): boolean {
    return this.#child?.running ?? false;
  }

  get exited(): Promise<Exit> | undefined {
    return this.#child?.exited;
  }

  /** Writes its settings file, with its own parts and addresses. */
  async writeSettings(settings: JsonObject): Promise<void> {
    const { stem, parts, ports } = this.launch;
    const own = {
      parts,
      probeAddress: `${LOOPBACK}:${ports.probes}`,
      metricsAddress: `${LOOPBACK}:${ports.metrics}`,
      webhook: { address: `${LOOPBACK}:${ports.webhooks}`, url: `https://${LOOPBACK}:${ports.webhooks}` },
    };
    await writeAtomically(`${stem}.yaml`, toYaml(mergeSettings(settings, own)));
  }

  /** Starts it unless it runs, and waits for `/readyz`. */
  async start(signal?: AbortSignal): Promise<void> {
    await startPatiently(
      () => (this.#child?.running ? this.#child : this.#spawn()),
      () => answersOk(`http://${LOOPBACK}:${this.launch.ports.probes}/readyz`),
      signal,
    );
  }

  #spawn(): Child {
    const { stem, logFile, kubeconfig } = this.launch;
    const args = [
      packagePath("dist", "slipway.js"),
      "operator",
      "--kubeconfig",
      kubeconfig,
      "--config",
      `${stem}.yaml`,
    ];
    this.#child = new Child({ name: "the operator", command: process.execPath, args, env: process.env, logFile });
    writeFileSync(`${stem}.pid`, `${this.#child.pid}\n`);
    this.#restarts.watch(this.#child, () => this.#spawn());
    return this.#child;
  }

  /** SIGTERM: it drains and gives up its Lease. */
  async stop(): Promise<Exit | undefined> {
    this.#restarts.cancel();
    return this.#child?.stop(30_000);
  }

  /** SIGKILL. Its successor leads once the Lease has run out. */
  async kill(): Promise<Exit | undefined> {
    this.#restarts.cancel();
    return this.#child?.kill();
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  signal(name: NodeJS.Signals): void {
    if (name === "SIGKILL" || name === "SIGTERM") this.#restarts.cancel();
    this.#child?.signal(name);
  }

  /** All that it has logged, over restarts. */
  log(): string {
    return this.#child?.log().slice(this.#inherited) ?? "";
  }

  metrics(): Promise<string> {
    return this.launch.scrape(`https://${LOOPBACK}:${this.launch.ports.metrics}/metrics`);
  }
}
