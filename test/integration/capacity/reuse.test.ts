// Orders of events on a shared set that a running operator reaches only by chance.
import { expect, it } from "vitest";
import { MachineSets, Machines } from "../../../src/api/machine-api.js";
import { machineApi } from "../../../src/capacity/backends/dialects.js";
import { acquireShare, releaseShare } from "../../../src/capacity/backends/reuse.js";
import { useSandbox } from "../../support/index.js";
import { machineSetStock } from "./backends.js";

const box = useSandbox({ parts: ["queue"] });

it("returns both replicas when a scale-down for one pool takes the other's Machine", async ({ onTestFinished }) => {
  const stock = await machineSetStock(box);
  onTestFinished(async () => void (await stock.remove()));
  const { namespace } = (await box.admin.list(MachineSets))[0].metadata;
  const access = { dialect: machineApi, client: box.admin, local: box.admin, warn: () => {} };

  const shares = [];
  for (const id of ["a", "b"]) {
    const grant = { owner: { uid: id, name: id, namespace: "demo" } };
    const pool = { id, name: stock.type, source: `${namespace}/${stock.type}`, count: 1 };
    const machine = async () => (await acquireShare(access, grant, pool, false)).machines[0];
    await expect.poll(machine).toMatchObject({ node: expect.any(String) });
    const { name } = await machine();
    // Marked Machines rank equally, as failed ones do, and the stand-in then takes the first by name.
    await box.admin.patch(
      Machines,
      { name, namespace },
      { metadata: { annotations: { [machineApi.deleteAnnotations[0]]: "true" } } },
    );
    shares.push({ name, release: async () => (await releaseShare(access, grant, pool)).progress });
  }
  const [taken, spared] = shares.sort((a, b) => a.name.localeCompare(b.name));

  await expect.poll(taken.release).toBe("blocked");
  await expect.poll(spared.release).toBe("accepted");
  await expect.poll(async () => (await stock.machines()).map(({ name }) => name)).toEqual([spared.name]);

  await expect.poll(async () => [await taken.release(), await spared.release()]).toEqual(["gone", "gone"]);
  expect(await stock.ordered()).toBe(0);
});
