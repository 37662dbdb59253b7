// The price before, hand-over during, and the record after, as a tenant and an admin see them.
import { beforeAll, describe, expect, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Namespaces, Nodes } from "../../../src/api/core.js";
import { MACHINE_API_NAMESPACE, Machines } from "../../../src/api/machine-api.js";
import { MachineReports } from "../../../src/api/machine-catalog.js";
import { MachineClaims } from "../../../src/api/machine-claim.js";
import { MachineUsages } from "../../../src/api/machine-usage.js";
import { machinesClient } from "../../../src/capacity/client.js";
import { Ledger, PageView } from "../../../src/capacity/usage/ledger.js";
import { startMeter } from "../../../src/capacity/usage/meter.js";
import { sameKind } from "../../../src/kube/kind.js";
import { timestamp } from "../../../src/kube/time.js";
import { defineLoop } from "../../../src/runtime/index.js";
import { sameJson } from "../../../src/support/json.js";
import { forbid } from "../../support/admission-policy.js";
import { delayWatches } from "../../support/delayed-watch.js";
import { inVirtualTime, startEngine } from "../../support/engine.js";
import { uniqueName, useSandbox } from "../../support/index.js";
import { job, wrapper } from "../../support/wrappers.js";
import { tenantWithStock } from "./tenants.js";

const box = useSandbox({ parts: [] });
const json = async (result) => {
  const { code, stdout, stderr } = await result;
  expect([code, stderr]).toEqual([0, expect.any(String)]);
  return JSON.parse(stdout);
};
const ownClaims = async ({ namespace }) =>
  (await box.admin.list(MachineClaims)).filter(({ spec }) => spec.machines[0].meter.terms[0].namespace === namespace);

describe("with the operator", () => {
  beforeAll(() => box.deploy({ parts: ["queue", "capacity", "ray"], settings: { capacity: { maxMachines: 50 } } }));
  const setCapacity = (capacity) => box.changeSettings({ capacity });

  it("quotes what it then buys, and keeps the cost after the workload and its namespace have gone", async (context) => {
    const { user } = await tenantWithStock(box, context);
    await setCapacity({ prices: { "g4dn.xlarge": 3600 } });
    const types = () => machinesClient(user.client).types();
    await expect.poll(types).toContainEqual(expect.objectContaining({ pricePerHour: 3600, priceOrigin: "settings" }));
    expect(await json(user.cli(["machines", "types", "-o", "json"]))).toContainEqual(
      expect.objectContaining({ type: "m5.xlarge", gpus: 0, pricePerHour: 0.192, priceOrigin: "list" }),
    );

    const up = ["ray", "up", "c", "--workers", "2", "--gpus", "1", "--machine-types", "m5.xlarge,g4dn.xlarge"];
    const said =
      "Machines: 1 m5.xlarge (0.19 each, from the list of 2026-07-06), 2 g4dn.xlarge (3600.00 each, from the settings), at 7200.19 an hour.";
    expect((await user.cli([...up, "--dry-run"])).stderr).toContain(said);
    expect(await ownClaims(user)).toEqual([]);
    const { quote } = await json(user.cli([...up, "-o", "json"]));
    await expect.poll(() => user.state("c")).toBe("Running");
    const bought = (await ownClaims(user)).map(({ spec: { offer, machines } }) => [
      offer.type,
      offer.zone,
      machines.length,
    ]);
    expect(bought.sort()).toEqual(quote.machines.map(({ type, zone, count }) => [type, zone, count]).sort());

    await setCapacity({ prices: { "g4dn.xlarge": 1 } });
    const asAdmin = () => machinesClient(box.admin).cost({ namespace: user.namespace, by: "type" });
    // The record counts whole seconds.
    await expect.poll(async () => (await asAdmin())[0]?.usedCost).toBeGreaterThan(4);
    await user.remove("c");
    await expect.poll(() => ownClaims(user)).toEqual([]);
    const [gpus] = await asAdmin();
    expect(gpus).toMatchObject({ type: "g4dn.xlarge", cost: expect.closeTo(gpus.machineHours * 3600, 1) });
    expect(gpus.cost).toBeGreaterThan(1);
    await expect.poll(() => machinesClient(user.client).cost({ by: "type" })).toEqual(await asAdmin());
    expect((await user.cli(["cost", "--by", "workload", "-o", "csv"])).stdout).toContain(
      `${user.namespace},appwrapper/c,`,
    );
    expect(await user.cli(["cost", "-A"])).toMatchObject({ code: 1, stdout: "" });
    await expect(user.client.patch(MachineReports, user.ref("machines"), { report: { usage: [] } })).rejects.toThrow(
      "forbidden",
    );

    await box.admin.delete(Namespaces, { name: user.namespace });
    await box.operator.restart();
    expect(await json(box.cli(["cost", "-A", "-o", "json"]))).toContainEqual(
      expect.objectContaining({ namespace: user.namespace, gpuHours: gpus.gpuHours }),
    );
  });

  it("hands a Node to the next workload of the namespace once the last one's pods have gone", async (context) => {
    const { user, stock, start, gpuPods, running, names, events } = await tenantWithStock(box, context);
    await setCapacity({ namespaces: { [user.namespace]: { maxMachines: 1 } } });
    await start([job("first", gpuPods())]);
    const before = await names();
    await user.submit(wrapper("next", [job("next", gpuPods())], { types: "auto" }));
    await expect.poll(() => user.summary("next")).toMatchObject({ reason: "MachineLimit" });
    await expect.poll(() => box.operator.metrics()).toContain('slipway_queue_waiting{reason="MachineLimit"} 1');
    await user.remove("w");
    await expect.poll(running).toMatchObject([{ metadata: { labels: { "job-name": "next" } } }]);
    expect(await names()).toEqual(before);
    await expect.poll(events).toContainEqual(expect.stringContaining("MachinesHandedOver: Took over 1 "));
    await user.remove("next");
    await expect.poll(stock.machines).toEqual([]);
  });

  it("buys nothing past a budget, says why, and shows the use to the tenant", async (context) => {
    const { user, stock, start, gpuPods, running, events } = await tenantWithStock(box, context);
    await setCapacity({ prices: { [stock.type]: 3600 }, namespaces: { [user.namespace]: { budget: { cost: 4 } } } });
    await start([job("first", gpuPods())]);
    await expect.poll(events).toContainEqual(expect.stringContaining("BudgetSpent: "));
    await user.submit(wrapper("next", [job("next", gpuPods())], { types: "auto" }));
    await expect.poll(() => user.summary("next")).toMatchObject({ phase: "Waiting", reason: "BudgetSpent" });
    expect(await running()).toHaveLength(1);
    const budget = async () =>
      (await json(user.cli(["limits", "-o", "json"]))).find(({ measure }) => measure === "cost");
    await expect.poll(budget).toMatchObject({ limit: 4, used: expect.toSatisfy((used) => used >= 4) });
  });

  it("shows a stock-out in the catalog, bills nothing for it, and names a misspelt namespace", async (context) => {
    const { user, stock, gpuPods } = await tenantWithStock(box, context);
    await setCapacity({ namespaces: { "no-such-team": { maxGpus: 1 } } });
    stock.setSoldOut(true);
    await user.submit(wrapper("w", [job("w", gpuPods())], { types: "auto" }));
    const listed = async () => (await machinesClient(user.client).types()).find(({ type }) => type === stock.type);
    await expect.poll(listed).toMatchObject({ pricePerHour: null, stockOuts: [{ at: expect.any(String) }] });
    await expect.poll(() => ownClaims(user)).toEqual([]);
    expect(await machinesClient(box.admin).cost({ namespace: user.namespace })).toEqual([]);
    expect((await box.cli(["doctor"])).stdout).toContain("rules for no-such-team, which does not exist");
  });

  it("bills from the launch, and not for the time in which the cloud had no instance to give", async (context) => {
    const { user, stock, gpuPods, running } = await tenantWithStock(box, context);
    box.cloud.set(stock.type, { stockOut: "provisioning" });
    await user.submit(wrapper("w", [job("w", gpuPods())], { types: "auto" }));
    const waited = async () => Date.now() - Date.parse((await ownClaims(user))[0]?.spec.orderedAt);
    await expect.poll(waited).toBeGreaterThan(3000);
    const billed = () => machinesClient(box.admin).cost({ namespace: user.namespace });
    await expect.poll(billed).toEqual([]);

    const inStockAt = Date.now();
    box.cloud.set(stock.type, {});
    await expect.poll(running).toHaveLength(1);
    await expect.poll(async () => (await billed())[0]?.machineHours * 3600).toBeGreaterThan(1);
    const [{ machineHours }] = await billed();
    // The launch is recorded in whole seconds, and the hours are rounded.
    expect(machineHours * 3600).toBeLessThan((Date.now() - inStockAt) / 1000 + 1.5);
  });

  it("records an instance that came and went while its claim could not be written", async (context) => {
    const { user, stock, start, gpuPods, names } = await tenantWithStock(box, context);
    await start([job("work", gpuPods())]);
    const [claim] = await ownClaims(user);
    const allow = await forbid(box, context, {
      name: stock.type,
      rule: { apiGroups: [MachineClaims.group], resources: ["machineclaims/status"], operations: ["UPDATE"] },
      expression: `object.metadata.name != "${claim.metadata.name}"`,
      message: "not now",
    });
    const probe = () =>
      box.admin.patch(MachineClaims, claim, { status: { message: "probe" } }, { subresource: "status", dryRun: true });
    await expect.poll(() => probe().catch(({ status }) => status)).toBe(403);

    const launched = () => box.cloud.meter().flatMap(({ name }) => (name.startsWith(stock.type) ? name : []));
    for (const count of [2, 3]) {
      const name = launched().at(-1);
      await expect.poll(() => box.admin.find(Nodes, { name })).toBeDefined();
      await box.admin.delete(Machines, { name, namespace: MACHINE_API_NAMESPACE });
      await expect.poll(names).not.toContain(name);
      await expect.poll(launched).toHaveLength(count);
    }
    await allow();
    const recorded = async () => (await ownClaims(user))[0].status.machines[0].instances.map(({ name }) => name).sort();
    await expect.poll(recorded, { timeout: 60_000 }).toEqual(launched().sort());
  });

  it("puts back the finalizer that kubectl replace has dropped", async (context) => {
    const { user, start, gpuPods } = await tenantWithStock(box, context);
    await start([job("work", gpuPods())]);
    const replace = async () => {
      const stored = await user.get("w");
      return user.client.replace(AppWrappers, { ...stored, metadata: { ...stored.metadata, finalizers: undefined } });
    };
    await expect.poll(replace).toBeDefined();
    await expect.poll(async () => (await user.get("w")).metadata.finalizers).toEqual(["slipway.dev/machines"]);
  });
});

describe("the end of an instance", () => {
  beforeAll(() => box.deploy({ parts: ["queue", "capacity"] }));

  const billedSeconds = async ({ namespace }) =>
    (await machinesClient(box.admin).cost({ namespace }))[0]?.machineHours * 3600;
  const meteredSeconds = ({ type }) => box.cloud.meter().find(({ name }) => name.startsWith(type)).seconds;
  const instanceOf = async (user) => (await ownClaims(user))[0].status.machines[0].instances.at(-1);
  /** Both ends are recorded in whole seconds, and the hours are rounded. */
  const ROUNDING_SECONDS = 2;

  it("is its termination, though the watch brings that late and the Machine is long gone", async (context) => {
    const isOperator = ({ connection }) => !sameJson(connection.user, box.admin.connection.user);
    const events = delayWatches((kind, client) => sameKind(kind, Machines) && isOperator(client));
    context.onTestFinished(events.restore);
    const clock = await inVirtualTime(box, context);
    const { user, stock, start, gpuPods } = await tenantWithStock(box, context);
    box.cloud.set(stock.type, { blockDrain: true });
    await start([job("work", gpuPods())]);
    await user.client.delete(AppWrappers, { name: "w", namespace: user.namespace });
    const phases = async () =>
      (await box.admin.list(Machines)).flatMap(({ metadata, status }) =>
        metadata.name.startsWith(stock.type) ? status.phase : [],
      );
    await expect.poll(phases).toEqual(["Deleting"]);

    events.hold();
    box.cloud.set(stock.type, {});
    await expect.poll(phases).toEqual([]);
    clock.skip(30_000);
    await expect.poll(async () => (await ownClaims(user))[0].status.machines[0].goneAt).toBeDefined();
    events.resume();
    await expect.poll(() => ownClaims(user)).toEqual([]);
    expect(Math.abs((await billedSeconds(user)) - meteredSeconds(stock))).toBeLessThan(ROUNDING_SECONDS);
  });

  it("comes before its shutdown, unless that never ends", async (context) => {
    const clock = await inVirtualTime(box, context);
    const { user, stock, start, gpuPods } = await tenantWithStock(box, context);
    box.cloud.set(stock.type, { slowShutdown: true });
    await start([job("work", gpuPods())]);
    await user.client.delete(AppWrappers, { name: "w", namespace: user.namespace });
    await expect.poll(() => instanceOf(user)).toHaveProperty("to");
    const { name, to } = await instanceOf(user);
    await expect.poll(() => box.admin.find(Nodes, { name })).toBeDefined();

    clock.skip(16 * 60_000);
    await expect.poll(() => instanceOf(user)).toEqual({ name, from: to });
    box.cloud.set(stock.type, {});
    await expect.poll(() => ownClaims(user)).toEqual([]);
  });
});

describe("the ledger", () => {
  beforeAll(() => box.deploy({ parts: ["capacity"] }).then(() => box.operator.stop()));

  it("counts each claim once and folds old pages into totals, when it is cut off at any write", async () => {
    const namespace = uniqueName("gone");
    const DAY = 86_400_000;
    const ended = (serial, daysAgo) => {
      const from = Date.now() - daysAgo * DAY;
      // Machines that went in different hours have a row each, so that a few claims fill a page.
      const indexes = Array.from({ length: 100 }, (_, index) => index);
      const meter = startMeter({ kind: "Job", namespace, name: `j${serial}` }, "used", timestamp(from));
      const offer = { type: "t", market: "spot", gpus: 1, price: { perHour: 1 } };
      return {
        metadata: { name: `c${serial}` },
        spec: { offer, orderedAt: timestamp(from), machines: indexes.map(() => ({ meter, node: "n" })) },
        status: { machines: indexes.map((index) => ({ goneAt: timestamp(from + (index + 1) * 3_600_000) })) },
      };
    };
    const left = [90, 80, 70, 65, 60, 55, 10].map((daysAgo, serial) => ended(serial, daysAgo));
    const hours = left.length * 5050;
    const total = async () => (await machinesClient(box.admin).cost({ namespace, sinceMs: 200 * DAY }))[0].cost;

    for (let done = false; !done; ) {
      // Each process dies after one write, before it has learnt of that write's success.
      let over = false;
      const run = async (context) => {
        const ledger = new Ledger();
        const write =
          (verb) =>
          async (...args) => {
            await context.client[verb](...args);
            throw new Error("killed");
          };
        const overrides = { create: write("create"), replace: write("replace"), delete: write("delete") };
        const client = new Proxy(context.client, { get: (real, key) => overrides[key] ?? real[key].bind(real) });
        try {
          for (; left.length > 0; left.shift()) await ledger.record(left[0], { ...context, client });
          done = (await ledger.expire(namespace, Date.now(), { ...context, client })) > Date.now();
        } catch (error) {
          if (error.message !== "killed") throw error;
        } finally {
          over = true;
        }
        await new Promise((resolve) => context.signal.addEventListener("abort", resolve));
      };
      const engine = startEngine(box.admin, [defineLoop({ name: "ledger", watches: [PageView], run })]);
      await expect.poll(() => over).toBe(true);
      await engine.stop(0);
      if (left.length === 0) expect(await total()).toBeCloseTo(hours, 2);
    }
    const pages = await box.admin.list(MachineUsages, { labelSelector: `slipway.dev/namespace=${namespace}` });
    expect(pages.map(({ spec }) => [spec.page, spec.through, spec.rows.length > 3])).toEqual([
      [0, 2, false],
      [3, undefined, true],
    ]);
  });
});
