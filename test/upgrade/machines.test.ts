import { expect, it } from "vitest";
import { Nodes } from "../../src/api/core.js";
import { KueueV1beta2, QUEUE_NAME_LABEL } from "../../src/api/kueue.js";
import { MachineClaims } from "../../src/api/machine-claim.js";
import { MachineGrants, OWNER_LABEL } from "../../src/api/machine-grant.js";
import { Jobs } from "../../src/api/workloads.js";
import { connectOcm, deploymentStock, ocmStock } from "../integration/capacity/backends.js";
import { tenantWithStock } from "../integration/capacity/tenants.js";
import { setQueue, useSandbox } from "../support/index.js";
import { job, wrapper } from "../support/wrappers.js";
import { installReleased, uninstallReleased } from "./released.js";

const box = useSandbox({ parts: [], dedicated: true });

it("takes over format 1 in every phase, buys nothing twice, restarts no pod, and returns all", async (context) => {
  await connectOcm(box, { hosted: true });
  const released = await installReleased(box);
  const tenant = (stock?) => tenantWithStock(box, context, stock);
  const [copied, reused, kueued, booting, draining, retrying] = await Promise.all(
    Array.from({ length: 6 }, () => tenant()),
  );
  const [clusterApi, ocm] = [await tenant(await deploymentStock(box)), await tenant(await ocmStock(box))];
  const submit = ({ user, gpuPods, stock }, pods = 1) =>
    user.submit(wrapper("w", [job("x", gpuPods(pods))], { types: stock.type }));
  const run = async (one, pods = 1) => {
    await submit(one, pods);
    await expect.poll(one.running).toHaveLength(pods);
  };

  await released({ backend: "cluster-api" }, () => run(clusterApi));
  await released({ backend: "ocm" }, () => run(ocm));
  await released({ backend: "machine-api", strategy: "reuse" }, () => run(reused));
  await released({ backend: "machine-api" }, async () => {
    await box.admin.create(KueueV1beta2.AdmissionChecks, {
      metadata: { name: "slipway" },
      spec: { controllerName: "slipway.dev/capacity" },
    });
    await setQueue(box, kueued.user.ref("q"), { checks: ["slipway"], flavor: "any", quota: true });
    const { spec } = job("x", kueued.gpuPods());
    await box.admin.create(Jobs, {
      metadata: { ...kueued.user.ref("x"), labels: { [QUEUE_NAME_LABEL]: "q" } },
      spec: { ...spec, suspend: true },
    });
    box.cloud.set(booting.stock.type, { bootMs: Number.POSITIVE_INFINITY });
    retrying.stock.setSoldOut(true);
    await Promise.all([run(copied, 2), run(draining), submit(booting, 2), submit(retrying)]);
    box.cloud.set(draining.stock.type, { blockDrain: true });
    await draining.user.remove("w");
    await expect.poll(kueued.running).toHaveLength(1);
    await expect.poll(() => draining.user.exists("w")).toBe(false);
    await expect.poll(booting.names).toHaveLength(2);
    await expect.poll(() => retrying.user.summary("w")).toMatchObject({ phase: "Waiting", reason: "MachineFailed" });
  });

  const working = [copied, reused, kueued, clusterApi, ocm];
  const state = () =>
    Promise.all(
      working.map(async (one) => [await one.names(), (await one.running()).map(({ metadata }) => metadata.uid)]),
    );
  const [before, ordered] = [await state(), await booting.names()];
  expect((await box.admin.list(MachineGrants)).map(({ spec }) => spec.format)).toEqual(Array(8).fill(undefined));

  await uninstallReleased(box);
  await box.deploy({ parts: ["queue", "capacity"], settings: { capacity: { backend: "machine-api" } } });
  const listed = async () => {
    const rows = JSON.parse((await box.cli(["machines", "list", "-A", "-o", "json"])).stdout);
    return Object.fromEntries(rows.map(({ type, phase, ready, count }) => [type, `${phase} ${ready}/${count}`]));
  };
  await expect.poll(listed).toEqual({
    ...Object.fromEntries(working.map(({ stock }) => [stock.type, "Ready 1/1"])),
    [copied.stock.type]: "Ready 2/2",
    [booting.stock.type]: "Provisioning 0/2",
    [draining.stock.type]: "Releasing 0/1",
  });
  expect(await retrying.user.summary("w")).toMatchObject({ phase: "Waiting", attempt: 1 });

  box.cloud.reset();
  await expect.poll(booting.running).toHaveLength(2);
  expect([await state(), await booting.names()]).toEqual([before, ordered]);

  // Pods that the released version pinned get a new machine when theirs is lost.
  await copied.stock.lose(before[0][0][0]);
  await expect
    .poll(async () => (await copied.running()).filter(({ spec }) => !before[0][0].includes(spec.nodeName)))
    .toHaveLength(1);

  for (const { user } of [...working, booting]) box.kubelets.setPods({ namespace: user.namespace }, "succeeded");
  await retrying.user.remove("w");
  await expect
    .poll(() => Promise.all([MachineGrants, MachineClaims].map((kind) => box.admin.list(kind))))
    .toEqual([[], []]);
  expect(await box.admin.list(Nodes, { labelSelector: OWNER_LABEL })).toEqual([]);
  expect(await Promise.all([...working, booting, draining, retrying].map(({ stock }) => stock.ordered()))).toEqual(
    Array(8).fill(0),
  );
});
