import { type RayCluster, RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { isNotFound } from "../../kube/errors.js";
import type { Stored } from "../../kube/objects.js";
import { ANNOTATIONS, annotationOf } from "../conventions.js";

/** Sets an annotation, and returns whether it changed. KubeRay owns the status, so our findings go in annotations. */
export async function annotate(
  client: KubeClient,
  cluster: Stored<RayCluster>,
  key: keyof typeof ANNOTATIONS,
  value: string | undefined,
): Promise<boolean> {
  if (annotationOf(cluster, key) === value) return false;
  const metadata = { uid: cluster.metadata.uid, annotations: { [ANNOTATIONS[key]]: value ?? null } };
  try {
    await client.patch(RayClusters, cluster, { metadata });
    return true;
  } catch (error) {
    if (isNotFound(error)) return false;
    throw error;
  }
}
