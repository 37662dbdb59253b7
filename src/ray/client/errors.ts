import { SlipwayError } from "../../support/errors.js";
import type { RayClusterStatus } from "./types.js";

/** A cluster is absent, has failed or is not ready for what was asked. `status` says which, and why. */
export class RayClusterError extends SlipwayError {
  override name = "RayClusterError";
  readonly status: RayClusterStatus;

  constructor(status: RayClusterStatus, hint?: string) {
    const { name, namespace, state, message } = status;
    if (state === "Unknown") {
      super(`there is no Ray cluster "${name}" in namespace ${namespace}`, {
        hint: "List them with: slipway ray list",
      });
    } else {
      super(`Ray cluster "${name}" ${state === "Failed" ? "has failed" : "is not ready"}: ${message}`, { hint });
    }
    this.status = status;
  }
}
