// The wrapped objects: as they are to be created, and their creation and removal.
import { type AppWrapper, ITEM_LABEL, WRAPPER_LABEL } from "../../api/appwrapper.js";
import { PersistentVolumeClaims } from "../../api/core.js";
import type { GrantSpec } from "../../api/machine-grant.js";
import { identityOf } from "../../api/reasons.js";
import type { KubeClient } from "../../kube/client.js";
import { ApiError, ifVisible, isAlreadyExists, isTransient } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import { isLabelValue } from "../../kube/names.js";
import {
  controllerReference,
  isControlledBy,
  isDeleting,
  type KubeObject,
  type Manifest,
  type Stored,
  type StringMap,
} from "../../kube/objects.js";
import { constraintsOf, REQUIRED_AFFINITY, wrapperGroups } from "../../placement/demand.js";
import { asObject, asObjects } from "../../placement/fields.js";
import { isItemOf } from "../../placement/item-state.js";
import { pinFor, pinned } from "../../placement/pinning.js";
import { submitterOf, templatesOf } from "../../placement/templates.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { containsJson, digest, type JsonObject, valueAt } from "../../support/json.js";
import { type KindResolver, objectsOf, titleOf } from "../allow-list.js";

/** Label on a wrapper's pods that tells one dispatch from the next. */
export const DISPATCH_LABEL = "slipway.dev/dispatch";

export function dispatchId(wrapper: AppWrapper): string {
  return digest([identityOf(wrapper), wrapper.status?.numberOfRequeueings ?? 0]);
}

/** The objects to create, owned and labelled, with the pods that `grant` covers sent to its machines. */
export function renderItems(wrapper: Stored<AppWrapper>, grant?: GrantSpec, avoid: readonly string[] = []): Manifest[] {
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
    // This is read before the head is pinned, since the default submitter copies the head's tolerations.
    const submitter = grant && structuredClone(submitterOf(object));
    for (const [position, { template, field }] of templatesOf(object).entries()) {
      const metadata = asObject(template.metadata, `${field}.metadata`);
      const podLabels = { ...passedToPods(labels), ...asObject(metadata.labels, `${field}.metadata.labels`), ...marks };
      template.metadata = { ...metadata, labels: { ...podLabels, [DISPATCH_LABEL]: dispatchId(wrapper) } };
      if (avoid.length > 0) avoidNodes(template, avoid);
      const served = groups.flatMap((group, index) =>
        group.item === item && (group.template ?? position) === position ? index : [],
      );
      if (!grant || !pinTemplate(template, grant, served) || position > 0 || !submitter) continue;
      pinTemplate(submitter, grant, served);
      submitter.metadata = {
        ...asObject(submitter.metadata, "submitterPodTemplate.metadata"),
        labels: { ...(valueAt(submitter, ["metadata", "labels"]) as object), [ITEM_LABEL]: marks[ITEM_LABEL] },
      };
      Object.assign(valueAt(object, ["spec"]) as JsonObject, { submitterPodTemplate: submitter });
    }
    return object;
  });
}

/** An item's labels reach its pods, as in MCAD. Kueue would take pods with its labels for a second workload. */
function passedToPods(labels: StringMap = {}): StringMap {
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !key.startsWith("kueue.x-k8s.io/")));
}

/**
 * Makes the pods prefer nodes that are not reserved for another gang, since the scheduler knows nothing of reservations
 * and favours the emptiest node. It is only a preference, because the pods may outlive the reservation.
 */
function avoidNodes(template: JsonObject, nodes: readonly string[]): void {
  const spec = asObject(template.spec, "spec");
  const affinity = asObject(spec.affinity, "spec.affinity");
  const nodeAffinity = asObject(affinity.nodeAffinity, "spec.affinity.nodeAffinity");
  const field = "preferredDuringSchedulingIgnoredDuringExecution";
  const matchFields = nodes.map((name) => ({ key: "metadata.name", operator: "NotIn", values: [name] }));
  const preferred = [...asObjects(nodeAffinity[field], field), { weight: 100, preference: { matchFields } }];
  template.spec = { ...spec, affinity: { ...affinity, nodeAffinity: { ...nodeAffinity, [field]: preferred } } };
}

/** False if the grant has no machines for these groups. */
function pinTemplate(template: JsonObject, grant: GrantSpec, groups: readonly number[]): boolean {
  const pin = pinFor(grant, groups);
  if (!pin) return false;
  const spec = asObject(template.spec, "spec");
  const { nodeSelector, tolerations, terms } = pinned(constraintsOf(spec, "spec"), pin, grant.owner);
  if (terms) Object.assign(valueAt(spec, REQUIRED_AFFINITY) as JsonObject, { nodeSelectorTerms: terms });
  template.spec = { ...spec, nodeSelector, tolerations };
  return true;
}

/** The API server refuses an item, and would refuse it again. */
export class ItemRefusedError extends SlipwayError {
  override name = "ItemRefusedError";
}

export interface ItemAccess {
  readonly client: KubeClient;
  readonly kinds: KindResolver;
}

/** Creates the objects in order. Returns false if an object from an earlier dispatch still has one's name. */
export async function createItems(
  { client, kinds }: ItemAccess,
  wrapper: Stored<AppWrapper>,
  {
    grant,
    avoid,
    allowedKinds,
  }: { grant: GrantSpec | undefined; avoid: readonly string[]; allowedKinds: readonly string[] },
): Promise<boolean> {
  const create = async (object: Manifest): Promise<boolean> => {
    const kind = await kinds.permitted(client, object, { namespace: wrapper.metadata.namespace, allowedKinds });
    if (!kind) throw new InvalidInputError(`the cluster does not serve ${object.kind} in ${object.apiVersion}`);
    try {
      // Users' manifests often have fields that their kind lacks, so those only draw a warning.
      await client.create(kind, object, { fieldValidation: "Warn" });
      return true;
    } catch (error) {
      if (!isAlreadyExists(error)) throw error;
    }
    const existing = await client.find(kind, object);
    if (!existing || isDeleting(existing)) return false;
    if (wasMadeFor(existing, wrapper)) return true;
    // If a deleted wrapper of the same name owned the object, garbage collection is about to remove it.
    const owner = existing.metadata.ownerReferences?.find(({ controller }) => controller);
    if (owner?.kind === wrapper.kind && owner.name === wrapper.metadata.name) return false;
    throw new InvalidInputError("an object of that name already exists and does not belong to this AppWrapper");
  };

  let current = "the items";
  try {
    for (const object of renderItems(wrapper, grant, avoid)) {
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

/**
 * Deletes the items that were made for the wrapper, and no other object of the same name. Volume claims hold the
 * checkpoints that the next dispatch needs, so they go only with the wrapper itself.
 */
export async function deleteItems(access: ItemAccess, wrapper: Stored<AppWrapper>): Promise<void> {
  for (const object of objectsOf(wrapper).reverse()) {
    const found = object.kind === PersistentVolumeClaims.kind ? undefined : await findItem(access, wrapper, object);
    if (found) await access.client.delete(found.kind, found.existing);
  }
}

/** How to stop the pods of each kind. A `job` ends by itself, so it is stopped only in the middle of its work. */
export const STOPPED_BY: ReadonlyArray<{ group: string; plural: string; spec: JsonObject; job?: true }> = [
  { group: "apps", plural: "deployments", spec: { replicas: 0 } },
  { group: "apps", plural: "statefulsets", spec: { replicas: 0 } },
  { group: "ray.io", plural: "rayclusters", spec: { suspend: true } },
  { group: "batch", plural: "jobs", spec: { suspend: true }, job: true },
  { group: "ray.io", plural: "rayjobs", spec: { suspend: true }, job: true },
];

/** Scales to zero what still runs, and with `jobs` suspends the work itself. Nothing is deleted. */
export async function stopItems(
  access: ItemAccess,
  wrapper: Stored<AppWrapper>,
  { jobs }: { jobs: boolean },
): Promise<void> {
  for (const object of objectsOf(wrapper)) {
    const found = await findItem(access, wrapper, object);
    const { spec, job } =
      STOPPED_BY.find(({ group, plural }) => group === found?.kind.group && plural === found.kind.plural) ?? {};
    if (found && spec && (jobs || !job) && !containsJson(found.existing, { spec }))
      await access.client.patch(found.kind, found.existing, { spec });
  }
}

async function findItem(
  { client, kinds }: ItemAccess,
  wrapper: Stored<AppWrapper>,
  object: Manifest,
): Promise<{ kind: Kind; existing: Stored<KubeObject> } | undefined> {
  try {
    const kind = await kinds.find(client, object);
    const target = { name: object.metadata.name, namespace: wrapper.metadata.namespace };
    const existing = kind?.namespaced ? await ifVisible(client.get(kind, target)) : undefined;
    return kind && existing && wasMadeFor(existing, wrapper) ? { kind, existing } : undefined;
  } catch (error) {
    // An item with an invalid name cannot exist, so there is nothing to find.
    if (error instanceof InvalidInputError) return undefined;
    throw error;
  }
}

/** After a restore from backup an item names the wrapper's old uid, or no owner at all, and keeps its label. */
function wasMadeFor(item: KubeObject, wrapper: Stored<AppWrapper>): boolean {
  if (isControlledBy(item, wrapper)) return true;
  const restored = identityOf(wrapper) !== wrapper.metadata.uid;
  return restored && isItemOf(item, wrapper) && item.metadata.labels?.[WRAPPER_LABEL] === wrapper.metadata.name;
}
