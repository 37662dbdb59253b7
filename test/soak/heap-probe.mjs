// Preloaded into the operator. Only a figure taken right after a full collection shows a leak.
process.on("SIGUSR2", () => {
  globalThis.gc();
  console.error(`heap after collection: ${process.memoryUsage().heapUsed}`);
});
