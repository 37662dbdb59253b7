import { formatDuration } from "../support/duration.js";

/** When a waiting workload is expected to start. */
export interface StartEstimate {
  /** The expected start, in ISO 8601. */
  readonly at: string;
  /**
   * What the estimate rests on. `TimeLimits`: the stated limits of the work ahead of it. `BootTime`: how long its
   * machine types last took to boot.
   */
  readonly basis: "TimeLimits" | "BootTime";
}

/** Such as "in 5m, by measured boot times". */
export function describeEstimate({ at, basis }: StartEstimate, now: number): string {
  const when = Date.parse(at) > now ? `in ${formatDuration(Date.parse(at) - now)}` : "soon";
  return `${when}, by ${basis === "BootTime" ? "measured boot times" : "stated time limits"}`;
}
