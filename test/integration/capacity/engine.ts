import { Engine } from "../../../src/runtime/engine.js";
import { Health } from "../../../src/runtime/health.js";
import { createLogger } from "../../../src/runtime/log.js";
import { Metrics } from "../../../src/runtime/metrics.js";

/** Runs controllers in this process. `beforeWrite` may throw, to cut them off between two writes. */
export function startEngine(client, controllers, beforeWrite?: () => void): Engine {
  const log = createLogger("error", { write: () => {} });
  const engine = new Engine({
    client,
    controllers,
    log,
    metrics: new Metrics(),
    health: new Health(log),
    identity: "test",
  });
  engine.lead(beforeWrite);
  return engine;
}
