import { it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { MachineCatalogs } from "../../../src/api/machine-catalog.js";
import { MachineClaims } from "../../../src/api/machine-claim.js";
import { MachineUsages } from "../../../src/api/machine-usage.js";
import { resourceName } from "../../../src/kube/kind.js";
import { installCrds } from "../../../src/sandbox/crds.js";
import { useSandbox } from "../../support/index.js";
import { job } from "../../support/wrappers.js";
import { tenantWithStock } from "./tenants.js";

const box = useSandbox({ dedicated: true, parts: ["queue", "capacity"] });

it("gives machines back without the CRDs of the catalog and the bill, and bills them once those return", async (context) => {
  const { expect, user, gpuPods, start, names } = await tenantWithStock(box, context);
  const wrapper = await start([job("work", gpuPods())]);
  const claims = () => box.admin.list(MachineClaims);
  // The record is in whole seconds.
  const ranMs = async () => Date.now() - Date.parse((await claims())[0].status.machines[0].instances[0].from);
  await expect.poll(ranMs).toBeGreaterThan(2000);

  const removed = [MachineUsages, MachineCatalogs].map(resourceName);
  for (const name of removed) {
    await box.admin.delete(CustomResourceDefinitions, { name });
    await expect.poll(() => box.admin.find(CustomResourceDefinitions, { name })).toBeUndefined();
  }
  await user.client.delete(AppWrappers, wrapper);
  await expect.poll(names).toEqual([]);
  await expect.poll(claims).toMatchObject([{ status: { machines: [{ goneAt: expect.any(String) }] } }]);

  const crds = box.sandbox.crds.filter(({ metadata }) => removed.includes(metadata.name));
  await installCrds(box.admin, crds);
  await expect.poll(claims).toEqual([]);
  expect(await box.admin.list(MachineUsages)).toMatchObject([{ spec: { rows: [{ workload: "appwrapper/w" }] } }]);
});
