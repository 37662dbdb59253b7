// Preloaded into the operator. SIGUSR2 prints the event loop's longest stall since the last one.
import { monitorEventLoopDelay } from "node:perf_hooks";

const delays = monitorEventLoopDelay({ resolution: 5 });
delays.enable();
process.on("SIGUSR2", () => {
  console.error(`longest stall: ${delays.max / 1e6}`);
  delays.reset();
});
