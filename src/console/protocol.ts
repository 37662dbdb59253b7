// All that the server tells the page. Rows are made field by field: no object of the cluster is passed on whole.
import type { Explanation } from "../explain/types.js";

export interface WorkloadRow extends Explanation {
  /** Present while it waits to be let through a queue. */
  readonly priority?: number | undefined;
  /** The AppWrapper or Workload that holds it, or else itself, as kubectl names it. */
  readonly root: { readonly resource: string; readonly name: string };
}

/** One workload's hold on machines, in epoch milliseconds. */
export interface Holding {
  readonly namespace: string;
  readonly name: string;
  readonly pools: ReadonlyArray<{ readonly type: string; readonly count: number }>;
  readonly from: number;
  readonly to?: number | undefined;
}

export interface NodeRow {
  readonly node: string;
  readonly policy: string;
  readonly scope: string;
  readonly zones: ReadonlyArray<{
    readonly name: string;
    readonly resources: Readonly<Record<string, { allocatable: number; available: number }>>;
  }>;
}

export interface AccountRow extends Explanation {
  readonly models: ReadonlyArray<{ name: string; displayName: string; shortDescription: string; latestTag: string }>;
  /** Why there are no models, if the catalog could not be read. */
  readonly catalogError?: string | undefined;
}

export interface Rows {
  readonly workloads: WorkloadRow;
  readonly holdings: Holding;
  readonly nodes: NodeRow;
  readonly numaOperators: Explanation;
  readonly accounts: AccountRow;
  readonly kfDefs: Explanation;
}

export type Tables = { readonly [Name in keyof Rows]: Readonly<Record<string, Rows[Name]>> };

export type ViewName = "queue" | "workloads" | "ray" | "machines" | "numa" | "nim" | "mesh";

export interface Status {
  readonly server: string;
  /** Absent if the page covers all. */
  readonly namespace?: string | undefined;
  /** What a command needs to reach the same cluster, such as `--context x`. */
  readonly flags: readonly string[];
  readonly loaded: boolean;
  /** Why the API server's news may be out of date. */
  readonly outage?: string | undefined;
  /** For each view, the collections that the caller may not list, and those that the cluster does not serve. */
  readonly gaps: Readonly<Record<ViewName, { forbidden: readonly string[]; missing: readonly string[] }>>;
}

/** The first on a connection has every row. Later ones have those that changed, with null for those that went. */
export interface Update {
  readonly status: Status;
  readonly changes: { readonly [Name in keyof Rows]?: Readonly<Record<string, Rows[Name] | null>> };
}
