// The two ways in which a pass over a KfDef ends early.
import type { KfDefFailure } from "../api/kfdef.js";
import { isConflict } from "../kube/errors.js";
import { messageOf, SlipwayError } from "../support/errors.js";

export class Failure extends SlipwayError {
  override name = "Failure";
  readonly reason: KfDefFailure;

  constructor(reason: KfDefFailure, message: string, hint?: string) {
    super(message, { hint });
    this.reason = reason;
  }
}

export type WaitReason = "Unreviewed" | "Preparing" | "WaitingForMesh" | "WaitingForObject" | "WaitingForPods";

/** The pass has to wait, but nothing is wrong. A watch on what it read starts the next pass, or else `retryMs` does. */
export class Waiting extends SlipwayError {
  override name = "Waiting";
  readonly reason: WaitReason;
  readonly retryMs: number | undefined;

  constructor(reason: WaitReason, message: string, retryMs?: number) {
    super(message);
    this.reason = reason;
    this.retryMs = retryMs;
  }
}

/**
 * Runs `work`, and puts `subject` in front of the message of any error. An error with no reason of its own gets
 * `reason`.
 */
export async function during<T>(subject: string, reason: KfDefFailure, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    // A conflict is retried without being reported.
    if (isConflict(error)) throw error;
    const message = `${subject}: ${messageOf(error)}`;
    if (error instanceof Waiting) throw new Waiting(error.reason, message, error.retryMs);
    const hint = error instanceof SlipwayError ? error.hint : undefined;
    throw new Failure(error instanceof Failure ? error.reason : reason, message, hint);
  }
}
