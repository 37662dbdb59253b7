// A pod's log goes with its machine. So the operator keeps the end of it in a ConfigMap, which lives as long as the Job.
import type { KubeClient } from "../kube/client.js";
import { ApiError, ifVisible, isForbidden } from "../kube/errors.js";
import { isControlledBy, type KubeObject, type ObjectRef } from "../kube/objects.js";
import { podLog } from "../kube/pod-log.js";
import { withLabels } from "../kube/selector.js";
import { ConfigMaps } from "./core.js";
import { type Pod, Pods } from "./pod.js";
import { Jobs } from "./workloads.js";

/** Label, `"true"` on a Job's pod whose log is to be kept. */
export const KEEP_LOG_LABEL = "slipway.dev/keep-log";
export const KEPT_LOG_KEY = "log";
/** Label that Kubernetes gives to a Job's pods: the Job's name. */
export const JOB_LABEL = "job-name";
/** Annotation that Kubernetes gives to an indexed Job's pods. */
export const JOB_INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index";

export function jobIndexOf({ metadata }: KubeObject): number {
  return Number(metadata.annotations?.[JOB_INDEX_ANNOTATION] ?? 0);
}

export function keptLogName(job: string, index: number): string {
  return `${job}-log-${index}`;
}

export function hasStarted({ status }: Pod): boolean {
  return ["Running", "Succeeded", "Failed"].includes(status?.phase ?? "");
}

/** The container whose log tells most: an init container that has failed, or else the first. */
export function mainContainerOf({ spec, status }: Pod): string | undefined {
  const failed = status?.initContainerStatuses?.find(({ state }) => state?.terminated?.exitCode);
  return (failed ?? spec.containers[0])?.name;
}

/** The log of a Job's latest pod with this index, or else what was kept of it. Returns false if there is neither. */
export async function* jobLog(
  client: KubeClient,
  ref: ObjectRef,
  { index = 0, follow }: { readonly index?: number | undefined; readonly follow?: boolean | undefined },
): AsyncGenerator<string, boolean> {
  const { name, namespace } = ref;
  const [job, pods] = await Promise.all([
    client.find(Jobs, ref),
    client.list(Pods, { namespace, labelSelector: withLabels({ [JOB_LABEL]: name }) }),
  ]);
  if (!job) return false;
  const [pod] = pods
    .filter((one) => isControlledBy(one, job) && jobIndexOf(one) === index && hasStarted(one))
    .sort((a, b) => b.metadata.creationTimestamp.localeCompare(a.metadata.creationTimestamp));
  let lines = 0;
  let failure: unknown;
  try {
    for await (const line of pod ? podLog(client, pod.metadata, { container: mainContainerOf(pod), follow }) : []) {
      lines++;
      yield line;
    }
  } catch (error) {
    // A pod's object outlives its machine by a minute, and no kubelet serves its log meanwhile. The kept log is used
    // then.
    if (lines > 0 || !(error instanceof ApiError) || isForbidden(error)) throw error;
    failure = error;
  }
  if (lines > 0) return true;
  const kept = await ifVisible(client.get(ConfigMaps, { name: keptLogName(name, index), namespace }));
  const text = kept && isControlledBy(kept, job) ? kept.data?.[KEPT_LOG_KEY] : undefined;
  if (text === undefined && failure) throw failure;
  if (text) yield text;
  return text !== undefined || pod !== undefined;
}
