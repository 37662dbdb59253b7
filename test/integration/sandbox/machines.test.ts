import { describe, it } from "vitest";
import { Nodes } from "../../../src/api/core.js";
import { MachineSets, Machines } from "../../../src/api/machine-api.js";
import { Pods } from "../../../src/api/pod.js";
import { Jobs } from "../../../src/api/workloads.js";
import { uniqueName, useSandbox } from "../../support/index.js";

describe.concurrent("the kubelet and Machine API stand-ins", () => {
  const box = useSandbox();

  async function newSet({ onTestFinished }, behaviour = {}) {
    const type = uniqueName("gpu");
    box.cloud.set(type, behaviour);
    const set = await box.cloud.addMachineSet(type, type, { cpu: 4, memoryMb: 16_384, gpus: 1 });
    onTestFinished(async () => void (await box.admin.delete(MachineSets, set)));
    const labelSelector = `machine.openshift.io/cluster-api-machineset=${type}`;
    const machines = () => box.admin.list(Machines, { labelSelector });
    const phases = async () => (await machines()).map(({ status }) => status?.phase);
    const scale = (replicas) => box.admin.patch(MachineSets, set, { spec: { replicas } });
    return { type, machines, phases, scale };
  }

  it("boots a GPU Node that the scheduler uses, and drains it on the way out", async (context) => {
    const { expect } = context;
    const { namespace } = await box.tenant(context);
    const { type, phases, scale } = await newSet(context);
    const containers = [{ name: "main", image: "none", resources: { limits: { "nvidia.com/gpu": 1 } } }];
    const spec = { containers, nodeSelector: { "node.kubernetes.io/instance-type": type } };
    const pod = await box.admin.create(Pods, { metadata: { name: "gpu", namespace }, spec });
    await scale(1);
    await expect.poll(async () => (await box.admin.get(Pods, pod)).status.phase).toBe("Running");
    const { nodeName } = (await box.admin.get(Pods, pod)).spec;
    await scale(0);
    await expect.poll(phases).toEqual([]);
    expect(await box.admin.find(Pods, pod)).toBeUndefined();
    expect(await box.admin.find(Nodes, { name: nodeName })).toBeUndefined();
  });

  it("scales down by the delete annotation", async (context) => {
    const { expect } = context;
    const { machines, phases, scale } = await newSet(context);
    await scale(2);
    await expect.poll(phases).toEqual(["Running", "Running"]);
    const [kept, victim] = await machines();
    const annotations = { "machine.openshift.io/delete-machine": "true" };
    await box.admin.patch(Machines, victim, { metadata: { annotations } });
    await scale(1);
    await expect.poll(async () => (await machines()).map(({ metadata }) => metadata.uid)).toEqual([kept.metadata.uid]);
  });

  it.for([
    ["failed", { phase: "Failed", errorReason: "InvalidConfiguration" }],
    ["provisioning", { phase: "Provisioning", providerStatus: { conditions: [{ reason: "MachineCreationFailed" }] } }],
  ])("plays a stock-out of the %s kind", async ([stockOut, status], context) => {
    const { expect } = context;
    const { machines, scale } = await newSet(context, { stockOut });
    await scale(1);
    await expect.poll(machines).toMatchObject([{ status }]);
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
