// The Secret that carries a local working directory to the pods of a run or a RayJob.
import type { KubeClient } from "../kube/client.js";
import type { Kind } from "../kube/kind.js";
import type { KubeObject, Stored } from "../kube/objects.js";
import { Secrets } from "./core.js";

/**
 * Creates the Secret for a workload that has just been created, and whose pods wait for it. If that fails, the
 * workload is deleted again, since without its files it would hold its machines and never start.
 */
export async function createFilesSecret(
  client: KubeClient,
  workload: { readonly kind: Kind; readonly object: Stored<KubeObject> },
  { name, key, archive }: { readonly name: string; readonly key: string; readonly archive: Uint8Array },
): Promise<void> {
  const { apiVersion, kind, metadata: owner } = workload.object;
  const ownerReferences = [{ apiVersion, kind, name: owner.name, uid: owner.uid }];
  const data = { [key]: Buffer.from(archive).toString("base64") };
  try {
    await client.create(Secrets, { metadata: { name, namespace: owner.namespace, ownerReferences }, data });
  } catch (error) {
    // The failure may be the caller's abort, so the clean-up uses a signal of its own.
    await client.with({ signal: new AbortController().signal }).delete(workload.kind, workload.object);
    throw error;
  }
}
