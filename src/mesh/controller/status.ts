import { type KfDef, type KfDefCondition, kfDefState } from "../../api/kfdef.js";
import { findCondition } from "../../kube/conditions.js";
import { timestamp } from "../../kube/time.js";
import type { Waiting } from "../outcomes.js";

const MAX_MESSAGE_LENGTH = 2048;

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
export function judgeWait(
  kfdef: KfDef,
  { reason, message }: Pick<Waiting, "reason" | "message">,
  { readyTimeout, now }: { readyTimeout: number; now: number },
): { verdict?: Verdict; until?: number } {
  const state = kfDefState(kfdef);
  // A restarted operator renders again. That alone is no news.
  const isNews = state.message !== available(kfdef).message && state.reason !== "MeshNotReady";
  if (reason === "Preparing" && !isNews) return {};
  if (reason !== "WaitingForMesh") return { verdict: { phase: "Pending", reason, message } };

  const since = findCondition(kfdef.status?.conditions, "Pending")?.lastTransitionTime;
  const until = (since ? Date.parse(since) : now) + readyTimeout;
  return state.reason === "MeshNotReady" || now >= until
    ? { verdict: { phase: "Degraded", reason: "MeshNotReady", message } }
    : { verdict: { phase: "Pending", reason, message }, until };
}

/** `Available`, and beside it at most one other condition. Times move only with what they describe. */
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
