// The objects that explanations are made from, and which collections the caller could not read.
import type { Lease } from "../api/coordination.js";
import type { KfDef } from "../api/kfdef.js";
import type { InferenceService } from "../api/kserve.js";
import type { MachineCatalog, MachineReport } from "../api/machine-catalog.js";
import type { MachineClaim } from "../api/machine-claim.js";
import type { MachineUsage } from "../api/machine-usage.js";
import type { Account } from "../api/nim.js";
import type { NumaResourcesOperator } from "../api/numa.js";
import type { QueueReport } from "../api/queue-report.js";
import type { NodeResourceTopology } from "../api/topology.js";
import type { Collections, Gap, Sources as SourcesOf } from "../kube/collections.js";
import type { KubeObject } from "../kube/objects.js";
import type { Observed } from "../ray/client.js";

export interface Objects extends Observed {
  readonly accounts?: readonly Account[];
  readonly models?: readonly InferenceService[];
  readonly kfDefs?: readonly KfDef[];
  readonly trackers?: readonly KubeObject[];
  readonly numaOperators?: readonly NumaResourcesOperator[];
  readonly topologies?: readonly NodeResourceTopology[];
  readonly claims?: readonly MachineClaim[];
  readonly usagePages?: readonly MachineUsage[];
  readonly machineCatalogs?: readonly MachineCatalog[];
  readonly machineReports?: readonly MachineReport[];
  readonly queueReports?: readonly QueueReport[];
  readonly leases?: readonly Lease[];
}

export type CollectionName = keyof Objects;
export type Snapshot = Collections<Objects>;
export type Sources = SourcesOf<Objects>;

const TITLES: Readonly<Record<CollectionName, string>> = {
  clusters: "RayClusters",
  rayJobs: "RayJobs",
  wrappers: "AppWrappers",
  workloads: "Kueue Workloads",
  pods: "pods",
  routes: "Routes",
  ingresses: "Ingresses",
  httpRoutes: "HTTPRoutes",
  events: "Events",
  accounts: "NIM Accounts",
  models: "InferenceServices",
  kfDefs: "KfDefs",
  trackers: "OssmResourceTrackers",
  numaOperators: "NUMAResourcesOperators",
  topologies: "NodeResourceTopologies",
  claims: "MachineClaims",
  usagePages: "MachineUsages",
  machineCatalogs: "the MachineCatalog",
  machineReports: "MachineReports",
  queueReports: "QueueReports",
  leases: "the operator's Lease",
};

/** The display names of those collections in `names` that have this gap. */
export function lacking({ gaps }: Snapshot, gap: Gap, names: readonly CollectionName[]): string[] {
  return names.filter((name) => gaps[name] === gap).map((name) => TITLES[name]);
}
