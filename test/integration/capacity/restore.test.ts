import { it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { MachineClaims } from "../../../src/api/machine-claim.js";
import { MachineGrants } from "../../../src/api/machine-grant.js";
import { useSandbox } from "../../support/index.js";
import { job } from "../../support/wrappers.js";
import { tenantWithStock } from "./tenants.js";

const parts = ["queue", "capacity"];
const box = useSandbox({ parts });

it("finds its machines and pods again after a restore has changed every uid", async (context) => {
  const { expect, user, stock, gpuPods, start, names, running } = await tenantWithStock(box, context);
  const { uid } = (await start([{ generictemplate: job("x", gpuPods(2)), completionstatus: "Complete" }], 2)).metadata;
  await expect.poll(async () => (await box.admin.get(MachineGrants, { name: `grant-${uid}` })).spec.started).toBe(true);
  const state = async () => [await names(), (await running()).map(({ metadata }) => metadata.uid)];
  const before = await state();

  await box.deploy({ parts: [] });
  for (const kind of [AppWrappers, MachineGrants, MachineClaims]) {
    for (const { metadata, spec, status } of (await box.admin.list(kind)).filter((one) =>
      JSON.stringify(one).includes(uid),
    )) {
      const { name, namespace, labels, annotations, finalizers } = metadata;
      await box.admin.patch(kind, { name, namespace }, { metadata: { finalizers: null } });
      await box.admin.delete(kind, { name, namespace }, { propagationPolicy: "Orphan" });
      await expect.poll(() => box.admin.find(kind, { name, namespace })).toBeUndefined();
      const restored = await box.admin.create(kind, {
        metadata: { name, namespace, labels, annotations, finalizers },
        spec,
      });
      // A status that is out of date shows when the operator has looked at the object.
      const stale = kind === AppWrappers ? { running: 7 } : { message: "restored" };
      await box.admin.patch(kind, restored, { status: { ...status, ...stale } }, { subresource: "status" });
    }
  }
  await box.deploy({ parts });

  await expect.poll(() => user.status("w")).toMatchObject({ state: "Running", running: 2 });
  await expect
    .poll(() => box.admin.get(MachineGrants, { name: `grant-${uid}` }))
    .toMatchObject({ status: { message: "2 of 2 machines ready." } });
  expect(await state()).toEqual(before);
  box.kubelets.setPods({ namespace: user.namespace }, "succeeded");
  await expect.poll(() => user.state("w")).toBe("Completed");
  await expect.poll(stock.ordered).toBe(0);
});
