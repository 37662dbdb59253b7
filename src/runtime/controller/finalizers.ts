import type { KubeClient } from "../../kube/client.js";
import { isNotFound } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";

export function hasFinalizer(object: KubeObject, finalizer: string): boolean {
  return object.metadata.finalizers?.includes(finalizer) ?? false;
}

/** Call before the first outside effect. Returns the object as it now is. */
export async function addFinalizer<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  object: Stored<NoInfer<T>>,
  finalizer: string,
): Promise<Stored<T>> {
  if (hasFinalizer(object, finalizer)) return object;
  return setFinalizers(client, kind, object, [...(object.metadata.finalizers ?? []), finalizer]);
}

/** Call once clean-up has succeeded. */
export async function removeFinalizer(
  client: KubeClient,
  kind: Kind,
  object: Stored<KubeObject>,
  finalizer: string,
): Promise<void> {
  if (!hasFinalizer(object, finalizer)) return;
  const others = object.metadata.finalizers?.filter((name) => name !== finalizer) ?? [];
  await setFinalizers(client, kind, object, others).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
  });
}

// The list is replaced whole, so the version guards the finalizers of others.
function setFinalizers<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  object: Stored<T>,
  finalizers: string[],
): Promise<Stored<T>> {
  return client.patch(kind, object, { metadata: { resourceVersion: object.metadata.resourceVersion, finalizers } });
}
