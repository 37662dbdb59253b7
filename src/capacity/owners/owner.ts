import type { GrantSummary } from "../../api/grant-summary.js";
import type { GrantSpec, MachineGrant } from "../../api/machine-grant.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import type { Rank } from "../../placement/order.js";
import type { Context } from "../../runtime/index.js";
import type { Need } from "../shopping.js";

/**
 * `wanting`: it waits and lacks room. `undecided`: it keeps what it has and buys nothing. `using`: it was started on
 * its machines. `content`: it needs none now, but may again. `ended`: it never will.
 */
export type Stage = "wanting" | "undecided" | "using" | "content" | "ended";

/** A workload that machines are bought for, whatever its kind. */
export interface Owner {
  readonly kind: Kind;
  readonly object: Stored<KubeObject>;
  readonly ref: GrantSpec["owner"];
  readonly rank: Rank;
  readonly stage: Stage;
  /** Whether its pods run. Undefined if its status does not say. */
  readonly started: boolean | undefined;
  /** Changes with what it asks for. */
  readonly demand: string;
  /** Set on a wrapper that InstaScale served: the Node labels that may be trusted to name it. */
  readonly instaScaleLabels?: readonly string[] | undefined;
  /** Throws an InvalidInputError if they cannot be read. */
  needs(types: ReadonlySet<string>): Need[];
  /** Tells whoever starts the workload how its machines stand. */
  answer?(context: Context, grant: MachineGrant | undefined, summary: GrantSummary | undefined): Promise<void>;
}

export function ownerRef({ apiVersion, kind, metadata }: Stored<KubeObject>): GrantSpec["owner"] {
  const { namespace = "", name, uid, creationTimestamp: createdAt } = metadata;
  return { apiVersion, kind, namespace, name, uid, createdAt };
}
