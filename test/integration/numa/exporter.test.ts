import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, it } from "vitest";
import { Nodes } from "../../../src/api/core.js";
import { Pods } from "../../../src/api/pod.js";
import { NodeResourceTopologies } from "../../../src/api/topology.js";
import { toYaml } from "../../../src/support/documents.js";
import { fakeNode, inZone } from "../../support/fake-node.js";
import { runCli, scratchDirectory, uniqueName, useSandbox } from "../../support/index.js";
import { namespace } from "./fixtures.js";

const box = useSandbox({ parts: ["numa"] });
let kubeconfig;
beforeAll(async () => {
  kubeconfig = await box.writeKubeconfig("rte", { serviceAccount: { name: "rte", namespace } });
});

/** The built exporter, under its shipped RBAC, on a new node. */
async function exporterOn(context, zoneIds, { flags = [], config = {}, before = (_name) => {} } = {}) {
  const directory = scratchDirectory();
  const node = await fakeNode(directory, zoneIds);
  const name = uniqueName("numa");
  await box.kubelets.addNode({ name, cpu: 8, memoryMb: 16_384, taints: [{ key: "numa", effect: "NoSchedule" }] });
  const addPod = (metadata) =>
    box.admin.create(Pods, { metadata, spec: { nodeName: name, containers: [{ name: "c", image: "none" }] } });
  const own = await addPod({ name, namespace });
  await before(name);
  writeFileSync(join(directory, "config.yaml"), toYaml(config));
  const args = [
    "numa",
    "export",
    ...node.flags,
    `--config=${directory}/config.yaml`,
    "--sleep-interval=200ms",
    "-v=2",
    ...flags,
  ];
  const running = runCli(args, {
    kubeconfig,
    env: { NODE_NAME: name, REFERENCE_NAMESPACE: namespace, REFERENCE_POD_NAME: name },
  });
  context.onTestFinished(async () => {
    running.child.kill();
    const { code } = await running;
    node.stop();
    await Promise.all([box.admin.delete(Pods, own, { gracePeriodSeconds: 0 }), box.admin.delete(Nodes, { name })]);
    context.expect(code).toBe(0);
  });
  const topology = () => box.admin.find(NodeResourceTopologies, { name });
  return {
    ...{ node, name, topology, addPod, log: () => running.output.stderr },
    resource: async (zone, wanted) =>
      (await topology())?.zones[zone]?.resources.find((resource) => resource.name === wanted),
    scans: (count) => context.expect.poll(() => node.lists).toBeGreaterThan(node.lists + count),
  };
}

const pinned = (podNamespace, name, cpuIds) => ({
  namespace: podNamespace,
  name,
  containers: [{ name: "c", cpuIds, claims: ["ignored"] }],
});

describe.concurrent("the exporter", () => {
  it.for([[[0]], [[0, 2]], [[0, 1, 2, 3, 4, 5, 10, 11]]])(
    "publishes the zones %j, and then writes nothing",
    async ([ids], context) => {
      const { expect } = context;
      const { node, topology, resource, scans } = await exporterOn(context, ids);
      node.pods = [pinned("ns", "a", [2, 3, 4, 5])];
      await expect
        .poll(() => resource(0, "cpu"))
        .toEqual({ name: "cpu", capacity: "8", allocatable: "6", available: "2" });
      const published = await topology();
      expect(published.zones.map(({ name }) => name)).toEqual(ids.map((id) => `node-${id}`));
      expect(published.zones.at(-1).costs.at(-1)).toEqual({ name: `node-${ids.at(-1)}`, value: 10 });
      expect(published.zones[0].resources.map(({ name, capacity }) => `${name} ${capacity}`)).toEqual([
        "cpu 8",
        "hugepages-2Mi 8388608",
        "memory 17179869184",
        "nvidia.com/gpu 1",
      ]);
      await scans(2);
      expect(await topology()).toEqual(published);
    },
  );

  it("fingerprints all pods but the excluded and the ended, and sees a late device", async (context) => {
    const { expect } = context;
    const config = {
      kubelet: { topologyManagerPolicy: "single-numa-node" },
      podExclude: [{ namespacePattern: "ns*", namePattern: "skip-?" }],
    };
    const { node, name, topology, resource, addPod } = await exporterOn(context, [0], {
      config,
      flags: ["--pods-fingerprint-method=all"],
    });
    const tenant = await box.tenant(context);
    await addPod({
      name: "done",
      namespace: tenant.namespace,
      annotations: { "sandbox.slipway.dev/state": "succeeded" },
    });
    const five = ["ns1/n1", "ns1/n2", "ns2/n1", "ns3/n1", "ns3/n2"].map((key) => pinned(...key.split("/"), []));
    node.pods = [...five, pinned("ns1", "skip-1", [2]), pinned(tenant.namespace, "done", [3])];
    node.allocatable.devices.push({ resourceName: "a.test/late", deviceIds: ["x", "y"], topology: inZone(0) });
    await expect.poll(topology).toMatchObject({
      metadata: {
        annotations: { "topology.node.k8s.io/fingerprint": "pfp0v001b92008c14168b3a6" },
        ownerReferences: [{ kind: "Node", name }],
      },
      attributes: ["single-numa-node", "container", "pfp0v001b92008c14168b3a6", "all"].map((value) => ({ value })),
    });
    expect([(await resource(0, "cpu")).available, (await resource(0, "a.test/late")).available]).toEqual(["6", "2"]);
  });

  it("keeps the topology through a kubelet restart and odd input, and loses it with its Node", async (context) => {
    const { expect } = context;
    const { node, name, topology, resource, log } = await exporterOn(context, [0]);
    await expect.poll(topology).toBeDefined();
    const good = await topology();
    const offer = node.allocatable;
    const troubles = [
      [() => node.stop(), "call failed", () => node.start()],
      [() => node.faults.push({ code: 8 }, { code: 8 }, Buffer.from([0x0a, 0x7f])), "parsing error", () => {}],
      [() => node.write(0, "cpulist", "many"), "not a range of CPUs", () => node.write(0, "cpulist", "0-7")],
      [
        () => Object.assign(node, { allocatable: {} }),
        "suddenly offers nothing",
        () => Object.assign(node, { allocatable: offer }),
      ],
    ];
    for (const [begin, message, end] of troubles) {
      begin();
      await expect.poll(log).toContain(message);
      expect(await topology()).toEqual(good);
      await end();
    }
    node.write(0, "distance", "10 20 30");
    node.pods = [pinned("ns", "a", [2])];
    await expect.poll(() => resource(0, "cpu")).toMatchObject({ available: "5" });
    await expect.poll(log).toContain("cannot understand");
    await box.admin.delete(Nodes, { name });
    await expect.poll(topology, { timeout: 60_000 }).toBeUndefined();
  });

  it("in Events mode scans when a pod comes, and adopts upstream's topology", async (context) => {
    const { expect } = context;
    const before = (name) => box.admin.create(NodeResourceTopologies, { metadata: { name }, zones: [] });
    const { node, topology, resource, addPod } = await exporterOn(context, [0], {
      before,
      flags: ["--refresh-mode=Events"],
    });
    await expect.poll(() => resource(0, "cpu")).toMatchObject({ available: "6" });
    node.pods = [pinned("ns", "a", [2])];
    await addPod({ name: "new", namespace: (await box.tenant(context)).namespace });
    await expect.poll(() => resource(0, "cpu")).toMatchObject({ available: "5" });
    expect((await topology()).metadata.annotations["k8stopoawareschedwg/rte-update"]).toBe("reactive");
  });

  it("scans but never writes when paused", async (context) => {
    const { topology, scans } = await exporterOn(context, [0], { flags: ["--no-publish"] });
    await scans(2);
    context.expect(await topology()).toBeUndefined();
  });
});
