import type { Taint } from "../../api/core.js";
import type { GrantPool, GrantSpec } from "../../api/machine-grant.js";
import type { GrantReason } from "../../api/reasons.js";

/** A machine's raw size, in thousandths like all amounts, before the kubelet's reserve. */
export interface Size {
  readonly cpu: number;
  readonly memory: number;
  /** Whole GPUs. Undefined if it has some and the backend does not say how many. */
  readonly gpus: number | undefined;
}

/** One way to get machines of one type. */
export interface Offer {
  readonly type: string;
  readonly source: string;
  readonly size: Size | undefined;
  readonly taints: readonly Taint[];
  /** Such as `arm64`, if known. */
  readonly architecture?: string | undefined;
  /** Someone else sets its replicas, so it can only be copied. */
  readonly managed?: boolean;
}

export interface PoolState {
  readonly machines: ReadonlyArray<{ readonly name: string; readonly node?: string | undefined }>;
  /** Why a machine will never come. */
  readonly failure?: string | undefined;
  /** What the provider says of a machine that is late, or why nothing can be done now. */
  readonly note?: { readonly reason: GrantReason; readonly message: string } | undefined;
  /** Set if no watch will announce the next change. */
  readonly pollMs?: number | undefined;
}

export interface ReleaseState extends PoolState {
  /** `accepted`: the machines will go without another write from us. */
  readonly progress: "blocked" | "accepted" | "gone";
}

export type Leftover = Pick<GrantPool, "type" | "count" | "source" | "name" | "strategy">;

/**
 * A place to get machines. `acquire` and `release` each take the next step toward their goal and return at once. They
 * keep nothing in memory, and may be repeated or cut short after any write.
 */
export interface Backend {
  /** What a grant records, to find this backend again whatever the settings become. */
  readonly identity: GrantSpec["backend"];
  /** In order of preference. */
  offers(): Promise<readonly Offer[]>;
  /** Where the machines of a new pool will live. */
  locate(offer: Offer, id: string, strategy: "duplicate" | "reuse"): Pick<GrantPool, "name" | "strategy">;
  /** With `replace`, failed machines make way for new ones instead of being reported. */
  acquire(grant: GrantSpec, pool: GrantPool, options: { replace: boolean }): Promise<PoolState>;
  release(grant: GrantSpec, pool: GrantPool): Promise<ReleaseState>;
  /** What InstaScale bought for a wrapper. `labels` are the Node labels that may be trusted to name it. */
  leftovers(owner: GrantSpec["owner"], labels: readonly string[]): Promise<Leftover[]>;
}
