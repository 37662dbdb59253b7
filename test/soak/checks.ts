// What must hold throughout a soak, and after it.
import { expect } from "vitest";
import { AppWrappers } from "../../src/api/appwrapper.js";
import { ConfigMaps, CoreEvents, Namespaces, Nodes, Secrets } from "../../src/api/core.js";
import { KfDefs, kfDefState, OssmResourceTrackers } from "../../src/api/kfdef.js";
import { MACHINE_API_NAMESPACE, MachineSets, Machines } from "../../src/api/machine-api.js";
import { MachineGrants, OWNER_LABEL } from "../../src/api/machine-grant.js";
import { Accounts } from "../../src/api/nim.js";
import { Templates } from "../../src/api/template.js";
import { DaemonSets } from "../../src/api/workloads.js";
import { dialect as machineApi } from "../../src/capacity/backends/machine-api/dialect.js";
import { OCM_TOKEN } from "../../src/sandbox/stand-ins/ocm/server.js";
import { groupBy, sum } from "../../src/support/collections.js";
import { applyKfDef, KFDEF, MOST_MACHINES_EACH, setNumaPools, submitWrapper } from "./load.js";
import { insist, KEY_PREFIX, MACHINE_LIMIT, NUMA_POOLS, STEADY_ACCOUNT, type World } from "./world.js";

/** Kubernetes' own controllers back off for up to a minute after an outage, and ours wait behind them. */
const eventually = (message: string, read: () => unknown) =>
  expect.poll(read, { timeout: 180_000, interval: 250, message });

/** The steady Account's outputs. Not its Template, which goes whenever that CRD does. */
export async function steadyOutputs({ box }: World) {
  const { namespace } = STEADY_ACCOUNT;
  const catalog = await box.admin.find(ConfigMaps, { name: "nim-cm", namespace });
  const pullSecret = await box.admin.find(Secrets, { name: "nim-pull", namespace });
  return { catalog: catalog?.metadata.uid, models: Object.keys(catalog?.data ?? {}), pull: pullSecret?.metadata.uid };
}

/** New Machines of the reused set that another tenant got to first. The operator marks their Nodes, and leaves them. */
async function keptMachines({ box, stock }: World): Promise<string[]> {
  const marked = (await box.admin.list(Nodes, { labelSelector: OWNER_LABEL })).map(({ metadata }) => metadata.name);
  return (await stock.machines()).filter(({ name, owner }) => !owner && marked.includes(name)).map(({ name }) => name);
}

/** As the docs tell an admin to. */
async function removeKeptMachines(world: World): Promise<void> {
  const { box, stock } = world;
  const metadata = { annotations: { [machineApi.deleteAnnotations[0]]: "true" } };
  for (const name of await keptMachines(world)) {
    await box.admin.patch(Machines, { name, namespace: MACHINE_API_NAMESPACE }, { metadata });
    await stock.scale(-1);
    world.kept.push(name);
  }
}

/** What the providers have been asked for, read from them and not from the operator's ledger. */
export async function orders({ box, stock }: World) {
  const { pools } = box.ocm.server;
  const before = new Set(pools.keys());
  const sets = (await box.admin.list(MachineSets)).filter(({ metadata }) => !metadata.deletionTimestamp);
  return [
    ...sets.map(({ metadata: { name, labels }, spec }) => {
      return { name, owner: labels?.[OWNER_LABEL], count: spec.replicas - (name === stock.type ? 1 : 0) };
    }),
    // Only pools that existed both before and after that list were there at the same moment as its sets.
    ...[...pools.values()]
      .filter(({ id }) => before.has(id))
      .map(({ id, labels, replicas }) => ({ name: id, owner: labels?.[OWNER_LABEL], count: replicas })),
  ].filter(({ count, owner }) => count !== 0 || owner);
}

/** Broken promises that are visible at this moment. */
export async function violations(world: World, outputs): Promise<string[]> {
  const ordered = await orders(world);
  const kept = await keptMachines(world);
  const total = (some) => sum(some.map(({ count }) => count));
  const doubled = [...groupBy(ordered, ({ owner }) => owner)].filter(
    ([owner, own]) => owner && total(own) > MOST_MACHINES_EACH,
  );
  const machines = await world.stock.machines();
  const now = await steadyOutputs(world);
  return [
    total(ordered) - kept.length > MACHINE_LIMIT && `over the limit: ${JSON.stringify(ordered)}`,
    doubled.length > 0 && `bought twice: ${JSON.stringify(doubled)}`,
    !machines.some(({ name }) => name === world.adminsMachine) && "the admin's own machine was deleted",
    JSON.stringify(now) !== JSON.stringify(outputs) && `a valid Account lost an output: ${JSON.stringify(now)}`,
  ].filter(Boolean);
}

/** With the faults over and nothing restarted by hand, all that the tenants had goes, and so do its machines. */
export async function expectNothingLeft(world: World): Promise<void> {
  const { box, stock, tenants } = world;
  for (const { client } of tenants.splice(0)) client.close();
  for (const namespace of await insist(world.tenantNamespaces)) {
    if (!namespace.metadata.deletionTimestamp) await insist(() => box.admin.delete(Namespaces, namespace));
  }
  await insist(() => box.admin.delete(KfDefs, KFDEF));
  const names = (objects) => objects.map(({ metadata }) => metadata.name);
  const grants = async () => (await box.admin.list(MachineGrants)).map(({ spec, status }) => ({ spec, status }));
  await eventually("every grant ends", grants).toEqual([]);
  await removeKeptMachines(world);
  await eventually("nothing is leaked or stuck", async () => ({
    grants: await grants(),
    orders: await orders(world),
    machines: await stock.machines(),
    nodes: names(await box.admin.list(Nodes)).sort(),
    namespaces: (await world.tenantNamespaces()).map(({ metadata, status }) => [metadata.name, status.conditions]),
    mesh: names([...(await box.admin.list(KfDefs)), ...(await box.admin.list(OssmResourceTrackers))]),
  })).toEqual({
    grants: [],
    orders: [],
    machines: [{ name: world.adminsMachine, owner: undefined }],
    nodes: [world.adminsMachine, "worker-0"],
    namespaces: [],
    mesh: [],
  });
}

export async function expectEveryPartToWork(world: World): Promise<void> {
  const { box, stock, operators } = world;
  const { admin } = box;
  for (const operator of operators)
    await eventually(`${operator.name} is healthy`, () => operator.healthy()).toBe(true);
  const tenant = await insist(world.addTenant);
  const { namespace, ray } = tenant;
  await insist(() => submitWrapper(tenant, "proof", { types: stock.type }));
  await insist(() => ray.apply({ name: "proof", via: "plain", numWorkers: 0, headMemoryRequests: "1Gi" }));
  await insist(() => setNumaPools(world, NUMA_POOLS));
  await insist(() => applyKfDef(world, "proof"));
  await eventually("every part works", async () => ({
    wrapper: (await admin.get(AppWrappers, { name: "proof", namespace })).status?.running,
    dashboard: Boolean((await ray.status("proof")).dashboardUrl),
    account: (await admin.get(Accounts, STEADY_ACCOUNT)).status?.conditions.filter(({ status }) => status !== "True"),
    templates: (await admin.list(Templates, { namespace: STEADY_ACCOUNT.namespace })).length,
    exporters: (await admin.list(DaemonSets, { namespace: "slipway-system" })).length,
    kfdef: kfDefState(await admin.get(KfDefs, KFDEF)),
  })).toMatchObject({
    wrapper: 1,
    dashboard: true,
    account: [],
    templates: 1,
    exporters: NUMA_POOLS.length,
    kfdef: { phase: "Available" },
  });
  tenant.client.close();
}

/** Lines of the logs, Events and statuses that hold a credential or a stack trace. */
export async function badLines({ box, operators }: World): Promise<string[]> {
  const secrets = [KEY_PREFIX, OCM_TOKEN, "stand-in-token-", "PRIVATE KEY", ...operators.map(({ token }) => token)];
  const patterns = [/\baccess-[0-9a-f]{8}-/, /\\n\s+at .*\.js:\d+/, /^\s+at .*\.js:\d+/, /Warning: /];
  const stored = [...(await box.admin.list(CoreEvents)), ...(await box.admin.list(Accounts))];
  return [
    ...operators.flatMap(({ process }) => process.log().split("\n")),
    ...stored.map((object) => JSON.stringify(object)),
  ].filter((line) => secrets.some((secret) => line.includes(secret)) || patterns.some((one) => one.test(line)));
}
