// Changes are data, so that a plan can be tested as a table and printed as a dry run.
import { APPLIED_ANNOTATION } from "../../api/labels.js";
import type { KubeClient } from "../../kube/client.js";
import { isAlreadyExists, staleCacheError } from "../../kube/errors.js";
import {
  controllerReference,
  isControlledBy,
  isDeleting,
  type KubeObject,
  keyOf,
  type Stored,
} from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { containsJson, digest } from "../../support/json.js";
import type { CacheReader } from "../cache/reader.js";
import type { View } from "../cache/view.js";

export interface EnsureOptions {
  /** Whether to take over an object of this name that the owner does not control. Default: never. */
  readonly adopt?: (existing: Stored<KubeObject>) => boolean;
  /** Set no owner reference: for an object in another namespace, or a cluster-scoped one with a namespaced owner. */
  readonly unowned?: boolean;
  readonly fieldManager?: string;
  /** Replace the object instead of applying it. Apply cannot remove what another program once set. */
  readonly replace?: boolean;
}

export type Change =
  | ({ readonly action: "ensure"; readonly view: View; readonly object: KubeObject } & EnsureOptions)
  | { readonly action: "remove"; readonly view: View; readonly object: Stored<KubeObject> };

/** The object should exist as given. Pass the view that caches it, so that no write is made when nothing differs. */
export function ensure<T extends KubeObject>(view: View<T>, object: NoInfer<T>, options: EnsureOptions = {}): Change {
  return { action: "ensure", view, object, ...options };
}

/** This very object should go. A successor of the same name is left alone. */
export function remove(view: View, object: Stored<KubeObject>): Change {
  return { action: "remove", view, object };
}

/** An object that someone else made is in the way. */
export class NotOwnedError extends SlipwayError {
  override name = "NotOwnedError";
}

// The server rewrites some values ("1000m" to "1"), so a cached object may never contain what we sent. Remembering
// what produced each cached revision spares a write on every later pass.
const producedBy = new WeakMap<KubeObject, string>();

/** Makes the changes in order. With an owner, it sets the controller reference and touches nothing of another's. */
export async function applyChanges(
  { client, cache }: { client: KubeClient; cache: CacheReader },
  changes: readonly Change[],
  owner?: Stored<KubeObject>,
): Promise<void> {
  for (const change of changes) {
    if (change.action === "ensure") await ensureObject(client, cache, change, change.unowned ? undefined : owner);
    else if (!isDeleting(change.object)) await client.delete(change.view, change.object);
  }
}

async function ensureObject(
  client: KubeClient,
  cache: CacheReader,
  { view, object, adopt, fieldManager, replace }: Change & { action: "ensure" },
  owner: Stored<KubeObject> | undefined,
): Promise<void> {
  if (owner?.metadata.namespace && owner.metadata.namespace !== object.metadata.namespace) {
    throw new TypeError(`${view.kind} ${keyOf(object)} is outside its owner's namespace, so it must be "unowned"`);
  }
  const ownerReferences = owner ? [controllerReference(owner)] : object.metadata.ownerReferences;
  const fingerprint = digest([object, ownerReferences]);
  const annotations = { ...object.metadata.annotations, [APPLIED_ANNOTATION]: fingerprint };
  const wanted = { ...object, metadata: { ...object.metadata, annotations, ownerReferences } };

  const cached = (): Stored<KubeObject> | undefined => (cache.has(view) ? cache.get(view, object) : undefined);
  const known = cached();
  if (known && producedBy.get(known) === fingerprint) return;
  // A view may hide the object, or the fields that say whose it is. A create needs no look: it fails on a stranger.
  const { labels, fields, metadataOnly } = view.scope ?? {};
  const showsAll = cache.has(view) && !view.keep && !metadataOnly && (known || (replace && !labels && !fields));
  const existing = showsAll ? known : await client.find(view, object);

  if (existing && owner && !isControlledBy(existing, owner) && !adopt?.(existing)) {
    throw new NotOwnedError(`${view.kind} ${keyOf(object)} already exists and does not belong to this ${owner.kind}`);
  }
  const write = replace ? overwrite : serverSideApply;
  const { metadata } =
    existing && containsJson(existing, wanted)
      ? existing
      : await write(client.with({ fieldManager }), view, wanted, existing);
  const result = cached();
  if (result && result.metadata.resourceVersion === metadata.resourceVersion) producedBy.set(result, fingerprint);
}

// With the uid, apply cannot bring back an object that was deleted a moment ago, nor take a stranger's new one.
function serverSideApply(
  client: KubeClient,
  view: View,
  wanted: KubeObject,
  existing?: KubeObject,
): Promise<KubeObject> {
  return client.apply(view, { ...wanted, metadata: { ...wanted.metadata, uid: existing?.metadata.uid } });
}

function overwrite(client: KubeClient, view: View, wanted: KubeObject, existing?: KubeObject): Promise<KubeObject> {
  if (!existing) {
    return client.create(view, wanted).catch((error: unknown) => {
      throw isAlreadyExists(error) ? staleCacheError(view.plural) : error;
    });
  }
  const [before, after] = [existing.metadata, wanted.metadata];
  const labels = { ...before.labels, ...after.labels };
  const annotations = { ...before.annotations, ...after.annotations };
  return client.replace(view, { ...wanted, metadata: { ...before, ...after, labels, annotations } });
}
