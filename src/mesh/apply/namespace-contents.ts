// Deleting a Namespace deletes all that is in it, so a KfDef first looks at what that would be.
import { PersistentVolumeClaims } from "../../api/core.js";
import type { KubeClient } from "../../kube/client.js";
import { listableKinds } from "../../kube/discovery.js";
import { ApiError } from "../../kube/errors.js";
import { resourceName } from "../../kube/kind.js";
import { isDeleting, type KubeObject } from "../../kube/objects.js";

/** What the cluster itself puts in a namespace, by resource and name. */
const DEFAULT_OBJECTS: Readonly<Record<string, RegExp>> = {
  events: /./,
  "events.events.k8s.io": /./,
  endpoints: /./,
  "leases.coordination.k8s.io": /./,
  "pods.metrics.k8s.io": /./,
  "packagemanifests.packages.operators.coreos.com": /./,
  configmaps: /^(kube-root-ca\.crt|openshift-service-ca\.crt|istio-ca-root-cert)$/,
  serviceaccounts: /^(default|builder|deployer)$/,
  secrets: /^(default|builder|deployer)-(dockercfg|token)-/,
  "rolebindings.rbac.authorization.k8s.io": /^system:/,
  "rolebindings.authorization.openshift.io": /^system:/,
};

/** Whether a namespace holds no data, and only objects that `isOwn` accepts. False if that cannot be found out. */
export async function holdsOnlyOwnObjects(
  client: KubeClient,
  namespace: string,
  isOwn: (object: KubeObject) => boolean,
): Promise<boolean> {
  try {
    for (const kind of (await listableKinds(client)).filter(({ namespaced }) => namespaced)) {
      const objects = await client.list(kind, { namespace, metadataOnly: true });
      const staying = objects.filter((object) => !isDeleting(object));
      if (resourceName(kind) === resourceName(PersistentVolumeClaims) && staying.length > 0) return false;
      // An object with an owner goes with that owner, so only objects without one are checked.
      const roots = staying.filter(({ metadata }) => !metadata.ownerReferences?.length);
      const furnishing = DEFAULT_OBJECTS[resourceName(kind)];
      if (roots.some((object) => !isOwn(object) && !furnishing?.test(object.metadata.name))) return false;
    }
    return true;
  } catch (error) {
    // An aggregated API that is down must not hold up the KfDef's deletion.
    if (error instanceof ApiError) return false;
    throw error;
  }
}
