// A tenant with a machine type of their own, so that tests can run side by side.
import { CoreEvents, Nodes } from "../../../src/api/core.js";
import { CATALOG_NAME, MachineCatalogs } from "../../../src/api/machine-catalog.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import type { TestSandbox } from "../../support/index.js";
import { GPU, wrapper, wrapperUser } from "../../support/wrappers.js";
import { machineSetStock, type Stock } from "./backends.js";

export async function tenantWithStock(box: TestSandbox, context, given?: Stock) {
  const stock = given ?? (await machineSetStock(box));
  context.onTestFinished(async () => void (await stock.remove()));
  const user = await wrapperUser(box, context);
  const { expect } = context;
  const { namespace } = user;
  const pods = async () =>
    (await box.admin.list(Pods, { namespace })).filter(({ metadata }) => !metadata.deletionTimestamp);
  const running = async () => (await pods()).filter(({ status }) => status.phase === "Running");
  return {
    expect,
    user,
    stock,
    pods,
    running,
    /** Options for `job` and `deployment`: pods that each need one of the type's machines. */
    gpuPods: (count = 1, pod = {}) => {
      return {
        pods: count,
        requests: { [GPU]: 1 },
        pod: { nodeSelector: { "node.kubernetes.io/instance-type": stock.type }, ...pod },
      };
    },
    /** Submits the wrapper `w`, and waits until that many of its pods run. */
    async start(items, count = 1, spec = {}) {
      const stored = await user.submit(wrapper("w", items, { types: "auto", ...spec }));
      await expect.poll(running).toHaveLength(count);
      return stored;
    },
    names: async () => (await stock.machines()).map(({ name }) => name).sort(),
    nodesOf: ({ metadata }) => box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${metadata.uid}` }),
    events: async () =>
      (await box.admin.list(CoreEvents, { namespace })).map(({ reason, message }) => `${reason}: ${message}`),
  };
}

/** The types in the operator's catalog, of the offers that pass the filter. */
export async function offeredTypes(box: TestSandbox, filter = (_offer) => true): Promise<string[]> {
  const offers = (await box.admin.find(MachineCatalogs, { name: CATALOG_NAME }))?.catalog?.offers ?? [];
  return [...new Set(offers.filter(filter).map(({ type }) => type))].sort();
}

/** What doctor tells an admin that holds the text, each as `status: message`. */
export async function findingsAbout(box: TestSandbox, text: string): Promise<string[]> {
  const findings = JSON.parse((await box.cli(["doctor", "-o", "json"])).stdout);
  return findings.filter(({ message }) => message.includes(text)).map(({ status, message }) => `${status}: ${message}`);
}
