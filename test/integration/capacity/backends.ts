// Every backend behind one face, for the suites that all of them must pass.
import { ClusterMachines, MachineDeployments } from "../../../src/api/cluster-api.js";
import { Nodes } from "../../../src/api/core.js";
import { MachineSets, Machines } from "../../../src/api/machine-api.js";
import { claimNameOf, MachineClaims } from "../../../src/api/machine-claim.js";
import { isDeleting } from "../../../src/kube/objects.js";
import { OCM_POOL_LABEL } from "../../../src/sandbox/stand-ins/ocm/ocm.js";
import { type TestSandbox, uniqueName } from "../../support/index.js";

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
  setSoldOut(soldOut: boolean): void;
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

/** Names each machine's holder, by the claim whose label it carries. */
async function withOwners(box: TestSandbox, machines) {
  const claims = new Map((await box.admin.list(MachineClaims)).map((claim) => [claim.metadata.name, claim]));
  return machines.map(({ metadata: { name, labels } }) => {
    const claim = claimNameOf(labels);
    return { name, owner: claims.get(claim)?.spec.machines[0].holder.owner.uid ?? claim };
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
): Promise<Stock> {
  const type = uniqueName("gpu");
  const set = await box.cloud.addMachineSet(type, type, SIZE);
  return setStock(box, box.admin, MachineSets, Machines, type, set, (soldOut) =>
    box.cloud.set(type, soldOut ? { stockOut } : {}),
  );
}

export async function deploymentStock(box: TestSandbox, management = box.admin): Promise<Stock> {
  const type = uniqueName("gpu");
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
];
