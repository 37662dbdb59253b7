import type { Kind } from "../../kube/kind.js";
import type { KubeObject, ObjectMeta, Stored } from "../../kube/objects.js";
import type { FieldRequirement, LabelSelector } from "../../kube/selector.js";

/** Which objects the server sends. Views that agree on this share one watch. */
export interface ViewScope {
  readonly namespace?: string;
  /** An object that loses the label looks deleted, so a miss in such a view does not prove absence. */
  readonly labels?: LabelSelector;
  readonly fields?: readonly FieldRequirement[];
  /** Only `metadata` is sent. Every change still shows, as a new resourceVersion. */
  readonly metadataOnly?: boolean;
  readonly pageSize?: number;
  /** As in `ListOptions`. Only for readers that come to no harm if the first list is a moment old. */
  readonly fromServerCache?: boolean;
}

/** What a view keeps of an object. Name, namespace, uid, versions and timestamps are always added. */
export type Kept = { readonly metadata?: Partial<ObjectMeta> } & object;

/**
 * A kind, narrowed to the objects and fields that its readers need. A plain kind is a view of everything.
 * Caches know a view by identity: define it once and share it.
 */
export interface View<T extends KubeObject = KubeObject> extends Kind<T> {
  readonly scope?: ViewScope;
  readonly keep?: (object: never) => Kept | undefined;
}

/**
 * @example
 * const NodeRoom = view(Nodes, { keep: (node) => ({ allocatable: node.status?.allocatable }) });
 */
export function view<T extends KubeObject, K extends Kept>(
  kind: Kind<T>,
  /** `keep` returns undefined to drop the object. A change to a field that is not kept wakes nobody. */
  options: ViewScope & { readonly keep: (object: Stored<T>) => K | undefined },
): View<K & KubeObject>;
export function view<T extends KubeObject>(kind: Kind<T>, options: ViewScope): View<T>;
export function view(kind: Kind, { keep, ...scope }: ViewScope & Pick<View, "keep">): View {
  return { ...kind, scope, keep };
}

/** A way to look objects up by something other than their name. It is built on first use, and then kept current. */
export interface Index<T extends KubeObject> {
  readonly view: View<T>;
  readonly valuesOf: (object: Stored<T>) => readonly (string | undefined)[];
}

export function index<T extends KubeObject>(source: View<T>, valuesOf: Index<T>["valuesOf"]): Index<T> {
  return { view: source, valuesOf };
}
