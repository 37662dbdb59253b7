// What only the real Kueue can show: its built-in check, topologies, several flavors and elastic jobs.
import { beforeAll, it } from "vitest";
import { HOSTNAME_LABEL, NODE_TYPE_LABEL, ZONE_LABEL } from "../../src/api/core.js";
import { KueueV1beta2, QUEUE_NAME_LABEL } from "../../src/api/kueue.js";
import { OWNER_LABEL } from "../../src/api/machine-grant.js";
import { ProvisioningRequests } from "../../src/api/provisioning-request.js";
import { Jobs } from "../../src/api/workloads.js";
import { isConditionTrue } from "../../src/kube/conditions.js";
import { resolveKind } from "../../src/kube/discovery.js";
import { defineKind } from "../../src/kube/kind.js";
import { readDocuments } from "../../src/support/documents.js";
import { packagePath } from "../../src/support/package.js";
import { findingsAbout, offeredTypes, tenantWithStock } from "../integration/capacity/tenants.js";
import { describeWithPeers, KUEUE, setQueue, useSandbox } from "../support/index.js";
import { GPU, job } from "../support/wrappers.js";

const { Workloads, ResourceFlavors, ClusterQueues, LocalQueues, ProvisioningRequestConfigs } = KueueV1beta2;
const Topologies = defineKind(Workloads.apiVersion, "Topology", "topologies", "Cluster");

describeWithPeers("Kueue", [KUEUE], (peers) => {
  const box = useSandbox({ peers, parts: ["capacity"], settings: { capacity: { maxMachines: 20, retries: 0 } } });

  beforeAll(async () => {
    for (const file of ["kueue-admin.yaml", "kueue-provisioning.yaml"]) {
      for (const object of await readDocuments(packagePath("examples", "queue", file)))
        await box.admin.apply(await resolveKind(box.admin, object), object);
    }
  });

  /** The tenant's LocalQueue has the name of their machine type. */
  async function setUp(context, clusterQueue?: string) {
    const tenant = await tenantWithStock(box, context);
    const { expect, user, stock } = tenant;
    await expect.poll(() => offeredTypes(box)).toContain(stock.type);
    if (clusterQueue) await box.admin.create(LocalQueues, { metadata: user.ref(stock.type), spec: { clusterQueue } });
    const submit = ({ metadata: { name }, spec }, annotations = {}) => {
      const metadata = { ...user.ref(name), annotations, labels: { [QUEUE_NAME_LABEL]: stock.type } };
      return user.client.create(Jobs, { metadata, spec });
    };
    const list = (kind) => box.admin.list(kind, { namespace: user.namespace });
    return { ...tenant, submit, list };
  }

  it.concurrent("gets machines through its built-in check, and has them returned when the Job ends", async (context) => {
    const { expect, user, stock, gpuPods, running, names, submit, list } = await setUp(context, "provisioned");
    await submit(job("x", gpuPods(2)));
    await expect.poll(running).toHaveLength(2);
    const [[request], pods] = [await list(ProvisioningRequests), await running()];
    expect(pods.map(({ spec }) => spec.nodeName).sort()).toEqual(await names());
    expect(pods[0].spec.nodeSelector[OWNER_LABEL]).toBe(request.metadata.uid);
    box.kubelets.setPods({ namespace: user.namespace }, "succeeded");
    await expect.poll(stock.machines).toEqual([]);
    await expect.poll(() => list(ProvisioningRequests)).toEqual([]);
  });

  it.concurrent("hears of a stock-out through its built-in check, and evicts to try again", async (context) => {
    const { expect, stock, gpuPods, submit, list } = await setUp(context, "provisioned");
    stock.setSoldOut(true);
    await submit(job("x", gpuPods()));
    const checks = async () => (await list(Workloads))[0]?.status?.admissionChecks;
    await expect.poll(checks).toMatchObject([{ state: "Retry", message: expect.stringContaining("No attempts") }]);
    await expect.poll(stock.ordered).toBe(0);
  });

  it.concurrent("stops a running Job whose machines an admin takes back", async (context) => {
    const { expect, user, stock, gpuPods, running, submit, list } = await setUp(context, "provisioned");
    await submit(job("x", gpuPods()));
    await expect.poll(running).toHaveLength(1);
    const [{ metadata }] = await list(ProvisioningRequests);
    const taken = await box.cli([
      "machines",
      "take-back",
      `provisioningrequest/${metadata.name}`,
      "-n",
      user.namespace,
    ]);
    expect(taken.code, taken.stderr).toBe(0);
    await expect.poll(async () => (await list(Workloads))[0].spec.active).toBe(false);
    await expect.poll(stock.machines).toEqual([]);
  });

  it.concurrent("places a topology-aware gang on Nodes that did not exist when it got its quota", async (context) => {
    const { expect, user, stock, gpuPods, running, submit, list } = await setUp(context);
    const metadata = { name: stock.type };
    const levels = [ZONE_LABEL, HOSTNAME_LABEL].map((nodeLabel) => ({ nodeLabel }));
    await box.admin.create(Topologies, { metadata, spec: { levels } });
    const { tolerations } = (await box.admin.get(ResourceFlavors, { name: "provisioned" })).spec;
    const spec = { tolerations, topologyName: stock.type, nodeLabels: { [NODE_TYPE_LABEL]: stock.type } };
    await box.admin.create(ResourceFlavors, { metadata, spec });
    await setQueue(box, user.ref(stock.type), { flavor: stock.type, checks: ["slipway-requests"] });
    const gang = job("x", { ...gpuPods(2), pod: {} });
    gang.spec.template.metadata = { annotations: { "kueue.x-k8s.io/podset-required-topology": ZONE_LABEL } };
    await submit(gang);
    await expect.poll(running).toHaveLength(2);
    expect((await list(Workloads))[0].status.admission.podSetAssignments[0].topologyAssignment).toBeDefined();
    expect(await stock.ordered()).toBe(2);
  });

  it.concurrent("has doctor name a ProvisioningRequestConfig that would not pin the pods", async ({ expect }) => {
    const spec = { provisioningClassName: "capacity.slipway.dev" };
    await box.admin.create(ProvisioningRequestConfigs, { metadata: { name: "unpinned" }, spec });
    expect(await findingsAbout(box, "ProvisioningRequestConfig")).toEqual([
      "ok: ProvisioningRequestConfig slipway gets its machines from Slipway",
      expect.stringMatching(/^warning: ProvisioningRequestConfig unpinned does not send/),
    ]);
  });

  it.concurrent("buys only for the pod sets on the flavors that the check is for", async (context) => {
    const { expect, user, stock, gpuPods, list } = await setUp(context);
    const [name, owned] = [stock.type, `${stock.type}-owned`];
    await box.admin.create(ResourceFlavors, { metadata: { name: owned } });
    const resourceGroups = Object.entries({ cpu: owned, [GPU]: "on-demand" }).map(([resource, flavor]) => ({
      coveredResources: [resource],
      flavors: [{ name: flavor, resources: [{ name: resource, nominalQuota: 100 }] }],
    }));
    const admissionChecksStrategy = { admissionChecks: [{ name: "slipway", onFlavors: ["on-demand"] }] };
    await box.admin.create(ClusterQueues, {
      metadata: { name },
      spec: { namespaceSelector: {}, resourceGroups, admissionChecksStrategy },
    });
    await box.admin.create(LocalQueues, { metadata: user.ref(name), spec: { clusterQueue: name } });
    const podSets = Object.entries({ driver: {}, workers: gpuPods() }).map(([set, pods]) => {
      return { name: set, count: 1, template: job(set, pods).spec.template };
    });
    await box.admin.create(Workloads, { metadata: user.ref("w"), spec: { queueName: name, podSets } });
    await expect
      .poll(async () => (await list(Workloads))[0].status?.admissionChecks)
      .toMatchObject([{ state: "Ready", podSetUpdates: [{ name: "workers" }] }]);
    const { stdout } = await user.cli(["machines", "list", "-o", "json"]);
    expect(JSON.parse(stdout)).toMatchObject([{ type: stock.type, count: 1 }]);
  });

  it.concurrent("keeps the machines of an elastic Job when a larger slice replaces its Workload", async (context) => {
    const { expect, user, stock, gpuPods, running, names, submit, list } = await setUp(context, "on-demand");
    const { metadata, spec } = job("x", gpuPods());
    await submit({ metadata, spec: { ...spec, completions: 10 } }, { "kueue.x-k8s.io/elastic-job": "true" });
    await expect.poll(running).toHaveLength(1);
    const [[pod], [machine]] = [await running(), await names()];

    await box.admin.patch(Jobs, user.ref("x"), { spec: { parallelism: 3 } });
    await expect.poll(running).toHaveLength(3);
    const finished = (await list(Workloads)).filter(({ status }) => isConditionTrue(status.conditions, "Finished"));
    expect(finished[0].status.conditions).toContainEqual(expect.objectContaining({ reason: "WorkloadSliceReplaced" }));
    expect((await running()).map((one) => one.metadata.uid)).toContain(pod.metadata.uid);
    expect([await names(), await stock.ordered()]).toEqual([expect.arrayContaining([machine]), 3]);

    await box.admin.delete(Jobs, user.ref("x"), { propagationPolicy: "Background" });
    await expect.poll(stock.machines).toEqual([]);
    await expect.poll(() => list(Workloads)).toEqual([]);
  });
});
