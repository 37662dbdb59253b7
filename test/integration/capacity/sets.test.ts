// Orders of events on a set that a running operator reaches only by chance.
import { afterAll, describe, expect, it } from "vitest";
import { ClusterMachines } from "../../../src/api/cluster-api.js";
import { Nodes } from "../../../src/api/core.js";
import { Machines, MACHINE_API_NAMESPACE as namespace } from "../../../src/api/machine-api.js";
import { CLAIM_LABEL } from "../../../src/api/machine-claim.js";
import { Pods } from "../../../src/api/pod.js";
import { dialect as clusterApi } from "../../../src/capacity/backends/cluster-api/dialect.js";
import { dialect as machineApi } from "../../../src/capacity/backends/machine-api/dialect.js";
import { resizeCopy } from "../../../src/capacity/backends/sets/duplicate.js";
import { resizeShare } from "../../../src/capacity/backends/sets/reuse.js";
import { sameKind } from "../../../src/kube/kind.js";
import { CLUSTER_API_NAMESPACE } from "../../../src/sandbox/stand-ins/cluster-api.js";
import { delayWatches } from "../../support/delayed-watch.js";
import { uniqueName, useSandbox } from "../../support/index.js";
import { deploymentStock, machineSetStock } from "./backends.js";

// The stand-ins run in this process and open their watches as the sandbox starts, so this file needs one of its own.
const machineEvents = delayWatches((kind) => sameKind(kind, Machines) || sameKind(kind, ClusterMachines));
afterAll(machineEvents.restore);
const box = useSandbox({ parts: ["queue"], dedicated: true });

async function setUp({ onTestFinished }) {
  const stock = await machineSetStock(box);
  onTestFinished(async () => void (await stock.remove()));
  const warnings = [];
  const access = { dialect: machineApi, client: box.admin, local: box.admin, warn: (reason) => warnings.push(reason) };
  const share = (id) => {
    const machines = [{ holder: { owner: { uid: id, name: id, namespace: "demo" } } }];
    const claim = {
      metadata: { name: id },
      spec: { set: stock.type, offer: { source: `${namespace}/${stock.type}` }, machines },
    };
    const resize = (count) => resizeShare(access, claim, { count, keep: [], remove: [], force: false });
    return { acquire: () => resize(1), release: async () => (await resize(0)).progress };
  };
  return { stock, warnings, share };
}

it("returns both replicas when a scale-down for one claim takes the other's Machine", async (context) => {
  const { stock, share } = await setUp(context);
  const shares = [];
  for (const { acquire, release } of [share("a"), share("b")]) {
    const machine = async () => (await acquire()).machines[0];
    await expect.poll(machine).toMatchObject({ node: expect.any(String) });
    const { name } = await machine();
    // Marked Machines rank equally, as failed ones do, and the stand-in then takes the first by name.
    await box.admin.patch(
      Machines,
      { name, namespace },
      { metadata: { annotations: { [machineApi.deleteAnnotations[0]]: "true" } } },
    );
    shares.push({ name, release });
  }
  const [taken, spared] = shares.sort((a, b) => a.name.localeCompare(b.name));

  await expect.poll(taken.release).toBe("blocked");
  await expect.poll(spared.release).toBe("accepted");
  await expect.poll(async () => (await stock.machines()).map(({ name }) => name)).toEqual([spared.name]);

  await expect.poll(async () => [await taken.release(), await spared.release()]).toEqual(["gone", "gone"]);
  expect(await stock.ordered()).toBe(0);
});

it("leaves a Machine that another tenant's pod got to first, and marks its Node for the admin", async (context) => {
  const { stock, warnings, share } = await setUp(context);
  const { acquire, release } = share("late");
  // The set grows, and nobody looks until its Machine has booted.
  await expect.poll(acquire).toBeDefined();
  const machine = async () =>
    (await box.admin.list(Machines, { namespace })).find(({ metadata }) => metadata.name.startsWith(stock.type));
  await expect.poll(machine).toMatchObject({ status: { nodeRef: {} } });
  const { name } = (await machine()).status.nodeRef;
  await box.admin.create(Pods, {
    metadata: { name, namespace: "default" },
    spec: { nodeName: name, containers: [{ name: "c", image: "c" }] },
  });

  expect(await acquire()).toMatchObject({ machines: [], failure: expect.stringContaining("another namespace") });
  await expect.poll(release).toBe("gone");
  expect(await stock.machines()).toEqual([{ name, owner: undefined }]);
  expect((await box.admin.get(Nodes, { name })).metadata.labels).toMatchObject({ [CLAIM_LABEL]: "late" });
  expect(warnings).toContain("MachineKept");
});

describe.for([
  ["the Machine API", machineApi, machineSetStock, namespace],
  ["Cluster API", clusterApi, deploymentStock, CLUSTER_API_NAMESPACE],
])("on %s, when the controller's cache of Machines is behind", ([, dialect, newStock, namespace]) => {
  it.for([
    ["a copy", resizeCopy],
    ["a reused set", resizeShare],
  ])("%s loses only the Machine that is given back", async ([, resizer], { onTestFinished }) => {
    const stock = await newStock(box);
    onTestFinished(async () => void (await stock.remove()));
    onTestFinished(machineEvents.resume);
    const name = uniqueName("claim");
    const set = resizer === resizeCopy ? `${stock.type}-copy` : stock.type;
    const claim = { metadata: { name }, spec: { set, offer: { source: `${namespace}/${stock.type}` }, machines: [] } };
    const access = { dialect, client: box.admin, local: box.admin };
    const resize = (goal) => resizer(access, claim, { keep: [], remove: [], force: false, ...goal });
    const joined = async () => (await resize({ count: 2 })).machines.flatMap(({ name, node }) => (node ? name : []));
    await expect.poll(joined).toHaveLength(2);
    // A controller that has missed the mark takes the first by name.
    const [busy, idle] = (await joined()).sort();
    const shrink = () => resize({ count: 1, keep: [busy], remove: [idle] });
    const counted = async () => (await box.admin.get(dialect.sets, { name: set, namespace })).status.replicas;
    await expect.poll(counted).toBe(2);

    machineEvents.hold();
    const waiting = { progress: "blocked", note: { reason: "SetBusy" } };
    await expect.poll(shrink).toMatchObject(waiting);
    expect(await shrink()).toMatchObject(waiting);
    expect(await stock.ordered()).toBe(2);

    machineEvents.resume();
    await expect.poll(shrink).toMatchObject({ progress: "accepted", machines: [{ name: busy, deleting: false }] });
    expect(await stock.ordered()).toBe(1);
  });
});
