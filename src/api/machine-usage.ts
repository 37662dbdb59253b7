// The cost record. A claim meters its own machines, and its rows move into MachineUsage pages before it is deleted.
import type * as z from "zod";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { machineUsageSchema, usageRowSchema } from "./machine-usage-schema.js";

/** What a machine's time is spent on. `gpusIdle` is time with pods running whose GPUs were known to do nothing. */
export const USAGE_STATES = ["booting", "used", "gpusIdle", "idle"] as const;

export type UsageState = (typeof USAGE_STATES)[number];
export type ByState = Partial<Record<UsageState, number>>;
export type UsageRow = z.infer<typeof usageRowSchema>;
export type MachineUsage = KubeObject & z.infer<typeof machineUsageSchema>;

/** Usage pages are cluster-scoped, so that they outlive the namespace that they are about. */
export const MachineUsages = defineKind<MachineUsage>(
  "slipway.dev/v1alpha1",
  "MachineUsage",
  "machineusages",
  "Cluster",
);

/** Label on a page: the namespace that it is about. */
export const USAGE_NAMESPACE_LABEL = "slipway.dev/namespace";

export function pageName(namespace: string, page: number): string {
  return `${namespace}.${page}`;
}
