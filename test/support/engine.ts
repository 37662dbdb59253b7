import type { TestContext } from "vitest";
import { Leases } from "../../src/api/coordination.js";
import { KubeClient } from "../../src/kube/client.js";
import { DEFAULT_NAMESPACE, instanceOf } from "../../src/operator/instance.js";
import { loadSettings } from "../../src/operator/settings.js";
import { Engine } from "../../src/runtime/engine.js";
import { Health } from "../../src/runtime/health.js";
import { createLogger } from "../../src/runtime/log.js";
import { Metrics } from "../../src/runtime/metrics.js";
import type { TestSandbox } from "./sandbox.js";

/** Runs controllers in this process. `beforeWrite` may throw, to cut them off between two writes. */
export function startEngine(client, controllers, beforeWrite?: () => void, now?: () => number): Engine {
  const log = createLogger("error", { write: () => {} });
  const engine = new Engine({
    client,
    controllers,
    log,
    now,
    metrics: new Metrics(),
    health: new Health(log),
    identity: "test",
  });
  engine.lead(beforeWrite);
  return engine;
}

/**
 * For one test, runs the operator's controllers in this process, under its own account and on a clock that the test
 * moves. The operator's process becomes a standby, and so still answers the webhooks.
 */
export async function inVirtualTime(box: TestSandbox, context: TestContext) {
  const { kubeconfig, stem } = box.operator.launch;
  const settings = await loadSettings(`${stem}.yaml`, {});
  const instance = instanceOf(settings.parts, DEFAULT_NAMESPACE, () => settings);
  const lease = { name: instance.name, namespace: instance.namespace };
  if ((await box.admin.find(Leases, lease))?.spec.holderIdentity !== "test") {
    await box.operator.stop();
    await box.admin.delete(Leases, lease);
    await box.admin.create(Leases, { metadata: lease, spec: { holderIdentity: "test", leaseDurationSeconds: 3600 } });
    await box.operator.start();
  }
  let skippedMs = 0;
  const client = await KubeClient.connect({ kubeconfig });
  const controllers = instance.parts.flatMap(({ part, environment }) => part.controllers(environment));
  const engine = startEngine(client, controllers, undefined, () => Date.now() + skippedMs);
  context.onTestFinished(() => engine.stop(0).then(() => client.close()));
  return {
    skip(ms: number): void {
      skippedMs += ms;
      engine.resync();
    },
  };
}
