// Slipway as the provider of ProvisioningRequests, whoever makes them. kueue.test.ts runs this.
import { it } from "vitest";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { PodTemplates, ProvisioningRequests, SLIPWAY_CLASS } from "../../../src/api/provisioning-request.js";
import type { TestSandbox } from "../../support/index.js";
import { podTemplate } from "../../support/wrappers.js";
import { offeredTypes, tenantWithStock } from "./tenants.js";

const TOLERATIONS = [{ key: OWNER_LABEL, operator: "Exists" }];

export function requestSuite(box: TestSandbox) {
  async function setUp(context) {
    const tenant = await tenantWithStock(box, context);
    const { expect, user, stock, gpuPods } = tenant;
    await expect.poll(() => offeredTypes(box)).toContain(stock.type);
    const { requests, pod } = gpuPods();
    const status = async (name = "r") => (await box.admin.get(ProvisioningRequests, user.ref(name))).status;
    const conditions = async () =>
      Object.fromEntries(((await status())?.conditions ?? []).map((one) => [one.type, one]));
    const ask = (count, provisioningClassName = SLIPWAY_CLASS, name = "r") =>
      box.admin.create(ProvisioningRequests, {
        metadata: user.ref(name),
        spec: { provisioningClassName, podSets: [{ count, podTemplateRef: { name: "t" } }] },
      });
    const addTemplate = (tolerations = TOLERATIONS) =>
      box.admin.create(PodTemplates, {
        metadata: user.ref("t"),
        template: podTemplate(requests, { ...pod, tolerations }),
      });
    /** Waits for the machines, and runs one pod on each. */
    async function run(count) {
      await expect.poll(conditions).toMatchObject({ Accepted: { status: "True" }, Provisioned: { status: "True" } });
      const nodeSelector = { [OWNER_LABEL]: (await status()).provisioningClassDetails.owner };
      for (let index = 0; index < count; index++) {
        const template = podTemplate(requests, { nodeSelector, tolerations: TOLERATIONS });
        await box.admin.create(Pods, { metadata: user.ref(`p${index}`), ...template });
      }
      await expect.poll(tenant.running).toHaveLength(count);
    }
    return { ...tenant, status, conditions, ask, addTemplate, run };
  }

  it.concurrent("is Provisioned only once all its machines have joined, and gives them back when deleted", async (context) => {
    const { expect, user, stock, status, conditions, ask, addTemplate, run } = await setUp(context);
    const pending = (reason) => ({ Provisioned: { status: "False", reason } });
    box.cloud.set(stock.type, { bootMs: Number.POSITIVE_INFINITY });
    await ask(1, "other.example.com", "foreign");
    await ask(2);
    await expect.poll(conditions).toMatchObject(pending("InvalidRequest"));
    await addTemplate();
    await expect.poll(stock.machines).toHaveLength(2);
    await expect.poll(conditions).toMatchObject(pending("Booting"));
    expect((await status()).provisioningClassDetails).toBeUndefined();
    box.cloud.set(stock.type, {});
    await run(2);
    expect([await stock.ordered(), await status("foreign")]).toEqual([2, undefined]);

    await box.admin.delete(ProvisioningRequests, user.ref("r"));
    await expect.poll(() => box.admin.find(ProvisioningRequests, user.ref("r"))).toBeUndefined();
    await expect.poll(stock.machines).toEqual([]);
  });

  it.concurrent.for([
    ["pods that could not get on their machines", [], 1, "InvalidRequest"],
    ["a demand above the limit", TOLERATIONS, 99, "AboveLimit"],
    ["a stock-out that outlasts its retries", TOLERATIONS, 1, "MachineFailed"],
  ])("fails for %s", async ([, tolerations, count, reason], context) => {
    const { expect, stock, conditions, ask, addTemplate } = await setUp(context);
    stock.setSoldOut(true);
    await addTemplate(tolerations);
    await ask(count);
    await expect
      .poll(conditions)
      .toMatchObject({ Failed: { status: "True", reason }, Provisioned: { status: "False" } });
    await expect.poll(stock.ordered).toBe(0);
  });

  it.concurrent("is revoked when an admin takes its machines back", async (context) => {
    const { expect, user, stock, conditions, ask, addTemplate, run } = await setUp(context);
    await addTemplate();
    await ask(1);
    await run(1);
    const taken = await box.cli([
      "machines",
      "take-back",
      "provisioningrequest/r",
      "-n",
      user.namespace,
      "--reason=test",
    ]);
    expect(taken.code, taken.stderr).toBe(0);
    await expect.poll(conditions).toMatchObject({ CapacityRevoked: { status: "True", reason: "TakenBack" } });
    await expect.poll(stock.machines).toEqual([]);
  });

  it("expires when no pod comes for its machines", async (context) => {
    const { expect, stock, conditions, ask, addTemplate } = await setUp(context);
    await box.changeSettings({ capacity: { idleTimeout: "2s" } });
    await addTemplate();
    await ask(1);
    await expect.poll(conditions).toMatchObject({ BookingExpired: { status: "True", reason: "NeverStarted" } });
    await expect.poll(stock.machines).toEqual([]);
  });
}
