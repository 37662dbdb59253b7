import { getHeapStatistics, setFlagsFromString } from "node:v8";

const LARGE_HEAP_BYTES = 64 * 2 ** 20;

/**
 * Keeps the heap of a long-running process small. V8 grows its young generation to 32 MiB in any burst of parsing, such
 * as a first list, and never shrinks it. We allow that only once the heap is large anyway, when a small young
 * generation would cost more than it saves. V8 also lets a large heap reach four times its live data before it collects,
 * and most of ours is caches that stay.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  const timer = setInterval(() => {
    if (getHeapStatistics().used_heap_size < LARGE_HEAP_BYTES) return;
    setFlagsFromString("--semi-space-growth-factor=2");
    setFlagsFromString("--heap-growing-percent=50");
    clearInterval(timer);
  }, 2000).unref();
}
