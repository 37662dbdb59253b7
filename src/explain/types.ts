// What `explain -o json` prints and the console draws. The browser shares this file, so it imports nothing.

/** `waiting` and `failed` mark the first stage that is not done. Those after it are `ahead`. */
export type StageState = "done" | "waiting" | "failed" | "ahead" | "unknown";

export interface Stage {
  readonly name: string;
  readonly state: StageState;
  readonly message: string;
  /** ISO 8601. Absent if the cluster keeps no record. A stage that has started and not ended is still counting. */
  readonly startedAt?: string | undefined;
  readonly endedAt?: string | undefined;
  /** Its members, such as pods. */
  readonly details: readonly string[];
}

export interface Blocker {
  readonly stage: string;
  /** A stable code. */
  readonly reason: string;
  readonly message: string;
  readonly remedy: string;
}

export interface Subject {
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string | undefined;
}

export interface Explanation extends Subject {
  readonly state: "Waiting" | "Ready" | "Finished" | "Failed";
  readonly createdAt?: string | undefined;
  readonly stages: readonly Stage[];
  /** The first thing in the way. */
  readonly blocker?: Blocker | undefined;
  /** Its place among all that wait, and its estimated start, while it is queued. */
  readonly queue?:
    | {
        readonly position?: number | undefined;
        readonly estimatedStart?: { readonly at: string; readonly basis: "TimeLimits" | "BootTime" } | undefined;
        readonly reservation?: { readonly nodes: number; readonly since: string } | undefined;
      }
    | undefined;
  /** The machines that it holds now, and since when. */
  readonly machines?:
    | { readonly heldSince: string; readonly pools: ReadonlyArray<{ type: string; count: number }> }
    | undefined;
  readonly dashboardUrl?: string | undefined;
  /** What would affect the answer, but may not be read by the caller. */
  readonly unseen: readonly string[];
}
