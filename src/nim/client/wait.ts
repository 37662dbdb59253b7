import { AppWrappers } from "../../api/appwrapper.js";
import { InferenceServices, SERVICE_LABEL, VISIBILITY_LABEL } from "../../api/kserve.js";
import { Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { followCollections, type Sources } from "../../kube/collections.js";
import { byName } from "../../kube/selector.js";
import { openScope } from "../../support/async.js";
import { formatDuration } from "../../support/duration.js";
import { SlipwayError, TimeoutError } from "../../support/errors.js";
import { modelStatuses, type ServingObjects } from "./state.js";
import type { NimStatus, NimWaitOptions } from "./types.js";

/** The default wait is long enough to buy a machine, pull the image and pass the default startup probe. */
const DEFAULT_TIMEOUT_MS = 3_600_000;

export async function waitUntilReady(client: KubeClient, name: string, options: NimWaitOptions): Promise<NimStatus> {
  const { namespace } = client;
  const named = { namespace, fieldSelector: byName(name) };
  const sources: Sources<ServingObjects> = {
    services: { kinds: [InferenceServices], options: named, required: true },
    wrappers: { kinds: [AppWrappers], options: named },
    pods: { kinds: [Pods], options: { namespace, labelSelector: `${SERVICE_LABEL}=${name}` } },
  };
  const check = (objects: ServingObjects): NimStatus | string => {
    const [status] = modelStatuses(objects);
    if (!status) throw new SlipwayError(`there is no InferenceService ${namespace}/${name}`);
    return status.state === "Waiting" ? status.message : status;
  };
  const status = await waitForAll(client, sources, check, { ...options, what: `${name} to be ready` });
  if (status.state === "Ready") return status;
  if (status.reason !== "LoginMissing") throw new SlipwayError(`${name} failed to start: ${status.message}`);
  const labels = { [VISIBILITY_LABEL]: "cluster-local" };
  await client.patch(InferenceServices, { name, namespace }, { metadata: { labels } });
  throw new SlipwayError(`this KServe ignored the request for a login, so ${name} is now kept inside the cluster`);
}

/** Watches several collections until `check` returns an object. A string is the reason for waiting longer. */
export async function waitForAll<C, R extends object>(
  parent: KubeClient,
  sources: Sources<C>,
  check: (objects: Partial<C>) => R | string,
  { what, timeoutMs = DEFAULT_TIMEOUT_MS, onProgress }: NimWaitOptions & { what: string },
): Promise<R> {
  let reason: string | undefined;
  const error = (): Error =>
    new TimeoutError(`gave up waiting for ${what} after ${formatDuration(timeoutMs)}${reason ? `: ${reason}` : ""}`);
  const scope = openScope(parent.signal, { ms: timeoutMs, error });
  try {
    for await (const objects of followCollections(parent.with({ signal: scope.signal }), sources)) {
      const result = check(objects);
      if (typeof result !== "string") return result;
      if (result !== reason) onProgress?.(result);
      reason = result;
    }
    throw error();
  } finally {
    scope.close();
  }
}
