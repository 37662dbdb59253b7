import { timestamp } from "./time.js";

export type ConditionStatus = "True" | "False" | "Unknown";

/** A condition as any writer may have left it. */
export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

/** What a controller has to say. The times and generation are filled in for it. */
export interface ConditionUpdate {
  readonly type: string;
  readonly status: ConditionStatus;
  readonly reason: string;
  readonly message?: string;
}

const MAX_MESSAGE_LENGTH = 32_768;

export function findCondition<C extends { type: string }>(
  conditions: readonly C[] | undefined,
  type: string,
): C | undefined {
  return conditions?.find((condition) => condition.type === type);
}

export function isConditionTrue(conditions: readonly Condition[] | undefined, type: string): boolean {
  return findCondition(conditions, type)?.status === "True";
}

/** Sets conditions in place and keeps those of other writers. A transition time moves only with the status. */
export function mergeConditions(
  existing: readonly Condition[] | undefined,
  updates: readonly ConditionUpdate[],
  { generation, now = Date.now() }: { generation?: number | undefined; now?: number } = {},
): Condition[] {
  const merged = new Map(existing?.map((condition) => [condition.type, condition]));
  for (const { type, status, reason, message = "" } of updates) {
    const before = merged.get(type);
    merged.set(type, {
      type,
      status,
      reason,
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      observedGeneration: generation,
      lastTransitionTime: (before?.status === status && before.lastTransitionTime) || timestamp(now),
    });
  }
  return [...merged.values()];
}
