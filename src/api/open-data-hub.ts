import { defineKind, type Kind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface DataScienceCluster extends KubeObject {
  spec?: { components?: { kserve?: { nim?: { airGapped?: boolean } } } };
}

export interface DscInitialization extends KubeObject {
  spec?: { applicationsNamespace?: string };
}

/** Newest first. */
const VERSIONS = ["v2", "v1"];

export const DataScienceClusterVersions: Kind<DataScienceCluster>[] = VERSIONS.map((version) =>
  defineKind(`datasciencecluster.opendatahub.io/${version}`, "DataScienceCluster", "datascienceclusters", "Cluster"),
);

export const DscInitializationVersions: Kind<DscInitialization>[] = VERSIONS.map((version) =>
  defineKind(`dscinitialization.opendatahub.io/${version}`, "DSCInitialization", "dscinitializations", "Cluster"),
);

export const OdhDashboardConfigs = defineKind<KubeObject & { spec?: object }>(
  "opendatahub.io/v1alpha",
  "OdhDashboardConfig",
  "odhdashboardconfigs",
);
