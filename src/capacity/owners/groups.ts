// Reads from the caches what the cluster adds to an owner's pods.
import type { OwnerRef } from "../../api/machine-grant.js";
import { LimitRanges } from "../../api/quota.js";
import { ResourceClaimTemplates, RuntimeClasses } from "../../api/scheduling.js";
import { keyOf } from "../../kube/objects.js";
import { containerDefaults, type PodResources } from "../../placement/pod-request.js";
import type { CacheReader, View } from "../../runtime/index.js";
import { type Admission, admittedGroups } from "../plan/admitted.js";
import type { NeedGroup } from "../plan/snapshot.js";
import { EmptyZonesView, NamespaceView, VolumeClaimView, VolumeView, volumesByClaim } from "../views.js";

export const GROUP_VIEWS: readonly View[] = [
  LimitRanges,
  RuntimeClasses,
  VolumeClaimView,
  VolumeView,
  ResourceClaimTemplates,
  EmptyZonesView,
];

export function defaultsIn(cache: CacheReader, namespace: string): PodResources {
  return containerDefaults(cache.list(LimitRanges, namespace));
}

/** `ownClaims` are volume claims that are created together with the pods. */
export function readGroups(
  { cache, owner, ownClaims = [] }: { cache: CacheReader; owner: OwnerRef; ownClaims?: readonly string[] },
  read: () => NeedGroup[],
): ReturnType<typeof admittedGroups> {
  const { namespace } = owner;
  const cluster: Admission = {
    nodeSelector: cache.get(NamespaceView, namespace)?.nodeSelector,
    runtimeClass: (name) => cache.get(RuntimeClasses, name),
    claimTemplate: (name) => cache.get(ResourceClaimTemplates, { name, namespace }),
    volumeTerms: (name) =>
      ownClaims.includes(name) || cache.get(VolumeClaimView, { name, namespace })
        ? cache.lookup(volumesByClaim, keyOf({ name, namespace })).map(({ terms }) => terms)
        : undefined,
  };
  return admittedGroups(cluster, owner, read);
}
