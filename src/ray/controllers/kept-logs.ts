import { ConfigMaps } from "../../api/core.js";
import {
  hasStarted,
  jobIndexOf,
  KEEP_LOG_LABEL,
  KEPT_LOG_KEY,
  keptLogName,
  mainContainerOf,
} from "../../api/job-log.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { Jobs } from "../../api/workloads.js";
import { ApiError, isNamespaceTerminating, isNotFound } from "../../kube/errors.js";
import { controllerOf, isDeleting, keyOf } from "../../kube/objects.js";
import { podLog } from "../../kube/pod-log.js";
import { bySameName, type Controller, view } from "../../runtime/index.js";

/**
 * Annotation on a kept log: when its pod was created. By this, a Job's later attempt replaces the log of an earlier
 * one.
 */
const POD_CREATED_ANNOTATION = "slipway.dev/pod-created";
/**
 * How many characters of a log are kept, at up to three bytes each. The first pod's log matters most, so the others
 * keep only their last lines.
 */
const [FIRST_POD_LIMIT, OTHER_POD_LIMIT] = [300_000, 30_000];
const MAX_LINES = 20_000;
const CUT_NOTICE = "[Only the end of this log was kept.]\n";

/**
 * The pods that have ended or are being deleted. A Job deletes its running pods when one fails, and their logs matter
 * too.
 */
const EndingPods = view(Pods, {
  labels: { matchLabels: { [KEEP_LOG_LABEL]: "true" } },
  fromServerCache: true,
  keep(pod) {
    const owner = controllerOf(pod);
    const isEnding = hasEnded(pod) || (isDeleting(pod) && hasStarted(pod));
    if (!isEnding || owner?.kind !== Jobs.kind) return undefined;
    return { owner, index: jobIndexOf(pod), container: mainContainerOf(pod) };
  },
});

/** Copies the end of a pod's log when the pod ends, which is a moment before its machine goes back. */
export function keptLogController(): Controller {
  // This does not use `defineController`, which skips objects that are being deleted.
  return {
    name: "kept-logs",
    triggers: [bySameName(EndingPods)],
    allKeys: (cache) => cache.list(EndingPods).map(keyOf),
    async reconcile(key, { cache, client }): Promise<undefined> {
      const ending = cache.get(EndingPods, key);
      if (!ending) return;
      const { metadata: pod, owner, index, container } = ending;
      const ref = { name: keptLogName(owner.name, index), namespace: pod.namespace };
      const existing = await client.find(ConfigMaps, ref);
      const keptFor = existing?.metadata.annotations?.[POD_CREATED_ANNOTATION];
      // A ConfigMap of this name that we did not write stays as it is.
      if (existing && (keptFor === undefined || keptFor > pod.creationTimestamp)) return;
      if (existing && keptFor === pod.creationTimestamp && controllerOf(existing)?.uid === owner.uid) return;
      try {
        const lines = podLog(client, pod, { container, tailLines: MAX_LINES });
        const data = { [KEPT_LOG_KEY]: await endOf(lines, index === 0 ? FIRST_POD_LIMIT : OTHER_POD_LIMIT) };
        const ownerReferences = [{ ...owner, blockOwnerDeletion: false }];
        const annotations = { [POD_CREATED_ANNOTATION]: pod.creationTimestamp };
        await client.apply(ConfigMaps, { metadata: { ...ref, annotations, ownerReferences }, data });
      } catch (error) {
        // A kubelet answers 400 for a container that never started.
        const hasNoLog = isNotFound(error) || (error instanceof ApiError && error.status === 400);
        if (!hasNoLog && !isNamespaceTerminating(error)) throw error;
      }
    },
  };
}

export async function endOf(lines: AsyncIterable<string>, limit: number): Promise<string> {
  let [text, count, length] = ["", 0, 0];
  for await (const line of lines) {
    text = text.length > 2 * limit ? text.slice(-limit) + line : text + line;
    count++;
    length += line.length;
  }
  return length > limit || count >= MAX_LINES ? CUT_NOTICE + text.slice(-limit) : text;
}
