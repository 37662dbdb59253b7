import type { Health } from "./health.js";
import type { Logger } from "./log.js";
import type { Metrics } from "./metrics.js";

/** The three ways in which the process tells an admin how it is. */
export interface Telemetry {
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly health: Health;
}
