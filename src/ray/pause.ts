// A paused cluster has no pods, and so no machines, but keeps its spec, its URL and its token.
import { QUEUE_NAME_LABEL } from "../api/kueue.js";
import { RayClusters } from "../api/ray.js";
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

/** The cluster itself, unless a v1beta2 wrapper holds it: that one would take the missing pods for a failure. */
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

/** Without a reason, it resumes. Kueue would undo a change of `spec.suspend`, so there the operator tells Kueue. */
export async function setPaused(
  client: KubeClient,
  { kind, object, byKueue }: Pausable,
  reason: PauseReason | undefined,
): Promise<void> {
  const annotations = { [ANNOTATIONS.paused]: reason ? `${reason} ${new Date().toISOString()}` : null };
  const spec = byKueue ? undefined : { suspend: reason !== undefined };
  await client.patch(kind, object, { metadata: { uid: object.metadata.uid, annotations }, spec });
}
