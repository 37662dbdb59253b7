// Preloaded into the operator. On SIGUSR2 it writes a snapshot of its heap, and logs where.
import { tmpdir } from "node:os";
import { join } from "node:path";
import { writeHeapSnapshot } from "node:v8";

process.on("SIGUSR2", () => {
  console.error(`heap snapshot: ${writeHeapSnapshot(join(tmpdir(), `slipway-soak-${process.pid}.heapsnapshot`))}`);
});
