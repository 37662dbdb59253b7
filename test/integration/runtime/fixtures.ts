import { expect, onTestFinished } from "vitest";
import * as z from "zod";
import { conditionsSchema, crdFor } from "../../../src/api/crd-schema.js";
import type { KubeClient } from "../../../src/kube/client.js";
import { defineKind } from "../../../src/kube/kind.js";
import { Engine } from "../../../src/runtime/engine.js";
import { Health } from "../../../src/runtime/health.js";
import type { Controller } from "../../../src/runtime/index.js";
import { createLogger } from "../../../src/runtime/log.js";
import { Metrics } from "../../../src/runtime/metrics.js";
import { uniqueName } from "../../support/index.js";

export const FAST = { backoff: { firstMs: 10, maxMs: 100 }, watchSeconds: 300 };

/** A kind of its own for each caller, so that tests on one control plane never meet. */
export function widgetKind() {
  const Widgets = defineKind(`${uniqueName("g")}.slipway.test/v1`, "Widget", "widgets");
  const status = z.object({ note: z.string().optional(), conditions: conditionsSchema.optional() });
  const schema = z.object({ spec: z.record(z.string(), z.string()).optional(), status: status.optional() });
  return { Widgets, crd: crdFor(Widgets, { schema }) };
}

export function telemetry() {
  const logs = [];
  const log = createLogger("debug", { write: (line) => void logs.push(JSON.parse(line)) });
  const metrics = new Metrics();
  /** The value of the series that starts with this text. */
  const metric = async (series: string) => {
    const line = (await metrics.render()).split("\n").find((candidate) => candidate.startsWith(series));
    return line === undefined ? undefined : Number(line.split(" ").at(-1));
  };
  return { log, logs, metrics, metric, health: new Health(log) };
}

export async function startEngine(client: KubeClient, controllers: Controller[], { timing = FAST, awake = true } = {}) {
  const observed = telemetry();
  const engine = new Engine({ ...observed, client, controllers, identity: "test", timing });
  onTestFinished(() => engine.stop(0));
  engine.lead();
  if (awake) await expect.poll(() => engine.working).toHaveLength(controllers.length);
  return { engine, ...observed };
}
