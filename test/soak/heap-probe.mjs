// Preloaded into the operator. On SIGUSR2 it logs how much data it holds: its heap after a collection, less compiled code.
import { getHeapCodeStatistics } from "node:v8";

process.on("SIGUSR2", () => {
  globalThis.gc();
  const code = getHeapCodeStatistics();
  const bytes = process.memoryUsage().heapUsed - code.code_and_metadata_size - code.bytecode_and_metadata_size;
  console.error(`heap after collection: ${bytes}`);
});
