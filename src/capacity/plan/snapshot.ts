// All that `allocate` knows of the cluster. It is plain data, so that a test or a dry run can make its own.
import type { MarketChoice } from "../../api/appwrapper.js";
import type { Taint } from "../../api/core.js";
import type { ClaimSpec, MachineClaim, Price } from "../../api/machine-claim.js";
import type { MachineGrant, OwnerRef } from "../../api/machine-grant.js";
import type { Market } from "../../api/quote.js";
import type { GrantReason } from "../../api/reasons.js";
import type { StringMap } from "../../kube/objects.js";
import type { Amounts } from "../../placement/amounts.js";
import type { DaemonSetFacts } from "../../placement/daemonsets.js";
import type { PodGroup } from "../../placement/demand.js";
import type { Rank, Standing } from "../../placement/order.js";
import type { Topology } from "../../placement/topology.js";
import type { CapacitySettings } from "../settings.js";
import type { Spending } from "../usage/cost.js";

export interface Snapshot {
  readonly settings: CapacitySettings;
  readonly needs: readonly Need[];
  readonly grants: readonly MachineGrant[];
  readonly claims: readonly MachineClaim[];
  /**
   * Uids of holders whose owner cannot be read or belongs to another controller. Their machines go back only when idle.
   */
  readonly unknown: ReadonlySet<string>;
  readonly offers: readonly Offer[];
  /** Why there are no offers to choose from. */
  readonly outage?: Denial | undefined;
  readonly daemonSets: readonly DaemonSetFacts[];
  /** Why purchases are paused in the whole cluster, if they are. */
  readonly paused?: string | undefined;
  /** The namespaces of the needs and of the claims. */
  readonly namespaces: ReadonlyMap<string, NamespaceState>;
  /** How long each offer's last machine took to boot, in seconds, by `offerKey`. */
  readonly bootTimes?: ReadonlyMap<string, number>;
  /** The Nodes of the claims, by name. */
  readonly nodes: ReadonlyMap<string, NodeState>;
  /** The pods on those Nodes, and all pods that are pinned to a holder. */
  readonly pods: readonly PodState[];
}

export interface NamespaceState {
  readonly labels?: StringMap | undefined;
  /** Why its purchases are paused, if they are. */
  readonly paused?: string | undefined;
  /** The namespace's recent use and priority cap, which decide its turn in the queue. */
  readonly standing?: Standing | undefined;
  /** Known for a namespace that has a budget. */
  readonly spending?: Spending | undefined;
}

/** What the fit function needs of a Node, whether that exists or is only predicted. */
export interface NodeShape {
  readonly labels: StringMap;
  readonly taints: readonly Taint[];
  readonly allocatable: Amounts;
  /** Its NUMA zones when empty, if a Node like it has shown that they decide admission. */
  readonly topology?: Topology | undefined;
}

/** One way to get one kind of machine. */
export interface Offer {
  readonly backend: ClaimSpec["backend"];
  readonly source: string;
  /** Changes when machines made from the source would differ, such as by a new image. */
  readonly revision?: string | undefined;
  readonly type: string;
  readonly zone?: string | undefined;
  readonly market: Market;
  readonly price?: Price | undefined;
  /** Whole GPUs in one machine. Undefined if that is not known. */
  readonly gpus: number | undefined;
  readonly gpuModel?: string | undefined;
  /** The Node that it will become. It has nothing allocatable if its size is not known. */
  readonly node: NodeShape;
  readonly removable: boolean;
  /** How machines are added to a MachineSet or MachineDeployment. Undefined for a backend that has neither. */
  readonly strategy?: ClaimSpec["strategy"];
  /** The prefix of the name of a claim's set or, with the `reuse` strategy, its whole name. */
  readonly setName: string;
  /** Shared by all offers with the same `backend`. `each` is what one machine counts against it. */
  readonly limit?: (SourceLimit & { readonly each: Amounts }) | undefined;
}

/**
 * A limit stated by the backend's own objects, such as a NodePool's. The backend does not apply it to Slipway's
 * machines, so Slipway must.
 */
export interface SourceLimit {
  /** Its name in messages. */
  readonly name: string;
  readonly max: Amounts;
  /** How much of it is used by machines that are not Slipway's. */
  readonly used: Amounts;
}

export function offerKey({ type, source }: Pick<Offer, "type" | "source">): string {
  return `${type}@${source}`;
}

/**
 * `wanting`: it waits and lacks room. `undecided`: it keeps what it has and buys nothing. `using`: it was started on
 * its machines. `content`: it needs none now, but may again. `ended`: it never will.
 */
export type Stage = "wanting" | "undecided" | "using" | "content" | "ended";

export interface NeedGroup extends PodGroup {
  /** The group's place among its owner's. */
  readonly index: number;
  /** The machine type that it names. Undefined leaves the choice to Slipway. */
  readonly type: string | undefined;
  readonly market: MarketChoice;
  /** The part of its requests and affinity that the spec of a real pod does not show: its devices and its volumes. */
  readonly implied?: Pick<PodGroup, "requests" | "terms">;
  /** How many pods the running work wants now. Undefined if its objects do not say. */
  readonly size?: number | undefined;
}

/** What an owner wants now. */
export interface Need {
  readonly owner: OwnerRef;
  readonly rank: Rank;
  readonly stage: Stage;
  /** A digest of what the owner asks for, by which an edit is noticed. */
  readonly demand: string;
  readonly groups: readonly NeedGroup[];
  /** Why nothing may be bought for it. */
  readonly denial?: Denial | undefined;
  /** True if its pods were pinned to machines of its own, so that it must have a grant. */
  readonly pinned?: boolean;
  /** True if its work can be suspended and edited in place. Other kinds of owner are stopped through `Owner.answer`. */
  readonly editable?: boolean;
  /** True if pods beyond a group's `size` get no machines. */
  readonly capped?: boolean;
  readonly maxMachines?: number | undefined;
  /** Items whose work has ended. Pods that they leave running are not work. */
  readonly endedItems?: readonly string[];
  /** When all of its work ended, if something such as a dashboard still runs. */
  readonly workEndedAt?: number | undefined;
  /** Further labels for its Nodes. */
  readonly nodeLabels?: StringMap | undefined;
}

/** Why nothing is bought. With the phase `Failed`, only a change to the request or to the cluster can help. */
export interface Denial {
  readonly phase: "Waiting" | "Failed";
  readonly reason: GrantReason;
  readonly message: string;
}

export interface NodeState extends NodeShape {
  readonly ready: boolean;
  /** When `ready` last changed. */
  readonly since?: number | undefined;
  /** Someone other than Slipway has cordoned it. */
  readonly cordoned: boolean;
  /** Its OS or its GPU driver is being updated, which takes it out of service for a while. */
  readonly updating: boolean;
  /** The cloud has announced that it will take the machine away. */
  readonly interrupted: boolean;
  /** An admin has asked for another machine in its place. */
  readonly rejected?: boolean;
}

/** `starting`: bound, and pulling its image or mounting volumes. `stuck`: it needs a change before it can run. */
export type Activity = "unbound" | "unschedulable" | "starting" | "running" | "stuck" | "succeeded" | "failed";

export interface PodState {
  readonly namespace: string;
  readonly node: string | undefined;
  readonly requests: Amounts;
  readonly activity: Activity;
  readonly terminating: boolean;
  /** The uid of its DaemonSet, or of its Node if it is a static pod. */
  readonly daemon?: string | undefined;
  /**
   * While `starting`: when it was bound. While `running` after crashes: when it will have run long enough to count as
   * stable.
   */
  readonly at?: number | undefined;
  readonly problem?: { readonly pull: boolean; readonly message: string } | undefined;
  /** Its GPUs were measured, and did nothing. */
  readonly gpusIdle?: boolean;
  /** Set only for a pod that selects a holder's machines. */
  readonly pin?: {
    readonly owner: string;
    readonly pool: string | undefined;
    readonly item: string | undefined;
    /** A digest of what it runs, which is equal for the pods of one template. */
    readonly template: string;
    /** What the pod asks of a Node. It is kept only while the pod is unschedulable. */
    readonly group?: PodGroup | undefined;
  };
}
