// What `slipway run` stores and needs. A run is an AppWrapper around an indexed Job.
import { ConfigMaps, Secrets, Services } from "./core.js";
import { Pods } from "./pod.js";
import { allow, type PolicyRule, READ } from "./rbac.js";
import { Jobs } from "./workloads.js";

/** Label, `"true"` on the AppWrapper and the Job of a run. */
export const RUN_LABEL = "slipway.dev/run";

/** A wrapper may hold only what its author could create. The Secret has the run's files, and the ConfigMap a kept log. */
export const RUN_RULES: readonly PolicyRule[] = [
  allow([...READ, "create"], Jobs),
  allow(["get", "create"], Services),
  allow(["create"], Secrets),
  allow(["get"], ConfigMaps),
  allow(READ, Pods),
  allow(["get"], Pods, { subresource: "log" }),
];
