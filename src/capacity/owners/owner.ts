// The interface for a kind of workload that machines are bought for. Each kind is one row in table.ts.
import type { KueueKinds } from "../../api/kueue.js";
import type { OwnerRef } from "../../api/machine-grant.js";
import type { PolicyRule } from "../../api/rbac.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import type { CacheReader, Context, View } from "../../runtime/index.js";
import type { InstaScaleConfig } from "../instascale.js";
import type { Outcome } from "../plan/outcome.js";
import type { Need } from "../plan/snapshot.js";
import type { CapacitySettings } from "../settings.js";
import type { Switch } from "../switches.js";

export interface OwnerKind {
  /** The `kind` in its owners' references. */
  readonly name: string;
  /** Every version under which one of its objects may be served. */
  readonly versions: readonly Kind[];
  /** A boolean under `capacity` that turns it off, and with it these rights. */
  readonly switch?: Switch;
  readonly rules?: readonly PolicyRule[];
  /** What `list` reads. A change in any of them starts a pass, and the cluster need not serve them. */
  views(kueue: KueueKinds): View[];
  list(inputs: OwnerInputs): Owner[];
}

/** What `list` needs to read the owners during one pass. */
export interface OwnerInputs {
  readonly cache: CacheReader;
  readonly events: Context["events"];
  readonly settings: CapacitySettings;
  readonly kueue: KueueKinds;
  readonly instaScale: InstaScaleConfig | undefined;
  /** The machine types on offer. */
  readonly types: ReadonlySet<string>;
  /** The holders that grants and claims name, by uid. */
  readonly holders: ReadonlyMap<string, OwnerRef>;
  /** The name of the Deployment of MCAD or InstaScale, if one still runs. */
  readonly predecessor: string | undefined;
}

export interface Owner {
  readonly kind: Kind;
  readonly object: Stored<KubeObject>;
  readonly need: Need;
  /** Set on a wrapper that InstaScale served: the Node labels that may be trusted to name it. */
  readonly instaScaleLabels?: readonly string[] | undefined;
  /** Tells the controller that starts the workload, such as Kueue, the state of its machines. */
  answer?(outcome: Outcome, context: Context): Promise<void>;
}

export function ownerRef({ apiVersion, kind, metadata }: Stored<KubeObject>): OwnerRef {
  const { namespace = "", name, uid, creationTimestamp: createdAt } = metadata;
  return { apiVersion, kind, namespace, name, uid, createdAt };
}
