// Reads from a pod's status why it does not run.
import { findCondition } from "../kube/conditions.js";
import type { Pod } from "./pod.js";

/** The reasons for which a healthy container waits before it runs. Any other reason means trouble. */
export const STARTING_REASONS: readonly string[] = ["ContainerCreating", "PodInitializing"];

/** Why the pod has no node, or why one of its containers cannot start. Undefined for a pod that is only starting. */
export function troubleOf({ metadata, status }: Pod): { reason: string; message: string } | undefined {
  const scheduled = findCondition(status?.conditions, "PodScheduled");
  const waiting = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
    .map(({ state }) => state?.waiting)
    .find((state) => state?.reason && !STARTING_REASONS.includes(state.reason));
  const { reason, message } = (scheduled?.status === "False" ? scheduled : waiting) ?? {};
  const remedy = message?.includes("runAsNonRoot")
    ? "; use an image with a numeric USER, or the option run_as_root"
    : "";
  return reason ? { reason, message: `pod ${metadata.name}: ${message || reason}${remedy}` } : undefined;
}
