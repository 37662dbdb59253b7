import { it } from "vitest";
import { MachineSets, Machines } from "../../src/api/machine-api.js";
import { describeWithPeers, MACHINESET, uniqueName, useSandbox } from "../support/index.js";
import { SIZE } from "./support.js";

describeWithPeers("the MachineSet controller", [MACHINESET], (peers) => {
  const box = useSandbox({ peers, parts: [] });

  async function newSet({ expect, onTestFinished }, replicas, behaviour = {}) {
    const name = uniqueName("set");
    box.cloud.set(name, behaviour);
    const create = () => box.cloud.addMachineSet(name, name, SIZE);
    const set = await create();
    const machines = () =>
      box.admin.list(Machines, { labelSelector: `machine.openshift.io/cluster-api-machineset=${name}` });
    onTestFinished(async () => {
      await box.admin.delete(MachineSets, set.metadata);
      for (const machine of await machines()) await box.admin.delete(Machines, machine);
    });
    const scale = (count) => box.admin.patch(MachineSets, set.metadata, { spec: { replicas: count } });
    const phases = async () => (await machines()).map(({ status }) => status?.phase);
    await scale(replicas);
    await expect.poll(phases).toEqual(Array(replicas).fill(behaviour.stockOut ? "Failed" : "Running"));
    const names = async () => (await machines()).map(({ metadata }) => metadata.name);
    return { expect, set, create, machines, names, phases, scale };
  }

  it.concurrent("counts the fully labelled, takes the annotated Machine first, and all at zero", async (context) => {
    const { expect, set, machines, names, scale } = await newSet(context, 3);
    const status = async () => (await box.admin.get(MachineSets, set)).status;
    await expect.poll(status).toMatchObject({ replicas: 3, fullyLabeledReplicas: 3 });
    const [first, victim, last] = await machines();
    const annotations = { "machine.openshift.io/delete-machine": "true" };
    const labels = { "machine.openshift.io/cluster-api-machine-role": null };
    await box.admin.patch(Machines, victim, { metadata: { annotations, labels } });
    await expect.poll(status).toMatchObject({ replicas: 3, fullyLabeledReplicas: 2 });
    await scale(2);
    await expect.poll(names).toEqual([first.metadata.name, last.metadata.name]);
    await scale(0);
    await expect.poll(names).toEqual([]);
  });

  it.concurrent("replaces a deleted Machine from the template as it now is", async (context) => {
    const { expect, set, machines } = await newSet(context, 2);
    const taints = [{ key: "late", effect: "NoSchedule" }];
    await box.admin.patch(MachineSets, set, { spec: { template: { spec: { taints } } } });
    await expect
      .poll(async () => (await box.admin.get(MachineSets, set)).status)
      .toMatchObject({ observedGeneration: 3 });
    await box.admin.delete(Machines, (await machines())[0]);
    await expect
      .poll(async () => (await machines()).map(({ spec }) => spec.taints).sort())
      .toEqual([taints, undefined]);
  });

  it.concurrent("counts a failed Machine as a replica, and takes it first", async (context) => {
    const { expect, set, phases, scale } = await newSet(context, 1, { stockOut: "failed" });
    box.cloud.set(set.metadata.name, {});
    await scale(2);
    await expect.poll(async () => (await phases()).sort()).toEqual(["Failed", "Running"]);
    await scale(1);
    await expect.poll(phases).toEqual(["Running"]);
  });

  it.concurrent("leaves orphaned Machines running, for a set with their labels to adopt", async (context) => {
    const { expect, set, create, machines } = await newSet(context, 1);
    await box.admin.delete(MachineSets, set, { propagationPolicy: "Orphan" });
    await expect.poll(() => box.admin.find(MachineSets, set)).toBeUndefined();
    const [{ metadata, status }] = await machines();
    expect([metadata.ownerReferences, metadata.deletionTimestamp, status.phase]).toEqual([
      undefined,
      undefined,
      "Running",
    ]);
    // The new set is at zero, so adopting the Machine is the end of it.
    await create();
    await expect.poll(machines).toEqual([]);
  });

  it.concurrent("is gone at once when deleted, while its Machines still drain", async (context) => {
    const { expect, set, phases } = await newSet(context, 1);
    box.cloud.set(set.metadata.name, { blockDrain: true });
    await box.admin.delete(MachineSets, set, { propagationPolicy: "Background" });
    await expect.poll(phases).toEqual(["Deleting"]);
    expect(await box.admin.find(MachineSets, set)).toBeUndefined();
    box.cloud.set(set.metadata.name, {});
    await expect.poll(phases).toEqual([]);
  });
});
