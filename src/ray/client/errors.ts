import { SlipwayError } from "../../support/errors.js";
import type { Ref } from "./observe.js";
import type { RayClusterStatus } from "./types.js";

/** A command for a hint, which runs as printed from any namespace. */
export function commandFor(command: string, { name, namespace }: Ref): string {
  return `slipway ${command} ${name} -n ${namespace}`;
}

/** What to do about a cluster that is not ready. */
export function waitHint(status: RayClusterStatus): string {
  return status.pausedSince === undefined
    ? `Follow it with: ${commandFor("ray wait", status)}`
    : `Bring it back with: ${commandFor("ray resume", status)}`;
}

/** A cluster is absent, has failed or is not ready for what was asked. `status` says which, and why. */
export class RayClusterError extends SlipwayError {
  override name = "RayClusterError";
  /** The cluster's status at the time of the failure. */
  readonly status: RayClusterStatus;

  constructor(status: RayClusterStatus, hint?: string) {
    const { name, namespace, state, message } = status;
    if (state === "Unknown") {
      super(`there is no Ray cluster "${name}" in namespace ${namespace}`, {
        hint: `List them with: slipway ray list -n ${namespace}`,
      });
    } else {
      super(`Ray cluster "${name}" ${state === "Failed" ? "has failed" : "is not ready"}: ${message}`, { hint });
    }
    this.status = status;
  }
}
