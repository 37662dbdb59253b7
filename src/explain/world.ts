// The objects that explanations are made from, and what of them the caller could not have.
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
import type { KubeClient } from "../kube/client.js";
import { firstServed } from "../kube/discovery.js";
import { isForbidden, isNotFound } from "../kube/errors.js";
import type { Kind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { ListOptions } from "../kube/options.js";
import type { Observed } from "../ray/client.js";

interface Collections extends Observed {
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

export type CollectionName = keyof Collections;
export type Gap = "forbidden" | "missing";

export interface World extends Collections {
  readonly gaps: Partial<Record<CollectionName, Gap>>;
}

/** One collection, in the first of `kinds` that the cluster serves. */
export interface Source {
  readonly kinds: readonly Kind[];
  readonly options: ListOptions;
}

export type Sources = Partial<Record<CollectionName, Source>>;

export function gapFrom(error: unknown): Gap | undefined {
  if (isForbidden(error)) return "forbidden";
  return isNotFound(error) ? "missing" : undefined;
}

export async function readWorld(client: KubeClient, sources: Sources): Promise<World> {
  const read = await Promise.all(
    Object.entries(sources).map(async ([name, source]) => [name, await readSource(client, source)] as const),
  );
  return {
    ...Object.fromEntries(read.filter(([, result]) => Array.isArray(result))),
    gaps: Object.fromEntries(read.filter(([, result]) => !Array.isArray(result))),
  };
}

async function readSource(client: KubeClient, { kinds, options }: Source): Promise<KubeObject[] | Gap> {
  const kind = await firstServed(client, kinds);
  if (!kind) return "missing";
  return client.list(kind, options).catch((error: unknown) => gapFrom(error) ?? Promise.reject(error));
}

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

/** Those of `names` that have this gap, as people call them. */
export function lacking({ gaps }: World, gap: Gap, names: readonly CollectionName[]): string[] {
  return names.filter((name) => gaps[name] === gap).map((name) => TITLES[name]);
}
