import { ConfigMaps } from "../../api/core.js";
import { jobIndexOf, KEEP_LOG_LABEL, KEPT_LOG_KEY, keptLogName, mainContainerOf } from "../../api/job-log.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { Jobs } from "../../api/workloads.js";
import { isNamespaceTerminating, isNotFound } from "../../kube/errors.js";
import { controllerOf } from "../../kube/objects.js";
import { podLog } from "../../kube/pod-log.js";
import { type Controller, defineController, view } from "../../runtime/index.js";

/** Annotation on a kept log: when its pod was made. A Job's later attempt replaces the log of an earlier one. */
const POD_CREATED_ANNOTATION = "slipway.dev/pod-created";
/** In characters, which take three bytes at most. The first pod tells the story, and the others only how they ended. */
const [FIRST_POD_LIMIT, OTHER_POD_LIMIT] = [300_000, 30_000];
const MAX_LINES = 20_000;
const CUT_NOTICE = "[Only the end of this log was kept.]\n";

const EndedPods = view(Pods, {
  labels: { matchLabels: { [KEEP_LOG_LABEL]: "true" } },
  keep(pod) {
    const owner = controllerOf(pod);
    if (!hasEnded(pod) || owner?.kind !== Jobs.kind) return undefined;
    return { owner, index: jobIndexOf(pod), container: mainContainerOf(pod) };
  },
});

/** Copies the end of a pod's log when the pod ends, which is a moment before its machine goes back. */
export function keptLogController(): Controller {
  return defineController(EndedPods, {
    name: "kept-logs",
    concurrency: 8,
    async reconcile({ metadata: pod, owner, index, container }, { client }): Promise<undefined> {
      const ref = { name: keptLogName(owner.name, index), namespace: pod.namespace };
      const existing = await client.find(ConfigMaps, ref);
      const keptFor = existing?.metadata.annotations?.[POD_CREATED_ANNOTATION];
      // A ConfigMap of this name that we did not write stays as it is.
      if (existing && (keptFor === undefined || keptFor > pod.creationTimestamp)) return;
      if (existing && keptFor === pod.creationTimestamp && controllerOf(existing)?.uid === owner.uid) return;
      try {
        const lines = podLog(client, pod, { container, tailLines: MAX_LINES });
        const text = await endOf(lines, index === 0 ? FIRST_POD_LIMIT : OTHER_POD_LIMIT);
        const ownerReferences = [{ ...owner, blockOwnerDeletion: false }];
        const annotations = { [POD_CREATED_ANNOTATION]: pod.creationTimestamp };
        await client.apply(ConfigMaps, {
          metadata: { ...ref, annotations, ownerReferences },
          data: { [KEPT_LOG_KEY]: text },
        });
      } catch (error) {
        if (!isNotFound(error) && !isNamespaceTerminating(error)) throw error;
      }
    },
  });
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
