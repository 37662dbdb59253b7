// All that the server tells the page. Rows are made field by field: no object of the cluster is passed on whole.
import type { LimitRow } from "../capacity/client/limits.js";
import type { MachineType } from "../capacity/client/types.js";
import type { BoughtMachine } from "../capacity/fleet.js";
import type { CostRow } from "../capacity/usage/cost.js";
import type { Explanation } from "../explain/types.js";

export interface WorkloadRow extends Explanation {
  /** Present while it waits in a queue. For a wrapper, `order` is its line in `slipway queue list`. */
  readonly waits?: { readonly order: number | undefined } | undefined;
  /** The AppWrapper or Workload that holds it, or else itself, as kubectl names it. */
  readonly root: { readonly resource: string; readonly name: string };
}

/** One machine, or for a tenant all that are alike. */
export interface MachineRow extends Omit<BoughtMachine, "owner"> {
  readonly namespace: string;
  /** As kind/name. */
  readonly holder: string;
  readonly count: number;
}

/** The page is sent the cost of this many days, which covers any month. */
export const COST_DAYS = 31;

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
  readonly machines: MachineRow;
  readonly types: MachineType;
  readonly costs: CostRow;
  readonly limits: LimitRow;
  readonly nodes: NodeRow;
  readonly numaOperators: Explanation;
  readonly accounts: AccountRow;
  readonly kfDefs: Explanation;
}

export type Tables = { readonly [Name in keyof Rows]: Readonly<Record<string, Rows[Name]>> };

export const NO_ROWS: Tables = {
  workloads: {},
  machines: {},
  types: {},
  costs: {},
  limits: {},
  nodes: {},
  numaOperators: {},
  accounts: {},
  kfDefs: {},
};

export type ViewName = "queue" | "workloads" | "ray" | "machines" | "cost" | "numa" | "nim" | "mesh";

export interface Status {
  readonly server: string;
  /** Absent if the page covers all. */
  readonly namespace?: string | undefined;
  /** What a command needs to reach the same cluster, such as `--context x`. */
  readonly flags: readonly string[];
  readonly loaded: boolean;
  /** Why the data may be out of date, while the API server cannot be reached. */
  readonly outage?: string | undefined;
  /** For each view, the collections that the caller may not list, and those that the cluster does not serve. */
  readonly gaps: Readonly<Record<ViewName, { forbidden: readonly string[]; missing: readonly string[] }>>;
}

/** The first on a connection has every row. Later ones have those that changed, with null for those that went. */
export interface Update {
  readonly status: Status;
  readonly changes: { readonly [Name in keyof Rows]?: Readonly<Record<string, Rows[Name] | null>> };
}
