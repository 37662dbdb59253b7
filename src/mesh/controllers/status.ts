import { type KfDef, type KfDefCondition, type KfDefFailure, kfDefState } from "../../api/kfdef.js";
import { findCondition } from "../../kube/conditions.js";
import { timestamp } from "../../kube/time.js";
import type { Waiting, WaitReason } from "../outcomes.js";

const MAX_MESSAGE_LENGTH = 2048;

/** The waits that have a time limit, and the failure reason that each gets once it is over. */
const OVERDUE: Partial<Record<WaitReason, KfDefFailure>> = {
  WaitingForMesh: "MeshNotReady",
  WaitingForPods: "PodsNotReady",
};

export interface Verdict {
  readonly phase: "Available" | "Pending" | "Degraded";
  readonly reason: string;
  readonly message: string;
}

/** The CRD has no `observedGeneration`, so the message carries it. */
export function available({ metadata }: KfDef): Verdict {
  const message = `generation ${metadata.generation} is applied`;
  return { phase: "Available", reason: "Kubeflow Deployment completed", message };
}

/** What to say about a wait, if anything, and when the answer will change. */
export function verdictOnWait(
  kfdef: KfDef,
  { reason, message }: Pick<Waiting, "reason" | "message">,
  { readyTimeout, now }: { readyTimeout: number; now: number },
): { verdict?: Verdict; until?: number } {
  const state = kfDefState(kfdef);
  // A restarted operator has to render again. That alone must not change the status.
  const isOverdue = Object.values(OVERDUE).some((name) => name === state.reason);
  const isNews = state.message !== available(kfdef).message && !isOverdue;
  if (reason === "Preparing" && !isNews) return {};
  const overdue = OVERDUE[reason];
  if (!overdue) return { verdict: { phase: "Pending", reason, message } };

  const since = findCondition(kfdef.status?.conditions, "Pending")?.lastTransitionTime;
  const until = (since ? Date.parse(since) : now) + readyTimeout;
  return state.reason === overdue || now >= until
    ? { verdict: { phase: "Degraded", reason: overdue, message } }
    : { verdict: { phase: "Pending", reason, message }, until };
}

/** The condition `Available`, and at most one other. A timestamp changes only when its condition does. */
export function conditionsFor(kfdef: KfDef, { phase, reason, message: text }: Verdict, now: number): KfDefCondition[] {
  const message = text.slice(0, MAX_MESSAGE_LENGTH);
  const condition = (type: string, status: string): KfDefCondition => {
    const before = findCondition(kfdef.status?.conditions, type);
    const held = before?.status === status ? before : undefined;
    const isSame = held?.reason === reason && held.message === message;
    const lastUpdateTime = (isSame && held.lastUpdateTime) || timestamp(now);
    return {
      type,
      status,
      reason,
      message,
      lastUpdateTime,
      lastTransitionTime: held?.lastTransitionTime ?? timestamp(now),
    };
  };
  return phase === "Available"
    ? [condition(phase, "True")]
    : [condition("Available", "False"), condition(phase, "True")];
}
