import { timestamp } from "../../kube/time.js";

/** The time of one pass. It remembers the earliest future time that it was asked about, when the next pass is due. */
export class Clock {
  readonly now: number;
  /** `now` as a Kubernetes timestamp. */
  readonly timestamp: string;
  dueAt: number = Number.POSITIVE_INFINITY;

  constructor(now: number) {
    this.now = now;
    this.timestamp = timestamp(now);
  }

  /** Whether a time, in epoch milliseconds, has come. */
  passed(time: number): boolean {
    if (time > this.now) this.dueAt = Math.min(this.dueAt, time);
    return time <= this.now;
  }

  /** Whether at least `ms` have passed since a stored time. Those are rounded down to whole seconds. */
  elapsed(since: string, ms: number): boolean {
    return this.passed(Date.parse(since) + 1000 + ms);
  }
}
