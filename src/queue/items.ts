// The wrapped objects: as they are to be created, and their creation and removal.
import { type AppWrapper, ITEM_LABEL, WRAPPER_LABEL } from "../api/appwrapper.js";
import type { GrantSpec } from "../api/machine-grant.js";
import type { KubeClient } from "../kube/client.js";
import { ApiError, ifVisible, isAlreadyExists, isTransient } from "../kube/errors.js";
import { isLabelValue } from "../kube/names.js";
import { controllerReference, isControlledBy, isDeleting, type Manifest, type Stored } from "../kube/objects.js";
import { constraintsOf, REQUIRED_AFFINITY, wrapperGroups } from "../placement/demand.js";
import { asObject } from "../placement/fields.js";
import { pinFor, pinned } from "../placement/pinning.js";
import { templatesOf } from "../placement/templates.js";
import { InvalidInputError, SlipwayError } from "../support/errors.js";
import { digest, type JsonObject, valueAt } from "../support/json.js";
import { type KindResolver, objectsOf, titleOf } from "./allow-list.js";

/** Label on a wrapper's pods that tells one dispatch from the next. */
export const DISPATCH_LABEL = "slipway.dev/dispatch";

export function dispatchId({ metadata, status }: AppWrapper): string {
  return digest([metadata.uid, status?.numberOfRequeueings ?? 0]);
}

/** The objects to create, owned and labelled, with the pods that `grant` covers sent to its machines. */
export function renderItems(wrapper: Stored<AppWrapper>, grant?: GrantSpec): Manifest[] {
  const groups = wrapperGroups(wrapper);
  return objectsOf(wrapper).map((original, item) => {
    const { name, labels, annotations, finalizers } = original.metadata;
    const marks = { [WRAPPER_LABEL]: wrapper.metadata.name, ...(isLabelValue(name) && { [ITEM_LABEL]: name }) };
    const object: Manifest = {
      ...structuredClone(original),
      metadata: {
        name,
        namespace: wrapper.metadata.namespace,
        labels: { ...labels, ...marks },
        annotations,
        finalizers,
        ownerReferences: [controllerReference(wrapper)],
      },
    };
    for (const [position, { template, field }] of templatesOf(object).entries()) {
      const metadata = asObject(template.metadata, `${field}.metadata`);
      const podLabels = { ...asObject(metadata.labels, `${field}.metadata.labels`), ...marks };
      template.metadata = { ...metadata, labels: { ...podLabels, [DISPATCH_LABEL]: dispatchId(wrapper) } };
      const served = groups.flatMap((group, index) =>
        group.item === item && (group.template ?? position) === position ? index : [],
      );
      if (grant) pinTemplate(template, grant, served);
    }
    return object;
  });
}

function pinTemplate(template: JsonObject, grant: GrantSpec, groups: readonly number[]): void {
  const pin = pinFor(grant, groups);
  if (!pin) return;
  const spec = asObject(template.spec, "spec");
  const { nodeSelector, tolerations, terms } = pinned(constraintsOf(spec, "spec"), pin, grant.owner);
  if (terms) Object.assign(valueAt(spec, REQUIRED_AFFINITY) as JsonObject, { nodeSelectorTerms: terms });
  template.spec = { ...spec, nodeSelector, tolerations };
}

/** An item will never be created as it is. */
export class ItemRefusedError extends SlipwayError {
  override name = "ItemRefusedError";
}

export interface ItemAccess {
  readonly client: KubeClient;
  readonly kinds: KindResolver;
}

/** Creates the objects in order. False if one must wait for its predecessor of an earlier dispatch to go. */
export async function createItems(
  { client, kinds }: ItemAccess,
  wrapper: Stored<AppWrapper>,
  { grant, allowedKinds }: { grant: GrantSpec | undefined; allowedKinds: readonly string[] },
): Promise<boolean> {
  const create = async (object: Manifest): Promise<boolean> => {
    const kind = await kinds.permitted(client, object, { namespace: wrapper.metadata.namespace, allowedKinds });
    if (!kind) throw new InvalidInputError(`the cluster does not serve ${object.kind} in ${object.apiVersion}`);
    try {
      // Real files carry fields that their kind does not have.
      await client.create(kind, object, { fieldValidation: "Warn" });
      return true;
    } catch (error) {
      if (!isAlreadyExists(error)) throw error;
    }
    const existing = await client.find(kind, object);
    if (!existing || isDeleting(existing)) return false;
    if (isControlledBy(existing, wrapper)) return true;
    // Garbage collection is about to remove what a deleted wrapper of this name left.
    const owner = existing.metadata.ownerReferences?.find(({ controller }) => controller);
    if (owner?.kind === wrapper.kind && owner.name === wrapper.metadata.name) return false;
    throw new InvalidInputError("an object of that name already exists and does not belong to this AppWrapper");
  };

  let current = "the items";
  try {
    for (const object of renderItems(wrapper, grant)) {
      current = titleOf(object);
      if (!(await create(object))) return false;
    }
    return true;
  } catch (error) {
    const refused = error instanceof ApiError && !isTransient(error) && error.status !== 401;
    if (!refused && !(error instanceof InvalidInputError)) throw error;
    throw new ItemRefusedError(`Cannot create ${current}: ${error.message}`);
  }
}

/** Deletes the items that the wrapper controls, and no other object of the same name. */
export async function deleteItems({ client, kinds }: ItemAccess, wrapper: Stored<AppWrapper>): Promise<void> {
  const remove = async (object: Manifest): Promise<void> => {
    const kind = await kinds.find(client, object);
    const target = { name: object.metadata.name, namespace: wrapper.metadata.namespace };
    const existing = kind?.namespaced ? await ifVisible(client.get(kind, target)) : undefined;
    if (kind && existing && isControlledBy(existing, wrapper)) await client.delete(kind, existing);
  };
  for (const object of objectsOf(wrapper).reverse()) {
    await remove(object).catch((error: unknown) => {
      // No object can have an invalid name.
      if (!(error instanceof InvalidInputError)) throw error;
    });
  }
}
