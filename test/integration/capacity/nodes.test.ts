// A bought Node is the right one, private, usable, and replaced when it fails.
import { it, vi } from "vitest";
import { Nodes, PersistentVolumeClaims } from "../../../src/api/core.js";
import { MACHINE_API_NAMESPACE, MachineSets, Machines } from "../../../src/api/machine-api.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { LimitRanges } from "../../../src/api/quota.js";
import { PersistentVolumes, ResourceClaimTemplates, RuntimeClasses } from "../../../src/api/scheduling.js";
import { DaemonSets } from "../../../src/api/workloads.js";
import { useSandbox } from "../../support/index.js";
import { deployment, GPU, job, podTemplate, wrapper } from "../../support/wrappers.js";
import { SIZE } from "./backends.js";
import { tenantWithStock } from "./tenants.js";

const settings = { capacity: { maxMachines: 50, replaceAfter: "2s" } };
const box = useSandbox({ parts: ["queue", "capacity"], settings });
const ZONE = "topology.kubernetes.io/zone";

function daemonSet({ namespace }, { type }, requests = {}) {
  const { spec } = deployment("agent", {
    requests,
    pod: { nodeSelector: { "node.kubernetes.io/instance-type": type } },
  });
  return { metadata: { name: "agent", namespace }, spec: { selector: spec.selector, template: spec.template } };
}

it.concurrent("lets in a DaemonSet that comes late or restarts, and never another tenant's pending pod", async (context) => {
  const { expect, stock, gpuPods, start, names, nodesOf } = await tenantWithStock(box, context);
  const other = await box.tenant(context);
  const { nodeSelector } = gpuPods().pod;
  const rival = await box.admin.create(Pods, {
    metadata: { name: "rival", namespace: other.namespace },
    ...podTemplate({}, { nodeSelector }),
  });
  const owner = await start([job("x", gpuPods())]);

  await box.admin.create(DaemonSets, daemonSet(other, stock));
  const agents = async () =>
    (await box.admin.list(Pods, { namespace: other.namespace, labelSelector: "app=agent" })).filter(
      ({ spec }) => spec.nodeName,
    );
  await expect.poll(agents).toMatchObject([{ spec: { nodeName: (await names())[0] } }]);
  const [first] = await agents();
  await box.admin.delete(Pods, first);
  await expect
    .poll(async () => (await agents()).filter(({ metadata }) => metadata.uid !== first.metadata.uid))
    .toHaveLength(1);

  await expect
    .poll(async () => (await nodesOf(owner))[0].spec.taints)
    .toEqual([{ key: OWNER_LABEL, value: owner.metadata.uid, effect: "NoSchedule" }]);
  expect((await box.admin.get(Pods, rival)).spec.nodeName).toBeUndefined();

  // The line that doctor prints is run as it is printed.
  const findings = async () =>
    JSON.parse((await box.cli(["doctor", "-o", "json"])).stdout).filter(({ message }) =>
      message.includes(`${other.namespace}/agent`),
    );
  const [{ remedy }] = await findings();
  const [, patch] = new RegExp(`kubectl patch daemonset agent -n ${other.namespace} --type=merge -p '(.*)'$`).exec(
    remedy,
  );
  await box.admin.patch(DaemonSets, { name: "agent", namespace: other.namespace }, JSON.parse(patch));
  expect(await findings()).toEqual([]);
});

/** Waits until the Node shows the loss, or the next pod could still be bound to it. */
async function loseGpus(name: string) {
  await box.kubelets.setGpus(name, 0);
  await vi.waitUntil(async () => !Number((await box.admin.get(Nodes, { name })).status.allocatable[GPU]), 30_000);
}

it.concurrent.for([
  ["is deleted", (name) => box.admin.delete(Nodes, { name })],
  ["stays NotReady", (name) => box.kubelets.setReady(name, "False")],
  ["is drained", (name) => box.admin.patch(Nodes, { name }, { spec: { unschedulable: true } })],
  ["loses its GPUs", loseGpus],
])("replaces a Node that %s, while the rest of the gang runs on", async ([, harm], context) => {
  const { expect, user, gpuPods, start, names, running } = await tenantWithStock(box, context);
  await start([deployment("x", gpuPods(2))], 2, { schedulingSpec: { minAvailable: 2 } });
  const [lost, kept] = await running();
  await harm(lost.spec.nodeName);
  await box.admin.delete(Pods, lost, { gracePeriodSeconds: 0 });
  await expect.poll(names).not.toContain(lost.spec.nodeName);
  await expect.poll(running).toHaveLength(2);
  expect((await running()).map(({ metadata }) => metadata.uid)).toContain(kept.metadata.uid);
  expect([(await names()).length, (await user.status("w")).numberOfRequeueings]).toEqual([2, undefined]);
});

it.concurrent("replaces a lost machine from the source as it is now", async (context) => {
  const { expect, user, stock, gpuPods, start, names, running } = await tenantWithStock(box, context);
  await start([deployment("x", gpuPods())]);
  const namespace = MACHINE_API_NAMESPACE;
  const image = { spec: { providerSpec: { value: { ami: { id: "ami-newer" } } } } };
  const listed = async () => (await user.cli(["machines", "list"])).stdout;
  expect(await listed()).not.toContain("DRIFTED");
  await box.admin.patch(MachineSets, { name: stock.type, namespace }, { spec: { template: image } });
  await expect.poll(listed).toContain("DRIFTED");
  await stock.lose((await names())[0]);
  const machineOfPod = async () =>
    Promise.all((await running()).map(({ spec }) => box.admin.find(Machines, { name: spec.nodeName, namespace })));
  await expect.poll(machineOfPod).toMatchObject([image]);
  await expect.poll(stock.ordered).toBe(1);
});

it.concurrent("buys in the zone of a bound volume, and nothing while the claim is missing", async (context) => {
  const { expect, user, stock, gpuPods, running } = await tenantWithStock(box, context);
  const set = await box.cloud.addMachineSet(`${stock.type}-b`, stock.type, SIZE, { zone: "us-east-1b" });
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const size = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
  const nodeAffinity = {
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: ZONE, operator: "In", values: ["us-east-1b"] }] }] },
  };
  const volume = await box.admin.create(PersistentVolumes, {
    metadata: { name: stock.type },
    spec: { ...size, capacity: { storage: "1Gi" }, local: { path: "/data" }, nodeAffinity, claimRef: user.ref("data") },
  });
  context.onTestFinished(
    async () =>
      void (await Promise.all([box.admin.delete(MachineSets, set), box.admin.delete(PersistentVolumes, volume)])),
  );
  await user.submit(wrapper("w", [job("x", gpuPods(1, { volumes }))], { types: stock.type }));
  await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Waiting", reason: "VolumeMissing" });
  await box.admin.create(PersistentVolumeClaims, {
    metadata: user.ref("data"),
    spec: { ...size, volumeName: stock.type, resources: { requests: { storage: "1Gi" } } },
  });
  await expect.poll(running).toMatchObject([{ spec: { nodeName: expect.stringContaining(`${stock.type}-b-`) } }]);
  expect((await user.summary("w")).attempt).toBe(1);
});

const devices = { devices: { requests: [{ name: "gpu", exactly: { deviceClassName: "gpu.nvidia.com" } }] } };

it.concurrent.for([
  [
    "a LimitRange's default",
    LimitRanges,
    (user) => ({ metadata: user.ref("x"), spec: { limits: [{ type: "Container", default: { cpu: 6 } }] } }),
    () => ({}),
    "wants 6 cpu",
  ],
  [
    "a RuntimeClass's overhead",
    RuntimeClasses,
    (user) => ({ metadata: { name: user.namespace }, handler: "x", overhead: { podFixed: { cpu: 5 } } }),
    (user) => ({ runtimeClassName: user.namespace }),
    "wants 5 cpu",
  ],
  [
    "a DaemonSet's requests",
    DaemonSets,
    (user, stock) => daemonSet(user, stock, { cpu: 3 }),
    () => ({ initContainers: [{ name: "i", image: "i", resources: { limits: { cpu: 1 } } }] }),
    "wants 1 cpu",
  ],
  [
    "a claim for a device",
    ResourceClaimTemplates,
    (user) => ({ metadata: user.ref("x"), spec: { spec: devices } }),
    () => ({ resourceClaims: [{ name: "gpu", resourceClaimTemplateName: "x" }] }),
    "gpu.nvidia.com",
  ],
])("buys nothing for a pod that does not fit with %s", async ([, kind, object, pod, text], context) => {
  const { expect, user, stock, gpuPods } = await tenantWithStock(box, context);
  const stored = await box.admin.create(kind, object(user, stock));
  context.onTestFinished(async () => void (await box.admin.delete(kind, stored)));
  // The first gang is over the limit, so it buys nothing while the operator has yet to see the object.
  for (const [name, pods] of Object.entries({ early: settings.capacity.maxMachines + 1, w: 1 })) {
    await user.submit(wrapper(name, [job(name, gpuPods(pods, pod(user)))], { types: stock.type }));
    await expect
      .poll(() => user.summary(name))
      .toMatchObject({ reason: "MachineTooSmall", message: expect.stringContaining(text) });
  }
  expect(await stock.ordered()).toBe(0);
});

it.concurrent.for([
  ["azure", "failed"],
  ["gcp", "provisioning"],
])("reports a stock-out on %s (%s)", async ([provider, stockOut], context) => {
  const { expect, user, stock, gpuPods } = await tenantWithStock(box, context);
  await stock.remove();
  await box.cloud.addMachineSet(stock.type, stock.type, SIZE, { provider });
  box.cloud.set(stock.type, { stockOut });
  await user.submit(wrapper("w", [job("x", gpuPods())], { types: stock.type }));
  await expect
    .poll(async () => (await user.summary("w"))?.message)
    .toMatch(new RegExp(`Machine ${stock.type}-sw-\\S+: \\S`));
});

it.concurrent("takes a named vSphere set to have the GPU that it does not state", async (context) => {
  const { expect, user, stock, gpuPods, running } = await tenantWithStock(box, context);
  await stock.remove();
  // The template of its virtual machines has a GPU passed through, which no object in the cluster shows.
  box.cloud.sizes.set("vsphere-vm.cpu-4.mem-16gb.os-linux", SIZE);
  const set = await box.cloud.addMachineSet(stock.type, stock.type, SIZE, { provider: "vsphere" });
  await box.admin.patch(MachineSets, set, { metadata: { labels: { "slipway.dev/instance-type": stock.type } } });
  await user.submit(wrapper("w", [job("x", { ...gpuPods(), pod: {} })], { types: stock.type }));
  await expect.poll(running).toHaveLength(1);
});
