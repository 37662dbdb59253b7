// Orders of events on a shared set that a running operator reaches only by chance.
import { expect, it } from "vitest";
import { Nodes } from "../../../src/api/core.js";
import { Machines, MACHINE_API_NAMESPACE as namespace } from "../../../src/api/machine-api.js";
import { CLAIM_LABEL } from "../../../src/api/machine-claim.js";
import { Pods } from "../../../src/api/pod.js";
import { dialect as machineApi } from "../../../src/capacity/backends/machine-api/dialect.js";
import { resizeShare } from "../../../src/capacity/backends/sets/reuse.js";
import { useSandbox } from "../../support/index.js";
import { machineSetStock } from "./backends.js";

const box = useSandbox({ parts: ["queue"] });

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
