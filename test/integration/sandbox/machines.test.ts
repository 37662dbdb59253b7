import { describe, it } from "vitest";
import { Nodes } from "../../../src/api/core.js";
import { MachineSets, Machines } from "../../../src/api/machine-api.js";
import { Pods } from "../../../src/api/pod.js";
import { Jobs } from "../../../src/api/workloads.js";
import { findCondition } from "../../../src/kube/conditions.js";
import { DEVICE_PLUGIN, DNS, GPU } from "../../../src/sandbox/stand-ins/node-agents.js";
import { protectedPod, SIZE } from "../../contracts/support.js";
import { uniqueName, useSandbox } from "../../support/index.js";

const box = useSandbox({ parts: [] });

/** One Machine of a new set. */
async function newMachine({ expect, onTestFinished }, { behaviour = {}, taints, size = SIZE, ...options } = {}) {
  const type = uniqueName("gpu");
  box.cloud.set(type, behaviour);
  const set = await box.cloud.addMachineSet(type, type, size, options);
  onTestFinished(async () => void (await box.admin.delete(MachineSets, set)));
  await box.admin.patch(MachineSets, set, { spec: { replicas: 1, template: { spec: { taints } } } });
  const machines = () =>
    box.admin.list(Machines, { labelSelector: `machine.openshift.io/cluster-api-machineset=${type}` });
  await expect.poll(machines).toHaveLength(1);
  const [
    {
      metadata: { name, namespace },
    },
  ] = await machines();
  const node = () => box.admin.find(Nodes, { name });
  return {
    expect,
    type,
    name,
    node,
    ref: { name, namespace },
    machine: () => box.admin.find(Machines, { name, namespace }),
    ready: async () => findCondition((await node())?.status.conditions, "Ready")?.status,
    gpus: async () => (await node())?.status.allocatable[GPU],
    agents: async () =>
      (await box.admin.list(Pods, { fieldSelector: `spec.nodeName=${name},status.phase=Running` }))
        .map(({ metadata }) => metadata.labels?.app)
        .sort(),
    empty: () => box.admin.patch(MachineSets, set, { spec: { replicas: 0 } }),
  };
}

it("has a Node join NotReady, and gain GPUs only after that", async (context) => {
  box.kubelets.delayReady(Number.POSITIVE_INFINITY);
  context.onTestFinished(() => box.kubelets.reset());
  const { expect, machine, ready, gpus, agents } = await newMachine(context);
  await expect.poll(machine).toMatchObject({ status: { phase: "Running" } });
  expect([await ready(), await gpus()]).toEqual(["False", undefined]);
  box.kubelets.reset();
  await expect.poll(gpus).toBe("1");
  await expect.poll(agents).toEqual([DNS.name, DEVICE_PLUGIN.name]);
});

describe.concurrent("the kubelet and Machine API stand-ins", () => {
  it.for([
    ["aws", "us-east-1b", "us-east-1", "us-east-1b"],
    ["azure", "2", "eastus", "eastus-2"],
    ["gcp", "europe-west4-b", "europe-west4", "europe-west4-b"],
  ])(
    "labels a spot Node on %s, and takes the kubelet's reserve off",
    async ([provider, zone, region, label], context) => {
      const { expect, type, name, node } = await newMachine(context, { provider, zone, spot: true, diskGiB: 200 });
      await expect.poll(node).toMatchObject({
        metadata: {
          annotations: { "machine.openshift.io/machine": `openshift-machine-api/${name}` },
          labels: {
            "node.kubernetes.io/instance-type": type,
            "topology.kubernetes.io/region": region,
            "topology.kubernetes.io/zone": label,
            "machine.openshift.io/interruptible-instance": "",
          },
        },
        status: { allocatable: { cpu: "3500m", memory: "15260Mi", "ephemeral-storage": "179Gi", pods: "250" } },
      });
    },
  );

  it("sizes a vSphere Node by its spec, and OpenShift 4.21's reserve by the Node", async (context) => {
    const size = { cpu: 96, memoryMb: 256 * 1024, gpus: 0 };
    const { expect, node } = await newMachine(context, {
      provider: "vsphere",
      size,
      behaviour: { profile: "openshift-4.21" },
    });
    await expect
      .poll(node)
      .toMatchObject({ status: { allocatable: { cpu: "94800m", memory: `${246 * 1024 - 100}Mi` } } });
  });

  const refused = (type) => ({ conditions: [{ type, status: "False", reason: "MachineCreationFailed" }] });
  it.for([
    ["aws", "failed", { phase: "Failed", errorReason: "InvalidConfiguration" }],
    ["aws", "provisioning", { phase: "Provisioning", providerStatus: refused("MachineCreation") }],
    ["vsphere", "provisioning", { phase: "Provisioning", providerStatus: refused("MachineCreation") }],
    ["azure", "failed", { phase: "Failed", providerStatus: refused("MachineCreated") }],
    ["azure", "late", { phase: "Failed", providerStatus: { vmState: "Failed", conditions: [{ status: "True" }] } }],
    ["gcp", "provisioning", { phase: "Provisioning", providerStatus: refused("MachineCreated") }],
    ["gcp", "late", { phase: "Failed", conditions: [{ type: "InstanceExists", reason: "InstanceMissing" }] }],
  ])("plays a stock-out on %s of the %s kind", async ([provider, stockOut, status], context) => {
    const { expect, machine } = await newMachine(context, { provider, behaviour: { stockOut } });
    await expect.poll(machine).toMatchObject({ status });
  });

  it("keeps DaemonSets, and so GPUs, off a Node until its Machine lets the taint go", async (context) => {
    const taint = { key: "private", value: "born", effect: "NoSchedule" };
    const { expect, ref, name, node, gpus, agents } = await newMachine(context, { taints: [taint] });
    const taints = async () => (await node())?.spec.taints;
    await expect
      .poll(node)
      .toMatchObject({ metadata: { labels: { "nvidia.com/gpu.present": "true" } }, spec: { taints: [taint] } });
    await box.admin.patch(Nodes, { name }, { spec: { taints: [{ ...taint, value: "changed" }] } });
    const other = { key: "other", effect: "NoSchedule" };
    await box.admin.patch(Machines, ref, { spec: { taints: [taint, other] } });
    await expect.poll(taints).toEqual([{ ...taint, value: "changed" }, other]);
    await box.admin.patch(Nodes, { name }, { spec: { taints: [other] } });
    await expect.poll(taints).toEqual([other, taint]);
    expect([await gpus(), await agents()]).toEqual([undefined, []]);

    await box.admin.patch(Machines, ref, { spec: { taints: null } });
    await expect
      .poll(async () => (await box.admin.patch(Nodes, { name }, { spec: { taints: null } })) && gpus())
      .toBe("1");
  });

  it("lets a test take a Node's GPUs, its readiness and the Node itself, while the Machine stays", async (context) => {
    const { expect, name, node, machine, gpus } = await newMachine(context);
    await expect.poll(gpus).toBe("1");
    await box.kubelets.setGpus(name, 0);
    await expect.poll(gpus).toBe("0");
    await box.kubelets.setReady(name, "False");
    await expect
      .poll(async () => (await node()).spec.taints?.map(({ key }) => key))
      .toContain("node.kubernetes.io/not-ready");
    await box.admin.delete(Nodes, { name });
    await expect.poll((await newMachine(context)).gpus).toBe("1");
    expect([await node(), (await machine()).status.phase]).toEqual([undefined, "Running"]);
  });

  it("fails a Machine whose instance is lost, and deletes one that is interrupted", async (context) => {
    const [lost, interrupted] = [await newMachine(context), await newMachine(context, { spot: true })];
    const { expect } = context;
    for (const { gpus } of [lost, interrupted]) await expect.poll(gpus).toBe("1");
    await box.cloud.loseInstance(lost.name);
    await box.cloud.interrupt(interrupted.name);
    await expect.poll(interrupted.machine).toBeUndefined();
    expect([await lost.ready(), (await lost.machine()).status.phase]).toEqual(["Unknown", "Failed"]);
  });

  it("boots a GPU Node that the scheduler uses, and drains it on the way out", async (context) => {
    const { namespace } = await box.tenant(context);
    const { expect, type, node, machine, empty } = await newMachine(context);
    const containers = [{ name: "main", image: "none", resources: { limits: { [GPU]: 1 } } }];
    const spec = { containers, nodeSelector: { "node.kubernetes.io/instance-type": type } };
    const pod = await box.admin.create(Pods, { metadata: { name: "gpu", namespace }, spec });
    await expect.poll(async () => (await box.admin.get(Pods, pod)).status.phase).toBe("Running");
    await empty();
    await expect.poll(machine).toBeUndefined();
    expect([await box.admin.find(Pods, pod), await node()]).toEqual([undefined, undefined]);
  });

  it("waits on a disruption budget, until the Machine is excused from draining", async (context) => {
    const { expect, name, ref, node, machine, ready, empty } = await newMachine(context);
    await expect.poll(ready).toBe("True");
    await protectedPod(box, context, name);
    await empty();
    await expect.poll(machine).toMatchObject({
      status: {
        phase: "Deleting",
        conditions: [
          { type: "InstanceExists", status: "True" },
          { type: "Drained", status: "False" },
        ],
      },
    });
    expect((await node()).spec.unschedulable).toBe(true);
    const annotations = { "machine.openshift.io/exclude-node-draining": "" };
    await box.admin.patch(Machines, ref, { metadata: { annotations } });
    await expect.poll(machine).toBeUndefined();
    expect(await node()).toBeUndefined();
  });

  it.for([
    ["succeeded", "Complete"],
    ["failed", "Failed"],
  ])("lets a Job whose pod has %s end as %s", async ([state, ending], context) => {
    const { expect } = context;
    const { namespace } = await box.tenant(context);
    box.kubelets.setPods({ namespace }, state);
    const template = { spec: { restartPolicy: "Never", containers: [{ name: "main", image: "none" }] } };
    const job = await box.admin.create(Jobs, {
      metadata: { name: "j", namespace },
      spec: { backoffLimit: 0, template },
    });
    await expect
      .poll(async () => (await box.admin.get(Jobs, job)).status.conditions?.map((c) => c.type))
      .toContain(ending);
  });
});

it("has the autoscaler remove a Node that an earlier try left tainted", async ({ expect }) => {
  const node = await box.admin.create(Nodes, {
    metadata: { name: uniqueName("left"), annotations: { "sandbox.slipway.dev/booked": "a-deleted-request" } },
    spec: { taints: [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" }] },
  });
  await expect.poll(() => box.admin.find(Nodes, node)).toBeUndefined();
});
