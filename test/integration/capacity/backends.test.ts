// One suite for every backend, and beside it each one's own.
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { ClusterMachines } from "../../../src/api/cluster-api.js";
import { Nodes } from "../../../src/api/core.js";
import { MachineClaims } from "../../../src/api/machine-claim.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { CLUSTER_API_NAMESPACE } from "../../../src/sandbox/stand-ins/cluster-api.js";
import { startEngine } from "../../support/engine.js";
import {
  CLUSTER_API,
  describeWithPeers,
  KARPENTER,
  MACHINESET,
  realCrdDirectory,
  type TestSandbox,
  useControlPlane,
  useSandbox,
} from "../../support/index.js";
import { GPU, job, wrapper, wrapperUser } from "../../support/wrappers.js";
import { BACKENDS, deploymentStock, type Stock } from "./backends.js";
import { autoscalerSuite, karpenterSuite } from "./backends-pools.js";
import { deploymentCopySuite, machineSetCopySuite, machineSetReuseSuite, ocmSuite } from "./backends-sets.js";

const parts = ["queue", "capacity"];
const settings = { capacity: { maxMachines: 30 } };

/** What only one backend has to get right. */
const OWN_SUITES = {
  "MachineSets, duplicate": machineSetCopySuite,
  "MachineSets, reuse": machineSetReuseSuite,
  "MachineDeployments, duplicate": deploymentCopySuite,
  "OCM machine pools": ocmSuite,
  Karpenter: karpenterSuite,
  ProvisioningRequests: autoscalerSuite,
};

function sharedSuite(box: TestSandbox, newStock: () => Promise<Stock>) {
  async function setUp(context) {
    const stock = await newStock();
    context.onTestFinished(async () => void (await stock.remove()));
    const user = await wrapperUser(box, context);
    const ask = (name, pods) => {
      // The selector keeps it off the admin's own machines.
      const pod = {
        affinity: {
          nodeAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: {
              nodeSelectorTerms: [{ matchExpressions: [{ key: name, operator: "In", values: [name] }] }],
            },
          },
        },
      };
      const item = { generictemplate: job(name, { pods, pod, requests: { [GPU]: 1 } }), completionstatus: "Complete" };
      return user.submit(wrapper(name, [item], { types: stock.type }));
    };
    const names = async (owner?) =>
      (await stock.machines())
        .filter((one) => one.owner === owner?.metadata.uid)
        .map(({ name }) => name)
        .sort();
    return { expect: context.expect, stock, user, ask, names };
  }

  it.concurrent("gives each owner its own machines, replaces a lost one, and takes back only those", async (context) => {
    const { expect, stock, user, ask, names } = await setUp(context);
    await stock.scale(1);
    await expect.poll(names).toHaveLength(1);
    const admins = await names();
    const long = "a".repeat(50);
    const [first, second] = [await ask(long, 2), await ask("second", 1)];
    await expect.poll(() => user.status(long)).toMatchObject({ running: 2 });
    await expect.poll(() => user.status("second")).toMatchObject({ running: 1 });
    expect(await stock.ordered()).toBe(4);
    const nodes = await box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${first.metadata.uid}` });
    expect(
      nodes.map(({ spec }) => spec.taints.some(({ key, effect }) => key === OWNER_LABEL && effect === "NoSchedule")),
    ).toEqual([true, true]);

    const [lost] = await names(second);
    await stock.lose(lost);
    await expect.poll(async () => (await names(second)).filter((name) => name !== lost)).toHaveLength(1);
    const kept = await names(second);

    box.kubelets.setPods({ namespace: user.namespace, labels: { resourceName: long } }, "succeeded");
    await expect.poll(() => user.summary(long)).toMatchObject({ phase: "Released" });
    await expect.poll(async () => (await user.get(long)).metadata.finalizers ?? []).toEqual([]);
    expect([await names(), await names(first), await names(second)]).toEqual([admins, [], kept]);

    await user.remove("second");
    await expect.poll(() => user.exists("second")).toBe(false);
    await expect.poll(stock.machines).toEqual([{ name: admins[0], owner: undefined }]);
    expect(await stock.ordered()).toBe(1);
  });

  it.concurrent("cancels machines that never came when their owner is deleted", async (context) => {
    const { expect, stock, user, ask } = await setUp(context);
    await stock.setSoldOut(true);
    await ask("w", 2);
    await expect.poll(() => user.summary("w")).toMatchObject({ attempt: 1 });
    await user.remove("w");
    await expect.poll(() => user.exists("w")).toBe(false);
    expect(await stock.ordered()).toBe(0);
    await expect.poll(stock.machines).toEqual([]);
  });
}

function describeBackends(name: string, peers = []) {
  const box = useSandbox({ parts, peers, settings });
  describe.each(BACKENDS.filter(({ settings }) => settings.backend === name))("$name", (backend) => {
    beforeAll(async () => {
      await backend.connect?.(box);
      await box.changeSettings({ capacity: backend.settings });
    });
    afterAll(async () => {
      await vi.waitFor(async () => expect(await box.admin.list(MachineClaims)).toEqual([]), 60_000);
      await box.ocm.disconnect();
    });
    sharedSuite(box, () => backend.stock(box));
    // The shared suite already writes each of a backend's kinds, which is all that real CRDs add.
    if (!realCrdDirectory) OWN_SUITES[backend.name]?.(box);
  });
}

describeWithPeers("the Machine API", [MACHINESET], (peers) => describeBackends("machine-api", peers));
describeWithPeers("Cluster API", [CLUSTER_API], (peers) => describeBackends("cluster-api", peers));
describeWithPeers("Karpenter", [KARPENTER], (peers) => describeBackends("karpenter", peers));
describeWithPeers("an autoscaler", [], () => describeBackends("provisioning-request"));
if (!realCrdDirectory) describeWithPeers("OCM", [], () => describeBackends("ocm"));

describeWithPeers("MachineDeployments in a management cluster", [], () => {
  const box = useSandbox({ parts });
  const management = useControlPlane({ dedicated: true });
  beforeAll(async () => {
    await management.installCrds(box.clusterApi.crds);
    await management.startControllers();
    const engine = startEngine(management.admin, box.clusterApi.controllers());
    const clusterApi = {
      kubeconfig: management.adminKubeconfig,
      namespace: CLUSTER_API_NAMESPACE,
      clusterName: "sandbox",
    };
    await box.changeSettings({ capacity: { backend: "auto", strategy: "duplicate", clusterApi } });
    return () => engine.stop(0);
  });
  // Once the management cluster has stopped, nothing would remove its Machines' Nodes from the shared one.
  afterAll(() => vi.waitFor(async () => expect(await management.admin.list(ClusterMachines)).toEqual([]), 60_000));
  sharedSuite(box, () => deploymentStock(box, management.admin));
});
