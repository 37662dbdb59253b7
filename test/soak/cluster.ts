// The cluster that a soak works on: what is there at the start, and what must still be there at the end.
import { expect } from "vitest";
import { Namespaces, Secrets, secretData } from "../../src/api/core.js";
import { NodePools } from "../../src/api/karpenter.js";
import { KueueV1beta2 } from "../../src/api/kueue.js";
import { MACHINE_API_NAMESPACE, MachineSets } from "../../src/api/machine-api.js";
import { MachineConfigPools } from "../../src/api/machine-config.js";
import { Accounts } from "../../src/api/nim.js";
import { RoleBindings } from "../../src/api/rbac.js";
import { PRICE_ANNOTATION } from "../../src/capacity/backends/sets/sources.js";
import { KubeClient } from "../../src/kube/client.js";
import { createRay } from "../../src/ray/client.js";
import { nodePool } from "../../src/sandbox/stand-ins/karpenter.js";
import { addUser } from "../../src/sandbox/users.js";
import { readDocuments } from "../../src/support/documents.js";
import { packagePath } from "../../src/support/package.js";
import { deploymentStock, machineSetStock, nodeGroupStock, SIZE } from "../integration/capacity/backends.js";
import type { TestSandbox } from "../support/index.js";
import type { SoakedOperator } from "./operators.js";
import type { Snapshot } from "./snapshot.js";

export const MACHINE_LIMIT = 8;
export const IDLE_TIMEOUT_MS = 10_000;
export const PROVISIONING_TIMEOUT_MS = 20_000;
/** Every backend sells this type. */
const TYPE = "soak-gpu";
/** Only the Machine API states a price, which tells its rows in the cost record from those of the other backends. */
export const METERED_PRICE = 2;
export const KUEUE_QUEUE = "on-demand";
export const NUMA_POOLS = ["worker", "a", "b", "c"];
/** Starts every NGC key, so that a log can be searched for all of them. */
export const KEY_PREFIX = "nvapi-soak-secret";
/** Its key stays valid and nobody touches it, so its outputs must never go. */
export const STEADY_ACCOUNT = { name: "nim", namespace: "demo" };

export const SETTINGS = {
  logLevel: "debug",
  queue: { backoffTime: "2s" },
  capacity: {
    maxMachines: MACHINE_LIMIT,
    backend: "machine-api",
    machineTypes: { [TYPE]: { cpu: "4", memory: "16Gi", gpus: 1 } },
    provisioningTimeout: `${PROVISIONING_TIMEOUT_MS}ms`,
    idleTimeout: `${IDLE_TIMEOUT_MS}ms`,
    keepWarm: "5s",
    replaceAfter: "5s",
    releaseTimeout: "10s",
    retryDelay: "500ms",
  },
  nim: { retryDelay: "100ms", requestsPerSecond: 200 },
  mesh: { retryDelay: "500ms" },
  leaderElection: { leaseDuration: "15s", renewDeadline: "14s", retryPeriod: "1s" },
};

export type SoakCluster = Awaited<ReturnType<typeof createCluster>>;
export type Tenant = Awaited<ReturnType<SoakCluster["addTenant"]>>;

export async function createCluster(box: TestSandbox) {
  const { admin } = box;
  await admin.apply(Namespaces, { metadata: { name: "slipway-system" } });
  const stock = await machineSetStock(box, "failed", TYPE);
  await box.cloud.addMachineSet(`${TYPE}-spot`, TYPE, SIZE, { spot: true });
  for (const name of [TYPE, `${TYPE}-spot`]) {
    const annotations = { [PRICE_ANNOTATION]: String(METERED_PRICE) };
    await admin.patch(MachineSets, { name, namespace: MACHINE_API_NAMESPACE }, { metadata: { annotations } });
  }
  await stock.scale(1);
  await expect.poll(stock.machines).toHaveLength(1);
  box.ocm.server.sizes.set(stock.type, SIZE);
  await box.ocm.connect({ hosted: false });
  box.karpenter.sizes.set(TYPE, SIZE);
  await admin.create(NodePools, nodePool(TYPE, [TYPE]));
  const [deployments, nodeGroup] = [await deploymentStock(box, admin, TYPE), await nodeGroupStock(box, TYPE)];

  const [check, flavor] = await readDocuments(packagePath("examples", "queue", "kueue-admin.yaml"));
  await admin.apply(KueueV1beta2.AdmissionChecks, check);
  await admin.apply(KueueV1beta2.ResourceFlavors, flavor);
  box.kueue.setQueue(KUEUE_QUEUE, { checks: ["slipway"], flavor: "on-demand" });
  for (const name of NUMA_POOLS.slice(1)) {
    await admin.create(MachineConfigPools, { metadata: { name }, spec: { nodeSelector: { matchLabels: { name } } } });
  }

  const addAccount = async (client, namespace, key) => {
    box.ngc.keys.add(`${KEY_PREFIX}-${key}`);
    const data = secretData({ api_key: `${KEY_PREFIX}-${key}` });
    await admin.apply(Secrets, { metadata: { name: "key", namespace }, data });
    const spec = { apiKeySecret: { name: "key" }, validationRefreshRate: "2s", nimConfigRefreshRate: "3s" };
    await client.apply(Accounts, { metadata: { name: "nim", namespace }, spec });
  };
  await addAccount(admin, STEADY_ACCOUNT.namespace, "steady");

  let tenantsMade = 0;
  const addTenant = async () => {
    const namespace = `team-${++tenantsMade}`;
    const client = await KubeClient.connect({ kubeconfig: await addUser(box, namespace, namespace) });
    await admin.apply(RoleBindings, {
      metadata: { name: "edit", namespace },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "edit" },
      subjects: [{ kind: "User", name: namespace }],
    });
    return { namespace, client, ray: createRay(client) };
  };

  return {
    box,
    stock,
    /** At every backend but the Machine API, which has two ways to be sold out. */
    setSoldOutElsewhere(soldOut: boolean) {
      for (const standIn of [box.ocm, box.karpenter]) standIn.setSoldOut(TYPE, soldOut);
      for (const one of [deployments, nodeGroup]) one.setSoldOut(soldOut);
    },
    /** The last look at the machines and at what runs on them. */
    snapshot: undefined as Snapshot | undefined,
    /** Until then, the operator may not have noticed that its watches are dead. */
    deafUntil: 0,
    addAccount,
    addTenant,
    /** The one machine that an admin started, in the set that the operator copies and reuses. */
    adminsMachine: (await stock.machines())[0].name,
    /** Empty while the released version runs. */
    operators: [] as SoakedOperator[],
    /** Those that the load uses now. */
    tenants: [],
    /** Machines that `reuse` left to the admin. */
    kept: [],
    /** Namespaces of past and present tenants that still exist. */
    tenantNamespaces: async () =>
      (await admin.list(Namespaces)).filter(({ metadata }) => metadata.name.startsWith("team-")),
  };
}

/** Repeats a call of the soak's own until it gets through the faults. */
export async function retry<T>(call: () => Promise<T>): Promise<T> {
  let result: T;
  const attempt = async () => {
    result = await call();
    return true;
  };
  await expect.poll(attempt, { timeout: 180_000, interval: 250 }).toBe(true);
  return result;
}
