// The SDK's client for machines and what they cost. Planning code is loaded when it is first used.
import type { Quote } from "../api/quote.js";
import type { KubeClient } from "../kube/client.js";
import { type HeldMachines, listHeld } from "./client/held.js";
import type { LimitRow } from "./client/limits.js";
import type { MachineType } from "./client/types.js";
import type { BoughtMachine } from "./fleet.js";
import type { CostGrouping, CostRow } from "./usage/cost.js";

interface CallOptions {
  /** Default: the connection's namespace. */
  readonly namespace?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

interface ListOptions extends CallOptions {
  /** Covers every namespace, which needs rights in the whole cluster. Default: false. */
  readonly allNamespaces?: boolean | undefined;
}

/** The period that `machines.cost` covers, and how it groups the rows. */
export interface CostOptions extends ListOptions {
  /** How far back to count, in milliseconds. Default: 30 days. */
  readonly sinceMs?: number | undefined;
  /** What each row is the total of. Default: `namespace`. */
  readonly by?: CostGrouping | undefined;
}

/**
 * Machines, their prices and their cost. `list`, `types`, `quote`, `cost` and `limits` work with rights in one
 * namespace. The other methods need an admin's rights.
 *
 * @example
 * const [cheapest] = await slipway.machines.types();
 * console.log(cheapest?.type, cheapest?.pricePerHour);
 */
export interface MachinesClient {
  /**
   * Lists the machines that workloads hold, the longest held first. A caller who may not read MachineGrants gets the
   * summaries that the operator writes on the workloads.
   */
  list(options?: ListOptions): Promise<HeldMachines[]>;
  /** Lists the machine types that the namespace may get, the cheapest first. */
  types(options?: CallOptions): Promise<MachineType[]>;
  /**
   * Says what would be bought for an AppWrapper, or for a workload in a Kueue queue. Nothing is created.
   *
   * @example
   * const { manifest } = await slipway.ray.up({ name: "demo", workerGpus: 1, machineTypes: "auto" }, { dryRun: true });
   * const { machines, pricePerHour } = await slipway.machines.quote(manifest);
   */
  quote(
    manifest: { apiVersion: string; kind: string; metadata: { name: string; namespace?: string } },
    options?: CallOptions,
  ): Promise<Quote>;
  /**
   * Sums up the hours and the cost of machines, including those of work that has ended.
   *
   * @example
   * for (const { workload, cost } of await slipway.machines.cost({ by: "workload" })) console.log(workload, cost);
   */
  cost(options?: CostOptions): Promise<CostRow[]>;
  /** Lists each limit and budget, and how much of it is used. */
  limits(options?: ListOptions): Promise<LimitRow[]>;
  /** Lists every bought machine of the cluster. Those that do no work come first. */
  fleet(options?: CallOptions): Promise<BoughtMachine[]>;
  /** Stops new purchases in one namespace, or in all if none is given. Running work is left alone. */
  pause(options?: CallOptions & { readonly reason?: string | undefined }): Promise<void>;
  /** Undoes a `pause` with the same namespace. Returns the namespaces that stay paused, with "" for the cluster. */
  resume(options?: CallOptions): Promise<string[]>;
  /** Ends a workload and returns its machines. `workload` is its name, or kind/name. */
  takeBack(workload: string, options?: CallOptions & { readonly reason?: string | undefined }): Promise<void>;
  /**
   * Gives a bought Node back, and buys another if its pods need one. It fails with `ApiError` 404 if Slipway did not
   * buy the Node.
   */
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
