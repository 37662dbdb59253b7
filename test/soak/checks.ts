// What must hold throughout a soak, and after it.
import { expect } from "vitest";
import { AppWrappers } from "../../src/api/appwrapper.js";
import { ClusterMachines, MachineDeployments } from "../../src/api/cluster-api.js";
import { ConfigMaps, CoreEvents, Namespaces, Nodes, Secrets } from "../../src/api/core.js";
import { NodeClaims } from "../../src/api/karpenter.js";
import { KfDefs, kfDefState, OssmResourceTrackers } from "../../src/api/kfdef.js";
import { MachineSets, Machines } from "../../src/api/machine-api.js";
import { CATALOG_NAME, MachineCatalogs } from "../../src/api/machine-catalog.js";
import { CLAIM_LABEL, isReleased, MachineClaims } from "../../src/api/machine-claim.js";
import { MachineGrants } from "../../src/api/machine-grant.js";
import { Accounts } from "../../src/api/nim.js";
import { PodTemplates, ProvisioningRequests } from "../../src/api/provisioning-request.js";
import { Templates } from "../../src/api/template.js";
import { DaemonSets } from "../../src/api/workloads.js";
import { machinesOf } from "../../src/capacity/backends/sets/machines.js";
import { markVictims } from "../../src/capacity/backends/sets/victims.js";
import { KubeadmConfigTemplates } from "../../src/sandbox/stand-ins/cluster-api-kinds.js";
import { OCM_TOKEN } from "../../src/sandbox/stand-ins/ocm/server.js";
import { groupBy, sum } from "../../src/support/collections.js";
import { KEY_PREFIX, MACHINE_LIMIT, NUMA_POOLS, retry, type SoakCluster, STEADY_ACCOUNT } from "./cluster.js";
import { applyKfDef, KFDEF, MOST_MACHINES_EACH, setNumaPools, submitWrapper } from "./load.js";
import { hasLeader } from "./operators.js";
import { type Snapshot, takeSnapshot } from "./snapshot.js";

const MADE_FOR_CLAIMS = [
  ...[MachineSets, Machines, MachineDeployments, ClusterMachines, KubeadmConfigTemplates],
  ...[NodeClaims, ProvisioningRequests, PodTemplates],
];

/** Kubernetes' own controllers back off for up to a minute after an outage, and ours wait behind them. */
const eventually = (message: string, read: () => unknown) =>
  expect.poll(read, { timeout: 180_000, interval: 250, message });

/** The steady Account's outputs. Not its Template, which goes whenever that CRD does. */
export async function steadyOutputs({ box }: SoakCluster) {
  const { namespace } = STEADY_ACCOUNT;
  const catalog = await box.admin.find(ConfigMaps, { name: "nim-cm", namespace });
  const pullSecret = await box.admin.find(Secrets, { name: "nim-pull", namespace });
  return { catalog: catalog?.metadata.uid, models: Object.keys(catalog?.data ?? {}), pull: pullSecret?.metadata.uid };
}

/** Scales their sets down, as the docs tell an admin to. */
async function removeKeptMachines(cluster: SoakCluster): Promise<void> {
  const { admin: client } = cluster.box;
  for (const { machine, dialect } of (await takeSnapshot(cluster)).kept) {
    const { labels, namespace, name } = machine.metadata;
    const [access, ref] = [
      { client, dialect },
      { name: labels[dialect.memberLabel], namespace },
    ];
    const mark = async () => {
      const [set, machines] = [await client.get(dialect.sets, ref), await machinesOf(access, ref)];
      return markVictims(access, set, { machines, victims: machines.filter(({ metadata }) => metadata.name === name) });
    };
    await eventually("the controller sees the mark", mark).toBeUndefined();
    await client.patch(dialect.sets, ref, {
      spec: { replicas: (await client.get(dialect.sets, ref)).spec.replicas - 1 },
    });
    cluster.kept.push(name);
  }
}

/** Promises about machines that this snapshot seems to break. It is not of one moment, so only one that repeats is sure. */
export function suspicions({ orders, kept, claims }: Snapshot): string[] {
  const recorded = new Map(claims.map(({ metadata, spec }) => [metadata.name, spec.machines.length]));
  const held = claims.flatMap((claim) =>
    claim.spec.machines.flatMap(({ holder }, index) => (holder && !isReleased(claim, index) ? holder.owner.uid : [])),
  );
  const byClaim = [...groupBy(orders, ({ claim }) => claim)].filter(([claim]) => claim);
  const total = (some) => sum(some.map(({ count }) => count));
  return [
    total(orders) - kept.length > MACHINE_LIMIT && `over the limit: ${JSON.stringify(orders)}`,
    ...byClaim.map(([claim, own]) => total(own) > (recorded.get(claim) ?? 0) && `not recorded: ${JSON.stringify(own)}`),
    ...[...groupBy(held, String)].map(([uid, own]) => own.length > MOST_MACHINES_EACH && `bought twice for ${uid}`),
  ].filter(Boolean);
}

/** Other promises that are broken at this moment. */
export async function violations(cluster: SoakCluster, { nodes }: Snapshot, outputs): Promise<string[]> {
  const now = await steadyOutputs(cluster);
  return [
    !nodes.some(({ metadata }) => metadata.name === cluster.adminsMachine) && "the admin's own machine was deleted",
    JSON.stringify(now) !== JSON.stringify(outputs) && `a valid Account lost an output: ${JSON.stringify(now)}`,
  ].filter(Boolean);
}

/** With the faults over and nothing restarted by hand, all that the tenants had goes, and so do its machines. */
export async function expectNothingLeft(cluster: SoakCluster): Promise<void> {
  const { box, stock, tenants } = cluster;
  for (const { client } of tenants.splice(0)) client.close();
  for (const namespace of await retry(cluster.tenantNamespaces)) {
    if (!namespace.metadata.deletionTimestamp) await retry(() => box.admin.delete(Namespaces, namespace));
  }
  await retry(() => box.admin.delete(KfDefs, KFDEF));
  const names = (objects) => objects.map(({ metadata }) => metadata.name);
  const madeForClaims = (kind) => box.admin.list(kind, { labelSelector: CLAIM_LABEL });
  const grants = async () => (await box.admin.list(MachineGrants)).map(({ spec, status }) => ({ spec, status }));
  await eventually("every grant ends", grants).toEqual([]);
  const claims = async () => (await box.admin.list(MachineClaims)).map(({ spec, status }) => ({ spec, status }));
  await eventually("every claim ends", claims).toEqual([]);
  await removeKeptMachines(cluster);
  await eventually("nothing is leaked or stuck", async () => ({
    grants: await grants(),
    orders: (await takeSnapshot(cluster)).orders,
    copies: names((await Promise.all(MADE_FOR_CLAIMS.map(madeForClaims))).flat()),
    machines: await stock.machines(),
    nodes: names(await box.admin.list(Nodes)).sort(),
    namespaces: (await cluster.tenantNamespaces()).map(({ metadata, status }) => [metadata.name, status.conditions]),
    mesh: names([...(await box.admin.list(KfDefs)), ...(await box.admin.list(OssmResourceTrackers))]),
  })).toEqual({
    grants: [],
    orders: [],
    copies: [],
    machines: [{ name: cluster.adminsMachine, owner: undefined }],
    nodes: [cluster.adminsMachine, "worker-0"],
    namespaces: [],
    mesh: [],
  });
}

export async function expectEveryPartToWork(cluster: SoakCluster): Promise<void> {
  const { box, stock, operators } = cluster;
  const { admin } = box;
  for (const operator of operators) await eventually(`${operator.name} is ready`, () => operator.ready()).toBe(true);
  for (const part of ["capacity", "mesh"])
    await eventually(`${part} has a leader`, () => hasLeader(operators, part)).toBe(true);
  const tenant = await retry(cluster.addTenant);
  const { namespace, ray } = tenant;
  await retry(() => submitWrapper(tenant, "proof", { types: stock.type }));
  await retry(() => ray.apply({ name: "proof", via: "plain", numWorkers: 0, headMemoryRequests: "1Gi" }));
  await retry(() => setNumaPools(cluster, NUMA_POOLS));
  await retry(() => applyKfDef(cluster, "proof"));
  await eventually("every part works", async () => ({
    wrapper: (await admin.get(AppWrappers, { name: "proof", namespace })).status?.running,
    offers: (await admin.get(MachineCatalogs, { name: CATALOG_NAME })).catalog.offers.length > 0,
    dashboard: Boolean((await ray.status("proof")).dashboardUrl),
    account: (await admin.get(Accounts, STEADY_ACCOUNT)).status?.conditions.filter(({ status }) => status !== "True"),
    templates: (await admin.list(Templates, { namespace: STEADY_ACCOUNT.namespace })).length,
    exporters: (await admin.list(DaemonSets, { namespace: "slipway-system" })).length,
    kfdef: kfDefState(await admin.get(KfDefs, KFDEF)),
  })).toMatchObject({
    wrapper: 1,
    offers: true,
    dashboard: true,
    account: [],
    templates: 1,
    exporters: NUMA_POOLS.length,
    kfdef: { phase: "Available" },
  });
  tenant.client.close();
}

/** Lines of the logs, Events and statuses that hold a credential or a stack trace. */
export async function badLines({ box, operators }: SoakCluster): Promise<string[]> {
  const secrets = [KEY_PREFIX, OCM_TOKEN, "stand-in-token-", "PRIVATE KEY", ...operators.map(({ token }) => token)];
  const patterns = [/\baccess-[0-9a-f]{8}-/, /\\n\s+at .*\.js:\d+/, /^\s+at .*\.js:\d+/, /Warning: /];
  const stored = [...(await box.admin.list(CoreEvents)), ...(await box.admin.list(Accounts))];
  return [
    ...operators.flatMap(({ process }) => process.log().split("\n")),
    ...stored.map((object) => JSON.stringify(object)),
  ].filter((line) => secrets.some((secret) => line.includes(secret)) || patterns.some((one) => one.test(line)));
}
