// Every backend behind one face, for the suites that all of them must pass.

import { vi } from "vitest";
import { ClusterMachines, MachineDeployments } from "../../../src/api/cluster-api.js";
import { NODE_TYPE_LABEL, Nodes } from "../../../src/api/core.js";
import { NODE_POOL_LABEL, NodeClaims, NodePools } from "../../../src/api/karpenter.js";
import { MachineSets, Machines } from "../../../src/api/machine-api.js";
import { claimNameOf, MachineClaims, payerOf } from "../../../src/api/machine-claim.js";
import { OFFER_LABEL } from "../../../src/api/offers.js";
import { PodTemplates } from "../../../src/api/provisioning-request.js";
import { isDeleting } from "../../../src/kube/objects.js";
import { NODE_GROUP_LABEL } from "../../../src/sandbox/stand-ins/autoscaler.js";
import { OCM_POOL_LABEL } from "../../../src/sandbox/stand-ins/ocm/ocm.js";
import { addNodePool, SPARE_TYPE_SETTINGS, spareType, type TestSandbox, uniqueName } from "../../support/index.js";

export const SIZE = { cpu: 4, memoryMb: 16_384, gpus: 1 };

export interface Stock {
  /** A machine type that no other test uses. */
  readonly type: string;
  /** Machines of the type that exist, the admin's own included. */
  machines(): Promise<Array<{ name: string; owner: string | undefined }>>;
  failed(): Promise<Array<{ name: string; owner: string | undefined }>>;
  /** Replicas asked of the provider, over all sets or pools. */
  ordered(): Promise<number>;
  /** Adds to the admin's own set or pool. */
  scale(by: number): Promise<void>;
  setSoldOut(soldOut: boolean): unknown;
  /** The cloud loses a machine. */
  lose(name: string): Promise<unknown>;
  remove(): Promise<unknown>;
}

export interface BackendUnderTest {
  readonly name: string;
  readonly settings: object;
  connect?(box: TestSandbox): Promise<void>;
  stock(box: TestSandbox, management?): Promise<Stock>;
}

/** Names each machine's holder, or a spare's last one, by the claim whose label it carries. */
async function withOwners(box: TestSandbox, machines) {
  const claims = new Map((await box.admin.list(MachineClaims)).map((claim) => [claim.metadata.name, claim]));
  return machines.map(({ metadata: { name, labels } }) => {
    const { spec, status } = claims.get(claimNameOf(labels)) ?? {};
    const index = Math.max(0, status?.machines.findIndex((one) => one.name === name || one.node === name) ?? 0);
    return { name, owner: payerOf(spec?.machines[index])?.uid ?? claimNameOf(labels) };
  });
}

async function setStock(box, client, sets, machines, type, set, setSoldOut): Promise<Stock> {
  const { namespace } = set.metadata;
  const ofType = async (kind) =>
    (await client.list(kind, { namespace })).filter(
      ({ metadata }) => metadata.name.startsWith(type) && !metadata.deletionTimestamp,
    );
  return {
    type,
    setSoldOut,
    failed: async () =>
      withOwners(
        box,
        (await ofType(machines)).filter(({ status }) => status?.phase === "Failed"),
      ),
    machines: async () => withOwners(box, await ofType(machines)),
    ordered: async () => (await ofType(sets)).reduce((total, { spec }) => total + spec.replicas, 0),
    async scale(by) {
      for (;;) {
        const { metadata, spec } = await client.get(sets, set);
        const patch = {
          metadata: { resourceVersion: metadata.resourceVersion },
          spec: { replicas: spec.replicas + by },
        };
        if (
          await client
            .patch(sets, set, patch)
            .catch((error) => (error.status === 409 ? undefined : Promise.reject(error)))
        )
          return;
      }
    },
    lose: (name) => client.delete(machines, { name, namespace }),
    remove: () => client.delete(sets, set),
  };
}

export async function machineSetStock(
  box: TestSandbox,
  stockOut: "failed" | "provisioning" = "failed",
  type = uniqueName("gpu"),
): Promise<Stock> {
  const set = await box.cloud.addMachineSet(type, type, SIZE);
  return setStock(box, box.admin, MachineSets, Machines, type, set, (soldOut) =>
    box.cloud.set(type, soldOut ? { stockOut } : {}),
  );
}

export async function deploymentStock(
  box: TestSandbox,
  management = box.admin,
  type = uniqueName("gpu"),
): Promise<Stock> {
  const set = await box.clusterApi.addDeployment(type, type, SIZE, management);
  return setStock(box, management, MachineDeployments, ClusterMachines, type, set, (soldOut) =>
    box.clusterApi.setSoldOut(type, soldOut),
  );
}

/** The operator remembers OCM's catalog, so types are made before it starts and handed out later. */
const ocmTypes: string[] = [];

export async function ocmStock(box: TestSandbox): Promise<Stock> {
  const type = ocmTypes.pop() as string;
  const { pools } = box.ocm.server;
  pools.set(type, { id: type, replicas: 0, instance_type: type });
  const resync = () => box.ocm.setSoldOut("none", false);
  return {
    type,
    failed: async () => [],
    async machines() {
      const nodes = await box.admin.list(Nodes, {
        labelSelector: `${OCM_POOL_LABEL},node.kubernetes.io/instance-type=${type}`,
      });
      return withOwners(
        box,
        nodes.filter((node) => !isDeleting(node)),
      );
    },
    ordered: async () =>
      [...pools.values()].reduce(
        (total, pool) =>
          total + ((pool.instance_type ?? pool.aws_node_pool?.instance_type) === type ? pool.replicas : 0),
        0,
      ),
    async scale(by) {
      pools.get(type).replicas += by;
      resync();
    },
    setSoldOut: (soldOut) => box.ocm.setSoldOut(type, soldOut),
    lose: (name) => box.admin.delete(Nodes, { name }),
    remove: async () => pools.delete(type) && resync(),
  };
}

export async function connectOcm(box: TestSandbox, options: { hosted: boolean; keys? }): Promise<void> {
  while (ocmTypes.length < 8) ocmTypes.push(uniqueName("gpu"));
  for (const type of ocmTypes) box.ocm.server.sizes.set(type, SIZE);
  await box.ocm.connect(options);
}

export async function nodePoolStock(box: TestSandbox, options = {}, type = spareType()): Promise<Stock> {
  const sellOut = await addNodePool(box, type, [type], options);
  let soldOut = false;
  const live = async () =>
    (await box.admin.list(NodeClaims)).filter(
      (claim) => !isDeleting(claim) && claim.spec.requirements.some(({ values }) => values?.includes(type)),
    );
  return {
    type,
    setSoldOut(value) {
      soldOut = value;
      return sellOut(value);
    },
    failed: async () => [],
    machines: async () => withOwners(box, await live()),
    ordered: async () => (await live()).length,
    async scale() {
      const { spec } = (await box.admin.get(NodePools, { name: type })).spec.template;
      const metadata = { name: uniqueName(type), labels: { [NODE_POOL_LABEL]: type } };
      // In a stock-out Karpenter would delete the admin's claim, where a set would wait.
      await sellOut(false);
      await box.admin.create(NodeClaims, { metadata, spec });
      await vi.waitUntil(async () => (await box.admin.get(NodeClaims, metadata)).status?.providerID, 60_000);
      await sellOut(soldOut);
    },
    lose: (name) => box.admin.delete(NodeClaims, { name }),
    async remove() {
      for (const claim of await live()) await box.admin.delete(NodeClaims, claim);
      await box.admin.delete(NodePools, { name: type });
    },
  };
}

export async function nodeGroupStock(box: TestSandbox, type = spareType()): Promise<Stock> {
  const group = { type, size: SIZE, soldOut: false };
  box.autoscaler.groups.set(type, group);
  const [typeLabel, metadata] = [{ [NODE_TYPE_LABEL]: type }, { name: type, namespace: "slipway-system" }];
  const nodeSelector = { ...typeLabel, [NODE_GROUP_LABEL]: type };
  await box.admin.create(PodTemplates, {
    metadata: { ...metadata, labels: { [OFFER_LABEL]: "true" } },
    template: { spec: { nodeSelector, containers: [{ name: "machine", image: "none" }] } },
  });
  const nodes = () => box.admin.list(Nodes, { labelSelector: `${NODE_TYPE_LABEL}=${type}` });
  // A Node that was given back is the autoscaler's until it goes, and so neither ours nor the admin's.
  const held = async () =>
    (await nodes()).filter(({ metadata: { labels } }) => claimNameOf(labels) ?? !labels[NODE_GROUP_LABEL]);
  return {
    type,
    async setSoldOut(soldOut) {
      group.soldOut = soldOut;
    },
    failed: async () => [],
    machines: async () => withOwners(box, await held()),
    ordered: async () => (await held()).length,
    scale: async () => void (await box.kubelets.addNode({ name: uniqueName(type), ...SIZE, labels: typeLabel })),
    lose: (name) => box.admin.delete(Nodes, { name }),
    async remove() {
      await box.admin.delete(PodTemplates, metadata);
      for (const node of await nodes()) await box.admin.delete(Nodes, node);
    },
  };
}

export const BACKENDS: BackendUnderTest[] = [
  ...["duplicate", "reuse"].flatMap((strategy) => [
    {
      name: `MachineSets, ${strategy}`,
      settings: { backend: "machine-api", strategy },
      stock: (box) => machineSetStock(box),
    },
    {
      name: `MachineDeployments, ${strategy}`,
      settings: { backend: "cluster-api", strategy },
      stock: (box) => deploymentStock(box),
    },
  ]),
  {
    name: "OCM machine pools",
    settings: { backend: "ocm" },
    connect: (box) => connectOcm(box, { hosted: false }),
    stock: ocmStock,
  },
  {
    name: "OCM node pools",
    settings: { backend: "ocm" },
    connect: (box) =>
      connectOcm(box, { hosted: true, keys: { client_id: "sandbox", client_secret: "sandbox-client-secret" } }),
    stock: ocmStock,
  },
  {
    name: "Karpenter",
    settings: { backend: "karpenter", machineTypes: SPARE_TYPE_SETTINGS },
    stock: (box) => nodePoolStock(box),
  },
  {
    name: "ProvisioningRequests",
    settings: { backend: "provisioning-request", machineTypes: SPARE_TYPE_SETTINGS },
    stock: (box) => nodeGroupStock(box),
  },
];
