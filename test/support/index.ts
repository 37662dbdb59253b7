export { type Actor, type Tenant, uniqueName } from "./cluster.js";
export { realCrdDirectory, samplePath } from "./conformance.js";
export { useControlPlane } from "./control-plane.js";
export { run, runCli, runKubectl, scratchDirectory } from "./run.js";
export { type TestSandbox, useSandbox } from "./sandbox.js";
