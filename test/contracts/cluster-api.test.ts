import { it } from "vitest";
import { ClusterMachines, MachineDeployments } from "../../src/api/cluster-api.js";
import { Nodes } from "../../src/api/core.js";
import { Pods } from "../../src/api/pod.js";
import { findCondition } from "../../src/kube/conditions.js";
import { AwsMachineTemplates, KubeadmConfigTemplates } from "../../src/sandbox/stand-ins/cluster-api-kinds.js";
import { CLUSTER_API, describeWithPeers, uniqueName, useSandbox } from "../support/index.js";
import { protectedPod, SIZE } from "./support.js";

describeWithPeers("Cluster API's core controllers", [CLUSTER_API], (peers) => {
  const box = useSandbox({ peers, parts: [] });

  async function newDeployment({ expect, onTestFinished }, options = {}) {
    const name = uniqueName("md");
    const deployment = await box.clusterApi.addDeployment(name, name, SIZE, box.admin, options);
    onTestFinished(async () => void (await box.admin.delete(MachineDeployments, deployment)));
    const machines = () =>
      box.admin.list(ClusterMachines, { labelSelector: `cluster.x-k8s.io/deployment-name=${name}` });
    const phases = async () => (await machines()).map(({ status }) => status?.phase);
    const patch = (changes) => box.admin.patch(MachineDeployments, deployment, changes);
    async function run(replicas, template = {}) {
      await patch({ spec: { replicas, template } });
      await expect.poll(phases).toEqual(Array(replicas).fill("Running"));
      return machines();
    }
    const ref = { name, namespace: deployment.metadata.namespace };
    return { expect, name, ref, machines, phases, patch, run };
  }
  const nodeOf = (machine) => box.admin.find(Nodes, { name: machine.status.nodeRef.name });
  const annotate = (machine, key) =>
    box.admin.patch(ClusterMachines, machine, { metadata: { annotations: { [key]: "true" } } });
  const draining = async (machine) =>
    findCondition((await box.admin.get(ClusterMachines, machine)).status.conditions, "Deleting");

  it.concurrent("makes the Node of the template that is named, with only some of the Machine's labels", async (context) => {
    const { expect, name, ref, run } = await newDeployment(context, { zone: "us-east-1c" });
    const instance = { instanceType: "m5.4xlarge", spotMarketOptions: {} };
    const copy = { metadata: { ...ref, name: `${name}-copy` }, spec: { template: { spec: instance } } };
    await box.admin.create(AwsMachineTemplates, copy);
    const metadata = { labels: { team: "a", "node.cluster.x-k8s.io/team": "a" } };
    const [machine] = await run(1, { metadata, spec: { infrastructureRef: { name: copy.metadata.name } } });
    await expect
      .poll(() => nodeOf(machine))
      .toMatchObject({
        metadata: {
          annotations: { "cluster.x-k8s.io/machine": machine.metadata.name },
          labels: {
            "node.kubernetes.io/instance-type": "m5.4xlarge",
            "topology.kubernetes.io/zone": "us-east-1c",
            "node-role.kubernetes.io/worker": "",
            "node.cluster.x-k8s.io/team": "a",
            "cluster.x-k8s.io/interruptible": "",
          },
        },
        status: { allocatable: { cpu: "16", pods: "110" } },
      });
    expect((await nodeOf(machine)).metadata.labels.team).toBeUndefined();
  });

  it.concurrent("taints from kubeadm and the template, and restores only a taint that propagates always", async (context) => {
    const { expect, ref, run } = await newDeployment(context);
    const taint = (key, more = {}) => ({ key, value: "born", effect: "NoSchedule", ...more });
    const joinConfiguration = { nodeRegistration: { taints: [taint("kubeadm")] } };
    await box.admin.patch(KubeadmConfigTemplates, ref, { spec: { template: { spec: { joinConfiguration } } } });
    const taints = [taint("always", { propagation: "Always" }), taint("once", { propagation: "OnInitialization" })];
    const [machine] = await run(1, { spec: { taints } });
    const seen = async () => (await nodeOf(machine)).spec.taints.map(({ key, value }) => `${key}=${value}`).sort();
    await expect.poll(seen).toEqual(["always=born", "kubeadm=born", "once=born"]);
    const changed = [taint("always", { value: "changed" }), taint("once", { value: "changed" })];
    await box.admin.patch(Nodes, await nodeOf(machine), { spec: { taints: changed } });
    await expect.poll(seen).toEqual(["always=born", "once=changed"]);
  });

  it.concurrent("takes the annotated Machine first, and passes new template labels to those that exist", async (context) => {
    const { expect, machines, patch, run } = await newDeployment(context);
    const [kept, victim] = await run(2);
    await annotate(victim, "cluster.x-k8s.io/delete-machine");
    // Cluster API chooses from its cache. Having labelled the Machine, it has seen the annotation too.
    await patch({ spec: { template: { metadata: { labels: { late: "yes" } } } } });
    await expect.poll(machines).toMatchObject(Array(2).fill({ metadata: { labels: { late: "yes" } } }));
    await patch({ spec: { replicas: 1 } });
    await expect.poll(machines).toMatchObject([{ metadata: { name: kept.metadata.name } }]);
    expect(await nodeOf(victim)).toBeUndefined();
  });

  it.concurrent("adopts a Machine that has lost its owner, and makes no other", async (context) => {
    const { expect, machines, run } = await newDeployment(context);
    const [machine] = await run(1);
    const { name, ownerReferences } = machine.metadata;
    for (let times = 0; times < 10; times++) {
      await box.admin.patch(ClusterMachines, machine, { metadata: { ownerReferences: [] } });
      await expect.poll(machines).toMatchObject([{ metadata: { name, ownerReferences } }]);
    }
  });

  it.concurrent("leaves a sold-out Machine in Provisioning, with the provider's words", async (context) => {
    const { expect, name, machines, patch } = await newDeployment(context);
    box.clusterApi.setSoldOut(name, true);
    await patch({ spec: { replicas: 1 } });
    const seen = async () =>
      (await machines()).map(({ status }) => [status?.phase, findCondition(status?.conditions, "InfrastructureReady")]);
    const message = expect.stringContaining("InsufficientInstanceCapacity");
    await expect
      .poll(seen)
      .toMatchObject([["Provisioning", { status: "False", reason: "InstanceProvisionFailed", message }]]);
  });

  it.concurrent("does not scale a paused deployment", async (context) => {
    const [paused, other] = [await newDeployment(context), await newDeployment(context)];
    await paused.patch({ metadata: { annotations: { "cluster.x-k8s.io/paused": "" } }, spec: { replicas: 1 } });
    await other.run(1);
    context.expect(await paused.machines()).toEqual([]);
    await paused.patch({ metadata: { annotations: { "cluster.x-k8s.io/paused": null } } });
    await context.expect.poll(paused.phases).toEqual(["Running"]);
  });

  it.concurrent("keeps a deleted deployment while a budget blocks the drain, until the Machine is excused", async (context) => {
    const { expect, ref, run } = await newDeployment(context);
    const [machine] = await run(1);
    await protectedPod(box, context, machine.status.nodeRef.name);
    await box.admin.delete(MachineDeployments, ref, { propagationPolicy: "Background" });
    await expect
      .poll(() => draining(machine))
      .toMatchObject({ reason: "DrainingNode", message: expect.stringContaining("disruption budget") });
    expect((await nodeOf(machine)).spec.unschedulable).toBe(true);
    expect(await box.admin.find(MachineDeployments, ref)).toBeDefined();
    await annotate(machine, "machine.cluster.x-k8s.io/exclude-node-draining");
    await expect.poll(() => box.admin.find(MachineDeployments, ref)).toBeUndefined();
    expect(await nodeOf(machine)).toBeUndefined();
  });

  it.concurrent("loses the instance before the drain in a foreground deletion", async (context) => {
    const { expect, run } = await newDeployment(context);
    const [machine] = await run(1);
    const pod = await protectedPod(box, context, machine.status.nodeRef.name);
    // Deleting the deployment does this only if the garbage collector reaches the Machine before Cluster API does.
    await box.admin.delete(ClusterMachines, machine, { propagationPolicy: "Foreground" });
    await expect.poll(() => nodeOf(machine)).toBeUndefined();
    expect((await box.admin.get(Pods, pod)).metadata.deletionTimestamp).toBeUndefined();
    await expect.poll(() => box.admin.find(ClusterMachines, machine)).toBeUndefined();
  });
});
