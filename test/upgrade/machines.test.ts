// The released operator buys machines and stops in every phase. This one must take them all over.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { ValidatingWebhookConfigurations } from "../../src/api/admission.js";
import { Namespaces, Nodes } from "../../src/api/core.js";
import { CustomResourceDefinitions } from "../../src/api/crd.js";
import { KueueV1beta2, QUEUE_NAME_LABEL } from "../../src/api/kueue.js";
import { MachineClaims } from "../../src/api/machine-claim.js";
import { MachineGrants, OWNER_LABEL } from "../../src/api/machine-grant.js";
import { ClusterRoles } from "../../src/api/rbac.js";
import { Jobs } from "../../src/api/workloads.js";
import { installCrds } from "../../src/sandbox/crds.js";
import { operatorPorts } from "../../src/sandbox/operator-process.js";
import { Child } from "../../src/sandbox/process.js";
import { connectOcm, deploymentStock, ocmStock } from "../integration/capacity/backends.js";
import { tenantWithStock } from "../integration/capacity/tenants.js";
import { setQueue, useSandbox } from "../support/index.js";
import { job, wrapper } from "../support/wrappers.js";
import { buildReleased } from "./released.js";

const box = useSandbox({ parts: [], dedicated: true });

/** Installs the released CRD, roles and webhook, and returns a function that runs the released operator with some settings. */
async function installReleased(program: string) {
  const ports = await operatorPorts();
  const config = join(box.directory, "released.json");
  const webhook = { address: `127.0.0.1:${ports.webhooks}`, url: `https://127.0.0.1:${ports.webhooks}` };
  const common = {
    parts: ["queue", "capacity"],
    probeAddress: `127.0.0.1:${ports.probes}`,
    metricsAddress: `127.0.0.1:${ports.metrics}`,
    webhook,
  };
  writeFileSync(config, JSON.stringify({ parts: common.parts }));
  const manifests = [["--crds"], ["--image", "slipway"]].flatMap((flags) => {
    const args = [program, "manifests", "--config", config, ...flags];
    return parseAllDocuments(execFileSync(process.execPath, args, { encoding: "utf8" })).map((one) => one.toJS());
  });
  await box.admin.apply(Namespaces, { metadata: { name: "slipway-system" } });
  for (const role of manifests.filter(({ kind }) => kind === ClusterRoles.kind))
    await box.admin.apply(ClusterRoles, role);
  const configuration = manifests.find(({ kind }) => kind === ValidatingWebhookConfigurations.kind);
  // The sandbox has no Services, so the API server calls the process directly.
  for (const one of configuration.webhooks) one.clientConfig = { url: webhook.url + one.clientConfig.service.path };
  await box.admin.apply(ValidatingWebhookConfigurations, configuration);
  const crd = manifests.find(({ metadata }) => metadata.name === "machinegrants.slipway.dev");
  await box.admin.patch(CustomResourceDefinitions, crd, { spec: { versions: crd.spec.versions } });
  const kubeconfig = await box.writeKubeconfig(
    "released",
    { user: "released", groups: ["system:masters"] },
    { namespace: "slipway-system" },
  );

  return async (capacity, work) => {
    const { ocm } = box.ocm.operatorSettings().capacity;
    writeFileSync(
      config,
      JSON.stringify({ ...common, capacity: { ocm, maxMachines: 20, retryDelay: "10m", ...capacity } }),
    );
    const args = [program, "operator", "--kubeconfig", kubeconfig, "--config", config];
    const child = new Child({
      name: "the released operator",
      command: process.execPath,
      args,
      env: process.env,
      logFile: `${config}.log`,
    });
    try {
      const probe = { metadata: { name: "probe", namespace: "default" }, spec: { resources: {} } };
      const request = {
        method: "POST",
        path: "/apis/workload.codeflare.dev/v1beta1/namespaces/default/appwrappers?dryRun=All",
      };
      await expect
        .poll(() =>
          box.admin.request({
            ...request,
            body: { apiVersion: "workload.codeflare.dev/v1beta1", kind: "AppWrapper", ...probe },
          }),
        )
        .toBeDefined();
      await work();
    } finally {
      await child.stop(30_000);
    }
  };
}

it("takes over format 1 in every phase, buys nothing twice, restarts no pod, and returns all", async (context) => {
  await connectOcm(box, { hosted: true });
  const released = await installReleased(await buildReleased());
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

  await installCrds(
    box.admin,
    box.sandbox.crds.filter(({ metadata }) => metadata.name === "machinegrants.slipway.dev"),
  );
  await box.admin.delete(ValidatingWebhookConfigurations, { name: "slipway-queue" });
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
