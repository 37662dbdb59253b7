// The operator creates wrapped objects with its own account. Some checks look only at the creator (RBAC's escalate and
// bind rules, OpenShift's choice of SCC for a bare Pod). An access review of the author is therefore not enough, and
// only the kinds on an allow-list may be wrapped.
import { type AppWrapper, AppWrappers } from "../api/appwrapper.js";
import { ClusterRoles } from "../api/rbac.js";
import type { KubeClient } from "../kube/client.js";
import { servedKinds } from "../kube/discovery.js";
import { type Kind, resourceName } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";
import { itemsOf } from "../placement/items.js";
import { groupOf } from "../placement/templates.js";
import { InvalidInputError } from "../support/errors.js";

export const DEFAULT_ALLOWED_KINDS: readonly string[] = [
  "deployments.apps",
  "statefulsets.apps",
  "jobs.batch",
  "rayclusters.ray.io",
  "rayjobs.ray.io",
  "pytorchjobs.kubeflow.org",
  "jobsets.jobset.x-k8s.io",
  "inferenceservices.serving.kserve.io",
  "services",
  "configmaps",
  "secrets",
  "persistentvolumeclaims",
  "ingresses.networking.k8s.io",
  "routes.route.openshift.io",
  "podgroups.scheduling.x-k8s.io",
  "podgroups.scheduling.sigs.k8s.io",
];

export const ALWAYS_REFUSED: readonly string[] = [ClusterRoles.group, "authorization.openshift.io", AppWrappers.group];

export function parseResource(name: string): Pick<Kind, "group" | "plural"> {
  const [plural = "", ...group] = name.split(".");
  return { plural, group: group.join(".") };
}

export function isAlwaysRefused(group: string): boolean {
  return ALWAYS_REFUSED.includes(group);
}

/** The wrapped objects, in order. Throws if one lacks an identity. */
export function objectsOf(wrapper: Pick<AppWrapper, "spec">): Manifest[] {
  return itemsOf(wrapper).map(({ generictemplate: object }, index) => {
    if (object?.apiVersion && object.kind && object.metadata?.name) return object;
    const field = `spec.resources.GenericItems[${index}].generictemplate`;
    throw new InvalidInputError(`${field} needs apiVersion, kind, and metadata.name or generateName`);
  });
}

/** Throws unless the wrapper has items and all are in `GenericItems`, which is the only list that is run. */
export function requireItems({ spec: { resources } }: Pick<AppWrapper, "spec">): void {
  const how = "list each object as a generictemplate under spec.resources.GenericItems";
  if (resources.Items?.length) throw new InvalidInputError(`spec.resources.Items is not supported: ${how}`);
  // MCAD's CRD has no `Items`, so the API server may have pruned them silently.
  if (!resources.GenericItems?.length) throw new InvalidInputError(`the AppWrapper holds nothing: ${how}`);
}

export function titleOf({ kind, metadata }: Manifest): string {
  return `${kind} ${metadata.name}`;
}

/** Finds where wrapped objects are served, and remembers what it has found. */
export class KindResolver {
  readonly #served = new Map<string, Kind[]>();

  /** Undefined if the cluster does not serve the kind. */
  async find(client: KubeClient, { apiVersion, kind }: Manifest): Promise<Kind | undefined> {
    const known = (): Kind | undefined => this.#served.get(apiVersion)?.find((served) => served.kind === kind);
    if (!known()) {
      const kinds = await servedKinds(client, apiVersion);
      if (kinds.length > 0) this.#served.set(apiVersion, kinds);
    }
    return known();
  }

  /** Like `find`, but throws an InvalidInputError if a wrapper in `namespace` may not hold the object. */
  async permitted(
    client: KubeClient,
    object: Manifest,
    { namespace, allowedKinds }: { namespace: string | undefined; allowedKinds: readonly string[] },
  ): Promise<Kind | undefined> {
    const refuse = (why: string): never => {
      throw new InvalidInputError(`${titleOf(object)} cannot be wrapped: ${why}`);
    };
    const group = groupOf(object);
    const unlisted = "its kind is not in the operator's setting queue.allowedKinds";
    if (isAlwaysRefused(group)) refuse("RBAC objects and AppWrappers never can");
    if ((object.metadata.namespace || namespace) !== namespace) {
      refuse(`it names the namespace ${object.metadata.namespace}, and the wrapper is in ${namespace}`);
    }
    // This check comes before discovery, so that a tenant cannot make the queue wait for an API of their choice.
    if (!allowedKinds.some((name) => parseResource(name).group === group)) refuse(unlisted);
    const kind = await this.find(client, object);
    if (kind && !kind.namespaced) refuse("it is cluster-scoped");
    if (kind && !allowedKinds.includes(resourceName(kind))) refuse(unlisted);
    return kind;
  }
}
