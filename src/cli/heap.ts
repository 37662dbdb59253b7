import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { MiB } from "../support/streams.js";

/** Flags for V8, each set once the heap has reached that size. An idle operator's heap stays below the first. */
const STAGES = [
  // With a small young generation, a burst of work spends a quarter of its time collecting.
  { from: 32 * MiB, flag: "--semi-space-growth-factor=4" },
  // V8 lets a large heap reach four times its live data before it collects, and most of ours is caches that stay.
  { from: 64 * MiB, flag: "--heap-growing-percent=50" },
];

/**
 * Keeps the heap of a long-running process small. V8 grows its young generation to 32 MiB in any burst of parsing, such
 * as a first list, and never shrinks it. We allow that only once the process has real work.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  const stages = [...STAGES];
  const timer = setInterval(() => {
    const used = getHeapStatistics().used_heap_size;
    for (; stages[0] && stages[0].from <= used; stages.shift()) setFlagsFromString(stages[0].flag);
    if (stages.length === 0) clearInterval(timer);
  }, 500).unref();
}
