import type { KubeClient } from "../../kube/client.js";
import { gapFrom } from "../../kube/collections.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject } from "../../kube/objects.js";
import type { ListOptions } from "../../kube/options.js";

/** Undefined if the caller may not list them. A kind that is not served has none. */
export function visible<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  options?: ListOptions,
): Promise<T[] | undefined> {
  return client.list(kind, options).catch((error: unknown) => {
    if (!gapFrom(error)) throw error;
    return gapFrom(error) === "missing" ? [] : undefined;
  });
}
