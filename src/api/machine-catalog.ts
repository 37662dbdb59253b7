// What tenants may know about machines: the cluster's catalog, and a report in their own namespace. They write neither.
import type * as z from "zod";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { machineCatalogSchema, machineReportSchema } from "./machine-catalog-schema.js";
import type { Market, Price } from "./machine-claim.js";

export type MachineCatalog = KubeObject & z.infer<typeof machineCatalogSchema>;
export type Catalog = NonNullable<MachineCatalog["catalog"]>;
export type CatalogOffer = Catalog["offers"][number];
export type NamespaceRules = Catalog["perNamespace"];
export type LimitUse = Catalog["limits"][number];
export type MachineReport = KubeObject & z.infer<typeof machineReportSchema>;

export const MachineCatalogs = defineKind<MachineCatalog>(
  "slipway.dev/v1alpha1",
  "MachineCatalog",
  "machinecatalogs",
  "Cluster",
);
export const MachineReports = defineKind<MachineReport>("slipway.dev/v1alpha1", "MachineReport", "machinereports");

export const CATALOG_NAME = "cluster";
export const MACHINE_REPORT_NAME = "machines";

/** Annotation on the catalog, or on a Namespace: no machines are bought while it is there. Its value says why. */
export const PAUSE_ANNOTATION = "slipway.dev/purchases-paused";
/** Annotation on a bought Node: an admin wants another machine in its place. */
export const REPLACE_ANNOTATION = "slipway.dev/replace";

/** Machines of one offer in a quote. */
export interface QuotedMachines {
  readonly type: string;
  readonly zone: string | null;
  readonly market: Market;
  readonly count: number;
  /** Of one machine. Null if it is not known. */
  readonly pricePerHour: number | null;
  /** `capacity.prices`, an annotation on the machines' source, or the list prices that ship with Slipway. */
  readonly priceOrigin: Price["origin"] | null;
}

/** What would be bought for a workload now. */
export interface Quote {
  readonly machines: readonly QuotedMachines[];
  /** Of all of them. Null if any price is not known, or if nothing would be bought. */
  readonly pricePerHour: number | null;
  /** Why nothing would be bought. */
  readonly refusal?: { readonly reason: string; readonly message: string } | undefined;
}
