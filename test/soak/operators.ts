// The operator's processes, each behind a network that can fail, and restarted as a kubelet would.
import { copyFileSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import { KubeClient } from "../../src/kube/client.js";
import { answersOk } from "../../src/sandbox/http.js";
import type { OperatorProcess } from "../../src/sandbox/operator-process.js";
import { LOOPBACK } from "../../src/sandbox/ports.js";
import { pause } from "../../src/support/async.js";
import type { TestSandbox } from "../support/index.js";
import { startTcpProxy } from "../support/tcp-proxy.js";

const HEAP_PROBE = new URL("heap-probe.mjs", import.meta.url);
/** What V8 keeps about code in order to optimize it. It grows by several MiB as more of the program gets hot. */
const NOT_DATA = ["code", "hidden", "object shape"];

function dataBytesOf({ snapshot: { meta }, nodes }): number {
  const [type, size] = ["type", "self_size"].map((field) => meta.node_fields.indexOf(field));
  let bytes = 0;
  for (let at = 0; at < nodes.length; at += meta.node_fields.length)
    if (!NOT_DATA.includes(meta.node_types[type][nodes[at + type]])) bytes += nodes[at + size];
  return bytes;
}

export class SoakedOperator {
  readonly process: OperatorProcess;
  readonly network: Awaited<ReturnType<typeof startTcpProxy>>;
  /** The ServiceAccount's, which must not show in a log either. */
  readonly token: string;
  starts = 0;
  readonly #stopped = new AbortController();

  constructor(process, network, token) {
    Object.assign(this, { process, network, token });
    void this.#keepRunning();
  }

  /** Restarts the main process, that of the mesh and a second main replica, each behind a proxy of its own. */
  static async takeOver(box: TestSandbox): Promise<SoakedOperator[]> {
    process.env.NODE_OPTIONS = `--import=${HEAP_PROBE}`;
    const takeOver = async (replica: OperatorProcess) => {
      const { kubeconfig } = replica.launch;
      const direct = await KubeClient.connect({ kubeconfig });
      const network = await startTcpProxy(direct);
      await replica.stop();
      writeFileSync(kubeconfig, network.kubeconfig);
      return new SoakedOperator(replica, network, direct.connection.user.token);
    };
    const second = await box.addReplica();
    const { kubeconfig, stem } = second.launch;
    copyFileSync(kubeconfig, `${stem}.kubeconfig`);
    Object.assign(second.launch, { kubeconfig: `${stem}.kubeconfig` });
    return Promise.all([...box.sandbox.operator.processes.values(), second].map(takeOver));
  }

  get name(): string {
    return this.process.launch.parts.join("+");
  }

  /** Whether it serves its webhooks. A sandbox has no Service that would route around a replica that starts. */
  ready(): Promise<boolean> {
    return answersOk(`http://${LOOPBACK}:${this.process.launch.ports.probes}/readyz`);
  }

  /** Whether it leads, with every cache full and every watch open. */
  async healthy(): Promise<boolean> {
    const metrics = await this.process.metrics().catch(() => "");
    const gauges = metrics.match(/^(leader_election_master_status|slipway_(controller|watch)_up)\{.*/gm) ?? [];
    return gauges.length > 0 && gauges.every((line) => line.endsWith(" 1"));
  }

  /** MiB of data that it holds. */
  async heap(): Promise<number> {
    const readings = () => [...this.process.log().matchAll(/^heap snapshot: (.+)\n/gm)];
    const before = readings().length;
    process.kill(this.#pid, "SIGUSR2");
    await expect.poll(() => readings().length, { timeout: 120_000 }).toBeGreaterThan(before);
    const file = readings().at(-1)[1];
    const snapshot = JSON.parse(readFileSync(file, "utf8"));
    rmSync(file);
    return dataBytesOf(snapshot) / 2 ** 20;
  }

  sockets(): number {
    const isSocket = (fd) => {
      try {
        return readlinkSync(`/proc/${this.#pid}/fd/${fd}`).startsWith("socket:");
      } catch {
        return false;
      }
    };
    return readdirSync(`/proc/${this.#pid}/fd`).filter(isSocket).length;
  }

  close(): void {
    this.#stopped.abort();
    this.network.close();
  }

  get #pid(): number {
    return Number(readFileSync(`${this.process.launch.stem}.pid`, "utf8"));
  }

  async #keepRunning(): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      this.starts++;
      await this.process.start(signal).catch(() => pause(250));
      await this.process.exited;
    }
  }
}

/** Whether one of the replicas that run this part is healthy. */
export async function hasLeader(operators: readonly SoakedOperator[], part: string): Promise<boolean> {
  const replicas = operators.filter(({ process }) => process.launch.parts.includes(part));
  return (await Promise.all(replicas.map((replica) => replica.healthy()))).includes(true);
}
