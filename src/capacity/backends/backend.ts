// The interface between Slipway and a provider of machines. A new backend is one folder, and one line in registry.ts.
import type * as z from "zod";
import type { Taint } from "../../api/core.js";
import type { ClaimSpec, MachineClaim } from "../../api/machine-claim.js";
import type { OwnerRef } from "../../api/machine-grant.js";
import type { PolicyRule } from "../../api/rbac.js";
import type { GrantReason } from "../../api/reasons.js";
import type { KubeObject, Stored, StringMap } from "../../kube/objects.js";
import type { Context, PartEnvironment, Trigger, View } from "../../runtime/index.js";
import type { Offer, SourceLimit } from "../plan/snapshot.js";
import type { Switch } from "../switches.js";

export type Claim = Stored<MachineClaim>;

export interface BackendDefinition<Settings = unknown> {
  /** Its value for the setting `capacity.backend`. */
  readonly name: string;
  /** The values of `spec.backend.type` in the claims that it serves. */
  readonly types: readonly string[];
  /** The name of a backend that manages the same machines. If both are present, only this one is asked for offers. */
  readonly supersedes?: string;
  /** Its own block of settings, under `capacity`. */
  readonly settings?: { readonly key: string; readonly schema: z.ZodType<Settings> };
  /** A boolean under `capacity` that turns it off, and with it its rights. */
  readonly switch?: Switch;
  readonly rules: readonly PolicyRule[];
  readonly ownNamespaceRules?: readonly PolicyRule[];
  /** What `sources` reads from the cache. The cluster need not serve these kinds. */
  readonly sourceViews: readonly View[];
  /** Which claims to reconcile again when an object changes. The backend may read these views from the cache too. */
  readonly claimTriggers: readonly Trigger[];
  /** Its machines, if it knows when their instances are launched. If it does not, they are charged from the order. */
  readonly instanceView?: View<WatchedInstance>;
  create(environment: BackendEnvironment<Settings>): Backend;
}

export interface WatchedInstance extends KubeObject, Pick<FleetMachine, "launchedAt" | "terminatedAt"> {
  /** The name of the claim that it belongs to. */
  readonly claim?: string | undefined;
}

export interface BackendEnvironment<Settings> extends PartEnvironment<Settings> {
  /** Tells the allocator of a change that none of `sourceViews` shows. */
  sourcesChanged(): void;
}

/**
 * One provider of machines. Its `resize` takes the next step toward a goal and returns at once. It keeps nothing in
 * memory that it could not read again, so it may be repeated, or cut short after any write.
 */
export interface Backend {
  /**
   * Lists the sources of machines. Undefined if the cluster does not have this backend. `required` is true if the
   * settings name it.
   */
  sources(context: Context, options: { required: boolean }): Promise<Source[] | undefined>;
  resize(claim: Claim, goal: Goal, context: Context): Promise<Fleet>;
  /**
   * Finds the machines that InstaScale bought for a wrapper. `labels` are the Node labels that may be trusted to name
   * it.
   */
  leftovers?(owner: OwnerRef, labels: readonly string[], context: Context): Promise<Leftover[]>;
  /**
   * Runs until `context.signal` aborts, and enqueues claims whose machines change in ways that no cached view shows.
   */
  listen?(context: Context): Promise<void>;
}

/** What a backend knows about one way to get machines. The offer is predicted from it. */
export interface Source
  extends Pick<Offer, "backend" | "source" | "revision" | "type" | "zone" | "market" | "removable"> {
  /** As the provider states it, before the kubelet's reserve. */
  readonly size: Partial<Size>;
  readonly labels: StringMap;
  readonly taints: readonly Taint[];
  readonly pricePerHour?: number | undefined;
  readonly limit?: SourceLimit | undefined;
  /** Names of Nodes that were made from the source, and so show what the next one will be like. */
  readonly nodes?: readonly string[];
  /** The set that is copied or grown, if the backend has sets. */
  readonly set?: { readonly name: string; readonly managed: boolean };
}

export interface Size {
  readonly cpu: number | undefined;
  /** In bytes, like `disk`. */
  readonly memory: number | undefined;
  readonly disk: number | undefined;
  readonly pods: number | undefined;
  readonly gpus: number | undefined;
  /** The name under which a Node advertises its GPUs. */
  readonly gpuResource: string | undefined;
  /** The share of `memory` that a Node shows, for a platform that leaves pods less than OpenShift does. */
  readonly visibleMemory?: number;
}

export interface Goal {
  /** How many machines the claim is to have. At 0, all that the backend made for it is removed. */
  readonly count: number;
  /** Names of machines that must stay. */
  readonly keep: readonly string[];
  /** Names of machines that must go. */
  readonly remove: readonly string[];
  /** True if the removal has taken too long, so that the machines go without a drain. */
  readonly force: boolean;
}

export interface FleetMachine {
  readonly name: string;
  readonly node?: string | undefined;
  /** Set if the machine will never run: the cause. */
  readonly failure?: string | undefined;
  readonly deleting?: boolean;
  /** When its instance was launched. Unset while it has none, and always if the backend has no `instanceView`. */
  readonly launchedAt?: string | undefined;
  /** When the cloud was told to terminate its instance, if the backend knows. The machine outlasts that by a while. */
  readonly terminatedAt?: string | undefined;
}

/** The machines that a claim has at a backend. */
export interface Fleet {
  readonly machines: readonly FleetMachine[];
  /** `accepted`: the goal will be reached without another write from us. `gone`: nothing at all is left. */
  readonly progress: "blocked" | "accepted" | "gone";
  /** Why the missing machines will never come. */
  readonly failure?: string | undefined;
  /** What the provider says of a machine that is late, or why nothing can be done now. */
  readonly note?: { readonly reason: GrantReason; readonly message: string } | undefined;
  /** When to ask again. Set if no watch will announce the next change. */
  readonly pollMs?: number | undefined;
}

export interface Leftover
  extends Pick<ClaimSpec, "backend" | "set" | "strategy">,
    Pick<Offer, "type" | "source" | "removable"> {
  readonly count: number;
}

/** How long an answer from outside the cluster is reused, and how long a failure to get it. */
export const REMOTE_CATALOG = { ms: 5 * 60_000, failureMs: 5000 } as const;
/** For an answer that never changes, and so is reused for good. */
export const REMOTE_FACT = { failureMs: REMOTE_CATALOG.failureMs } as const;
