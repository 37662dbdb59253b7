import { setFlagsFromString } from "node:v8";

/**
 * For a process that stays. V8 grows its young generation to 32 MiB in any burst of parsing, such as a first list,
 * and keeps it. A small one costs more, but shorter, collections.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
}
