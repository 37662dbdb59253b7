// The SDK's door to machines and what they cost. Planning code is loaded when it is first used.
import type { Quote } from "../api/quote.js";
import type { KubeClient } from "../kube/client.js";
import { type HeldMachines, listHeld } from "./client/held.js";
import type { LimitRow } from "./client/limits.js";
import type { MachineType } from "./client/types.js";
import type { BoughtMachine } from "./fleet.js";
import type { CostGrouping, CostRow } from "./usage/cost.js";

interface CallOptions {
  readonly namespace?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

interface ListOptions extends CallOptions {
  readonly allNamespaces?: boolean | undefined;
}

export interface CostOptions extends ListOptions {
  /** How far back to count, in milliseconds. Default: 30 days. */
  readonly sinceMs?: number | undefined;
  /** Default: `namespace`. */
  readonly by?: CostGrouping | undefined;
}

/** Machines, their prices and their cost. The first five work with rights in one namespace. */
export interface MachinesClient {
  /** Longest held first. A caller who may not read the grants gets what the workloads themselves say. */
  list(options?: ListOptions): Promise<HeldMachines[]>;
  /** What the namespace may get, cheapest first. */
  types(options?: CallOptions): Promise<MachineType[]>;
  /** What would be bought for an AppWrapper, or for a workload in a Kueue queue. Nothing is created. */
  quote(
    manifest: { apiVersion: string; kind: string; metadata: { name: string; namespace?: string } },
    options?: CallOptions,
  ): Promise<Quote>;
  /**
   * Hours and money, ended work included.
   *
   * @example
   * for (const { workload, cost } of await slipway.machines.cost({ by: "workload" })) console.log(workload, cost);
   */
  cost(options?: CostOptions): Promise<CostRow[]>;
  /** Each limit and budget, and the use against it. */
  limits(options?: ListOptions): Promise<LimitRow[]>;
  /** Every bought machine of the cluster, those that do no work first. */
  fleet(options?: CallOptions): Promise<BoughtMachine[]>;
  /** Stops new purchases in one namespace, or in all if none is given. Running work is left alone. */
  pause(options?: CallOptions & { readonly reason?: string | undefined }): Promise<void>;
  /** Undoes a `pause` with the same namespace. Returns the namespaces that stay paused, with "" for the cluster. */
  resume(options?: CallOptions): Promise<string[]>;
  /** Ends a workload and returns its machines. `workload` is its name, or kind/name. */
  takeBack(workload: string, options?: CallOptions & { readonly reason?: string | undefined }): Promise<void>;
  /** Gives a bought Node back, and buys another if its pods need one. */
  replace(node: string, options?: CallOptions): Promise<void>;
}

const THIRTY_DAYS_MS = 30 * 86_400_000;

export function machinesClient(connection: KubeClient): MachinesClient {
  const clientFor = (options?: CallOptions): KubeClient =>
    options?.signal ? connection.with({ signal: options.signal }) : connection;
  const own = (options?: CallOptions): string => options?.namespace ?? connection.namespace;
  const scope = (options?: ListOptions): string | undefined => (options?.allNamespaces ? undefined : own(options));
  const admin = (): Promise<typeof import("./client/admin.js")> => import("./client/admin.js");
  return {
    list: (options) => listHeld(clientFor(options), scope(options)),
    types: async (options) => (await import("./client/types.js")).listTypes(clientFor(options), own(options)),
    quote: async (manifest, options) =>
      (await import("./client/quote.js")).quote(
        clientFor(options),
        manifest,
        manifest.metadata.namespace ?? own(options),
      ),
    async cost(options = {}): Promise<CostRow[]> {
      const [{ readUsage }, { costRows }] = await Promise.all([import("./client/usage.js"), import("./usage/cost.js")]);
      const { by = "namespace", sinceMs = THIRTY_DAYS_MS } = options;
      const usage = await readUsage(clientFor(options), scope(options));
      const now = Date.now();
      return costRows(usage, by, { from: now - sinceMs, to: now });
    },
    limits: async (options) => (await import("./client/limits.js")).listLimits(clientFor(options), scope(options)),
    fleet: async (options) => (await admin()).listFleet(clientFor(options)),
    pause: async (options) => (await admin()).setPause(clientFor(options), options?.namespace, options?.reason ?? ""),
    async resume(options): Promise<string[]> {
      const { setPause, stillPaused } = await admin();
      await setPause(clientFor(options), options?.namespace, null);
      return stillPaused(clientFor(options), options?.namespace);
    },
    takeBack: async (workload, options) =>
      (await admin()).takeBack(clientFor(options), own(options), workload, options?.reason),
    replace: async (node, options) => (await admin()).replaceNode(clientFor(options), node),
  };
}
