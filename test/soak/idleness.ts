// The rule for giving back, judged from pods and Nodes and with none of the operator's logic.
import { expect } from "vitest";
import { hasFinished, WRAPPER_LABEL } from "../../src/api/appwrapper.js";
import { isReleased, payerOf } from "../../src/api/machine-claim.js";
import { isConditionTrue } from "../../src/kube/conditions.js";
import { controllerOf } from "../../src/kube/objects.js";
import { IDLE_TIMEOUT_MS, PROVISIONING_TIMEOUT_MS, type SoakCluster } from "./cluster.js";
import { type Snapshot, takeSnapshot } from "./snapshot.js";

/** For the operator's back-off after a fault, and for a loaded machine. */
const SLACK_MS = 15_000;

/** Bought Nodes that do no work and are not on their way back, each with its holder and how long that may last. */
function idleMachines({ claims, nodes, pods, wrappers }: Snapshot): Map<string, number> {
  const ready = nodes
    .filter(({ status }) => isConditionTrue(status?.conditions, "Ready"))
    .map(({ metadata }) => metadata.name);
  const ended = wrappers.filter(hasFinished).map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  const work = pods.filter(
    (pod) =>
      pod.status?.phase === "Running" &&
      controllerOf(pod)?.kind !== "DaemonSet" &&
      !ended.includes(`${pod.metadata.namespace}/${pod.metadata.labels?.[WRAPPER_LABEL]}`),
  );
  const entries = claims.flatMap((claim) => {
    const machines = claim.spec.machines.flatMap((machine, index) => {
      const { node } = claim.status?.machines[index] ?? {};
      if (isReleased(claim, index) || !ready.includes(node)) return [];
      const { namespace, name } = payerOf(machine);
      const busy = work.some(({ metadata, spec }) => spec.nodeName === node && metadata.namespace === namespace);
      // One that has not been used may be waiting for the rest of its gang to boot.
      const allowed = IDLE_TIMEOUT_MS + SLACK_MS + (machine.usedAt ? 0 : PROVISIONING_TIMEOUT_MS);
      return { key: `${node} of ${namespace}/${name} in ${claim.metadata.name}`, busy, allowed };
    });
    // Where a named machine cannot be removed, one that works keeps the others.
    if (!claim.spec.offer.removable && machines.some(({ busy }) => busy)) return [];
    return machines.filter(({ busy }) => !busy).map(({ key, allowed }) => [key, allowed]);
  });
  return new Map(entries);
}

export class Idleness {
  #idleMs = new Map<string, number>();
  /** When the last snapshot was taken, if the operator could act then. */
  #ableAt: number | undefined;

  /** The machines that are idle past the rule. Only time in which the operator was `able` to act counts. */
  overdue(snapshot: Snapshot, able: boolean): string[] {
    // A long gap between two snapshots is an outage of the API server.
    const passed = able && this.#ableAt ? Math.min(3000, Date.now() - this.#ableAt) : 0;
    this.#ableAt = able ? Date.now() : undefined;
    const [idle, before] = [idleMachines(snapshot), this.#idleMs];
    this.#idleMs = new Map([...idle.keys()].map((key) => [key, before.has(key) ? before.get(key) + passed : 0]));
    return [...this.#idleMs]
      .filter(([key, ms]) => ms > idle.get(key))
      .map(([key, ms]) => `${key} is idle for ${ms} ms`);
  }
}

/** Before any namespace is deleted, which would hide a machine that an ending has left behind. */
export async function expectNoIdleMachine(cluster: SoakCluster): Promise<void> {
  const idle = async () => [...idleMachines(await takeSnapshot(cluster)).keys()];
  let left = await idle().catch(() => undefined);
  const stillIdle = async () => {
    const now = await idle();
    left = left?.filter((key) => now.includes(key)) ?? now;
    return left;
  };
  await expect.poll(stillIdle, { timeout: 180_000, interval: 1000, message: "idle machines go back" }).toEqual([]);
}
