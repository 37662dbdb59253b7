import { beforeAll, describe, it } from "vitest";
import { Nodes } from "../../../src/api/core.js";
import { grantSummary } from "../../../src/api/grant-summary.js";
import { KueueV1beta1, KueueV1beta2, QUEUE_NAME_LABEL } from "../../../src/api/kueue.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { Jobs } from "../../../src/api/workloads.js";
import { part } from "../../../src/capacity/part.js";
import { isConditionTrue } from "../../../src/kube/conditions.js";
import { defineKind } from "../../../src/kube/kind.js";
import { installCrds, looseCrd } from "../../../src/sandbox/crds.js";
import { readDocument, readDocuments } from "../../../src/support/documents.js";
import { packagePath } from "../../../src/support/package.js";
import { startEngine } from "../../support/engine.js";
import { describeWithPeers, KUEUE, uniqueName, useControlPlane, useSandbox } from "../../support/index.js";
import { GPU, job, wrapperUser } from "../../support/wrappers.js";
import { machineSetStock } from "./backends.js";
import { requestSuite } from "./kueue-requests.js";

const { Workloads, AdmissionChecks, ResourceFlavors, LocalQueues } = KueueV1beta2;
const ClusterQueues = defineKind(Workloads.apiVersion, "ClusterQueue", "clusterqueues", "Cluster");
const example = (name) => packagePath("examples", "queue", name);

describeWithPeers("the admission check", [KUEUE], (peers) => {
  const realKueue = peers.length > 0;
  const settings = { capacity: { maxMachines: 12, retryDelay: "4s", retries: 1 } };
  const box = useSandbox({ parts: ["capacity"], settings, peers });
  let clusterQueue;

  beforeAll(async () => {
    const [check, flavor, queue] = await readDocuments(example("kueue-admin.yaml"));
    clusterQueue = queue;
    await box.admin.apply(AdmissionChecks, check);
    await box.admin.apply(ResourceFlavors, flavor);
    const other = await box.admin.apply(AdmissionChecks, {
      metadata: { name: "other" },
      spec: { controllerName: "example.com/other" },
    });
    const active = {
      type: "Active",
      status: "True",
      reason: "Active",
      message: "",
      lastTransitionTime: "2025-01-01T00:00:00Z",
    };
    await box.admin.patch(AdmissionChecks, other, { status: { conditions: [active] } }, { subresource: "status" });
    return async () => {
      if (realKueue) return;
      await Promise.all([
        box.admin.delete(AdmissionChecks, check),
        box.admin.delete(AdmissionChecks, other),
        box.admin.delete(ResourceFlavors, flavor),
      ]);
    };
  });

  async function setUp(context, { checks = ["slipway"], quota = true } = {}) {
    const [user, stock, name] = [await wrapperUser(box, context), await machineSetStock(box), uniqueName("queue")];
    context.onTestFinished(async () => void (await stock.remove()));
    const setQuota = async (open) => {
      if (!realKueue) return box.kueue.setQueue(name, { checks, flavor: "on-demand", quota: open });
      const admissionChecksStrategy = { admissionChecks: checks.map((check) => ({ name: check })) };
      const spec = { ...clusterQueue.spec, admissionChecksStrategy, stopPolicy: open ? "None" : "HoldAndDrain" };
      await box.admin.apply(ClusterQueues, { metadata: { name }, spec });
      await box.admin.apply(LocalQueues, { metadata: user.ref(name), spec: { clusterQueue: name } });
    };
    await setQuota(quota);
    const create = ({ spec }) =>
      user.client.create(Jobs, {
        metadata: { ...user.ref("j"), labels: { [QUEUE_NAME_LABEL]: name } },
        spec: { ...spec, suspend: true },
      });
    const pod = { nodeSelector: { "node.kubernetes.io/instance-type": stock.type } };
    const workload = async () => (await user.client.list(Workloads, { namespace: user.namespace }))[0];
    return {
      expect: context.expect,
      user,
      stock,
      setQuota,
      create,
      workload,
      submit: (pods) => create(job("j", { pods, pod, requests: { cpu: 1, [GPU]: 1 } })),
      entry: async (check = "slipway") =>
        (await workload())?.status?.admissionChecks?.find((entry) => entry.name === check),
      phases: async () => (await box.admin.list(Pods, { namespace: user.namespace })).map(({ status }) => status.phase),
    };
  }

  it("is Ready only once GPUs are allocatable, and leaves other checks' entries alone", async (context) => {
    const { expect, submit, entry, workload, stock } = await setUp(context, { checks: ["other", "slipway"] });
    box.kubelets.delayGpus(Number.POSITIVE_INFINITY);
    await submit(2);
    const nodesOf = async () =>
      box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${(await workload())?.metadata.uid}` });
    await expect.poll(nodesOf).toHaveLength(2);
    expect(await entry()).toMatchObject({ state: "Pending" });
    const others = await entry("other");
    box.kubelets.delayGpus(0);
    const nodeSelector = { [OWNER_LABEL]: (await workload()).metadata.uid };
    await expect.poll(entry).toMatchObject({
      state: "Ready",
      podSetUpdates: [{ name: "main", nodeSelector, tolerations: [{ key: OWNER_LABEL }] }],
    });
    expect(await entry("other")).toEqual(others);
    expect(await stock.ordered()).toBe(2);
  });

  it("runs the example on the smallest machines, and returns them when the Job ends", async (context) => {
    const { expect, user, create, phases, workload } = await setUp(context);
    await create(await readDocument(example("kueue-job.yaml")));
    await expect.poll(phases).toEqual(["Running", "Running"]);
    expect((await user.cli(["machines", "list"])).stdout).toMatch(/workload\/job-j\S* +\S+ +2\/2 +Ready/);
    box.kubelets.setPods({ namespace: user.namespace }, "succeeded");
    await expect.poll(async () => grantSummary(await workload())?.phase).toBe("Released");
    await expect.poll(async () => (await workload()).metadata.finalizers ?? []).not.toContain("slipway.dev/machines");
  });

  it.concurrent("buys nothing without quota, and gives machines back on eviction", async (context) => {
    const { expect, submit, workload, stock, setQuota, phases, entry } = await setUp(context, { quota: false });
    await submit(1);
    await expect.poll(async () => (await workload())?.status?.conditions?.length).toBeGreaterThan(0);
    expect(await stock.ordered()).toBe(0);
    await setQuota(true);
    await expect.poll(phases).toEqual(["Running"]);
    await setQuota(false);
    await expect.poll(async () => grantSummary(await workload())?.phase).toBe("Released");
    expect(await stock.machines()).toEqual([]);
    expect((await entry())?.state).not.toBe("Retry");
  });

  it.concurrent("has Kueue retry after a stock-out, and succeeds on the next attempt", async (context) => {
    const { expect, submit, workload, stock, phases, entry } = await setUp(context);
    stock.setSoldOut(true);
    await submit(1);
    await expect.poll(entry).toMatchObject({ state: "Retry" });
    stock.setSoldOut(false);
    await expect.poll(phases).toEqual(["Running"]);
    expect(grantSummary(await workload())).toMatchObject({ phase: "Ready", attempt: 2 });
  });

  it.concurrent.for([
    ["a demand above the limit", 13, "AboveLimit"],
    ["a stock-out that outlasts its retries", 1, "MachineFailed"],
  ])("rejects %s", async ([, pods, reason], context) => {
    const { expect, submit, workload, stock } = await setUp(context);
    stock.setSoldOut(true);
    await submit(pods);
    await expect.poll(async () => (await workload())?.spec.active).toBe(false);
    await expect.poll(async () => grantSummary(await workload())).toMatchObject({ phase: "Failed", reason });
    await expect.poll(stock.ordered).toBe(0);
  });

  describe("a ProvisioningRequest of Slipway's class", () => requestSuite(box));
});

describeWithPeers("with a Kueue that serves only v1beta1", [], () => {
  const plane = useControlPlane({ dedicated: true });

  it("activates the check and answers a Workload", async ({ expect, onTestFinished }) => {
    const { admin } = plane;
    const settings = part.settings.parse({});
    const environment = { namespace: "default", settings: () => settings };
    const { Workloads, AdmissionChecks, ResourceFlavors } = KueueV1beta1;
    await installCrds(admin, [
      ...part.install(environment).crds,
      ...[Workloads, AdmissionChecks, ResourceFlavors].map((kind) => looseCrd(kind)),
    ]);
    const engine = startEngine(admin, part.controllers(environment));
    onTestFinished(() => engine.stop(0));

    const check = await admin.create(AdmissionChecks, {
      metadata: { name: "c" },
      spec: { controllerName: "slipway.dev/capacity" },
    });
    const podSets = [{ name: "main", count: 1, template: job("j").spec.template }];
    const workload = await admin.create(Workloads, {
      metadata: { name: "w", namespace: "default" },
      spec: { podSets },
    });
    const status = {
      conditions: [{ type: "QuotaReserved", status: "True" }],
      admissionChecks: [{ name: "c", state: "Pending", message: "" }],
    };
    await admin.patch(Workloads, workload, { status }, { subresource: "status" });
    await expect
      .poll(async () => isConditionTrue((await admin.get(AdmissionChecks, check)).status?.conditions, "Active"))
      .toBe(true);
    await expect
      .poll(async () => (await admin.get(Workloads, workload)).status.admissionChecks)
      .toMatchObject([{ state: "Pending", message: expect.stringContaining("nothing to get machines from") }]);
  });
});
