export { type Actor, type Tenant, uniqueName } from "./cluster.js";
export { realCrdDirectory, samplePath } from "./conformance.js";
export { useControlPlane } from "./control-plane.js";
export { describeWithPeers } from "./peers/describe.js";
export { KUBERAY, KUBERAY_OLD } from "./peers/kuberay.js";
export { KUEUE } from "./peers/kueue.js";
export { MACHINESET } from "./peers/machineset.js";
export { run, runCli, runKubectl, scratchDirectory } from "./run.js";
export { type TestSandbox, useSandbox } from "./sandbox.js";
