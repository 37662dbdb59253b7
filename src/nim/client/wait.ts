import { type AppWrapper, AppWrappers } from "../../api/appwrapper.js";
import { type InferenceService, InferenceServices, SERVICE_LABEL } from "../../api/kserve.js";
import { type Pod, Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { isForbidden, isNotFound } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject } from "../../kube/objects.js";
import type { ListOptions } from "../../kube/options.js";
import { byName } from "../../kube/selector.js";
import { waitForList } from "../../kube/wait.js";
import { openScope } from "../../support/async.js";
import { SlipwayError, TimeoutError } from "../../support/errors.js";
import { modelStatuses } from "./state.js";
import type { NimStatus, NimWaitOptions } from "./types.js";

/** The default wait is long enough to buy a machine, pull the image and pass the default startup probe. */
const DEFAULT_TIMEOUT_MS = 3_600_000;

export function waitUntilReady(client: KubeClient, name: string, options: NimWaitOptions): Promise<NimStatus> {
  const named = { fieldSelector: byName(name) };
  return waitForAll<{ services: InferenceService; wrappers: AppWrapper; pods: Pod }, NimStatus>(
    client,
    {
      services: [InferenceServices, named],
      wrappers: [AppWrappers, named],
      pods: [Pods, { labelSelector: `${SERVICE_LABEL}=${name}` }],
    },
    (objects) => {
      const [status] = modelStatuses(objects);
      if (!status) throw new SlipwayError(`there is no InferenceService ${client.namespace}/${name}`);
      if (status.state === "Failed") throw new SlipwayError(`${name} failed to start: ${status.message}`);
      return status.state === "Ready" ? status : status.message;
    },
    { ...options, what: `${name} to be ready` },
  );
}

/**
 * Watches several collections until `check` returns an object. If it returns a string, that is the reason for waiting
 * longer. The first collection is required; another that is not served, or that the caller may not read, counts as
 * empty.
 */
export async function waitForAll<T extends Record<string, KubeObject>, R extends object>(
  parent: KubeClient,
  sources: { [K in keyof T]: readonly [Kind<T[K]>, ListOptions] },
  check: (objects: { [K in keyof T]: T[K][] }) => R | string,
  { what, timeoutMs = DEFAULT_TIMEOUT_MS, onProgress }: NimWaitOptions & { what: string },
): Promise<R> {
  const entries: Array<[string, readonly [Kind, ListOptions]]> = Object.entries(sources);
  const seen = new Map<string, KubeObject[]>();
  let reason: string | undefined;
  const take = (key: string, items: KubeObject[]): R | undefined => {
    if (seen.set(key, items).size < entries.length) return undefined;
    const result = check(Object.fromEntries(seen) as Parameters<typeof check>[0]);
    if (typeof result !== "string") return result;
    if (result !== reason) onProgress?.(result);
    reason = result;
    return undefined;
  };
  const scope = openScope(parent.signal);
  const client = parent.with({ signal: scope.signal });
  try {
    return await new Promise<R>((resolve, reject) => {
      for (const [index, [key, [kind, options]]] of entries.entries()) {
        waitForList(client, kind, (items) => take(key, items), {
          ...options,
          namespace: client.namespace,
          what,
          timeoutMs,
        })
          .catch((error: unknown) =>
            index > 0 && (isForbidden(error) || isNotFound(error)) ? take(key, []) : Promise.reject(error),
          )
          .then((result) => result && resolve(result), reject);
      }
    });
  } catch (error) {
    throw error instanceof TimeoutError && reason ? new TimeoutError(`${error.message}: ${reason}`) : error;
  } finally {
    scope.close();
  }
}
