// A paused cluster has no pods, and so no machines, but keeps its spec, its URL and its token.
import { QUEUE_NAME_LABEL } from "../api/kueue.js";
import { type RayCluster, RayClusters } from "../api/ray.js";
import type { KubeClient } from "../kube/client.js";
import type { Kind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import { ANNOTATIONS } from "./conventions.js";
import { isV1beta2, kindOfWrapper, type Wrapper } from "./wrapped.js";

export type PauseReason = "Requested" | "IdleTimeout";

export interface Pause {
  readonly reason: PauseReason;
  /** ISO 8601. */
  readonly since: string;
}

/** The object on which a pause is recorded. */
export interface Pausable {
  readonly kind: Kind;
  readonly object: KubeObject & { spec: { suspend?: boolean } };
  /** Kueue owns its `spec.suspend`. */
  readonly byKueue: boolean;
}

/**
 * The object to pause: the cluster, or its v1beta2 wrapper, which would otherwise treat the missing pods as a failure.
 */
export function pausableOf(live: Pausable["object"] | undefined, wrapper: Wrapper | undefined): Pausable | undefined {
  const [kind, object] = wrapper && isV1beta2(wrapper) ? [kindOfWrapper(wrapper), wrapper] : [RayClusters, live];
  return object && { kind, object, byKueue: object.metadata.labels?.[QUEUE_NAME_LABEL] !== undefined };
}

export function pauseOf(pausable: Pausable | undefined): Pause | undefined {
  const [reason, since = ""] = pausable?.object.metadata.annotations?.[ANNOTATIONS.paused]?.split(" ") ?? [];
  // Someone may have cleared `spec.suspend` by hand.
  if (!reason || !(pausable?.byKueue || pausable?.object.spec.suspend)) return undefined;
  return { reason: reason === "IdleTimeout" ? reason : "Requested", since };
}

/**
 * Pauses, or resumes if there is no reason. Kueue would undo a change of `spec.suspend`, so under Kueue the operator
 * deactivates the Workload instead.
 */
export async function setPaused(
  client: KubeClient,
  { kind, object, byKueue }: Pausable,
  reason: PauseReason | undefined,
): Promise<void> {
  const now = new Date().toISOString();
  const annotations = reason
    ? { [ANNOTATIONS.paused]: `${reason} ${now}` }
    : { [ANNOTATIONS.paused]: null, [ANNOTATIONS.resumed]: now };
  const spec = byKueue ? undefined : { suspend: reason !== undefined };
  await client.patch(kind, object, { metadata: { uid: object.metadata.uid, annotations }, spec });
}

/**
 * Pure: the update with the idle pause that it would have undone, or undefined if it undoes none. A sync or a
 * `kubectl replace` writes the cluster as it was first asked for, and must not buy its machines again.
 */
export function withIdlePause(update: RayCluster, before: RayCluster): RayCluster | undefined {
  const was = pausableOf(before, undefined);
  if (pauseOf(was)?.reason !== "IdleTimeout" || pauseOf(pausableOf(update, undefined))) return undefined;
  const { [ANNOTATIONS.paused]: paused = "", [ANNOTATIONS.resumed]: resumedBefore } = before.metadata.annotations ?? {};
  const resumed = update.metadata.annotations?.[ANNOTATIONS.resumed];
  if (resumed !== undefined && resumed !== resumedBefore) return undefined;
  return {
    ...update,
    metadata: { ...update.metadata, annotations: { ...update.metadata.annotations, [ANNOTATIONS.paused]: paused } },
    spec: { ...update.spec, suspend: was?.byKueue ? before.spec.suspend : true },
  };
}
