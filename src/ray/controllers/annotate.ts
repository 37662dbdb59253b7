import { type RayCluster, RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { isNotFound } from "../../kube/errors.js";
import type { Stored } from "../../kube/objects.js";
import { ANNOTATIONS, annotationOf } from "../conventions.js";

/** Annotations by their short names. `undefined` removes one. */
export type Findings = { readonly [Key in keyof typeof ANNOTATIONS]?: string | undefined };

/**
 * Sets annotations in one write, and returns whether any changed. KubeRay owns the status, so our findings go in
 * annotations.
 */
export async function annotate(client: KubeClient, cluster: Stored<RayCluster>, findings: Findings): Promise<boolean> {
  const changed = (Object.keys(findings) as Array<keyof Findings>).filter(
    (key) => annotationOf(cluster, key) !== findings[key],
  );
  if (changed.length === 0) return false;
  const annotations = Object.fromEntries(changed.map((key) => [ANNOTATIONS[key], findings[key] ?? null]));
  const metadata = { uid: cluster.metadata.uid, annotations };
  try {
    await client.patch(RayClusters, cluster, { metadata });
    return true;
  } catch (error) {
    if (isNotFound(error)) return false;
    throw error;
  }
}
