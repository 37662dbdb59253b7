// The owner taint keeps DaemonSets off a bought Node too, unless they tolerate it.
import { OWNER_LABEL } from "../api/machine-grant.js";
import type { DaemonSet } from "../api/workloads.js";
import type { JsonObject } from "../support/json.js";
import type { Amounts } from "./amounts.js";
import { type Constraints, constraintsOf } from "./demand.js";
import { untolerated } from "./node-fit.js";
import { podResources } from "./pod-request.js";

export interface DaemonSetFacts extends Constraints {
  readonly requests: Amounts;
}

export function daemonSetFacts({ spec: { template } }: DaemonSet): DaemonSetFacts {
  const { requests } = podResources(template.spec);
  return { ...constraintsOf(template.spec as object as JsonObject, "spec.template.spec"), requests };
}

/** Whether a DaemonSet's pods tolerate the owner taint for every holder. */
export function toleratesOwners({ tolerations }: Constraints): boolean {
  return !untolerated([{ key: OWNER_LABEL, value: "any holder", effect: "NoSchedule" }], tolerations);
}
