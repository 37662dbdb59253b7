// What tenants may know about machines: the cluster's catalog, and a report in their own namespace. They write neither.
import type * as z from "zod";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { machineCatalogSchema, machineReportSchema } from "./machine-catalog-schema.js";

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
