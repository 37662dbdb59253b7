import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { it } from "vitest";
import { Pods } from "../../src/api/pod.js";
import { NodeResourceTopologies } from "../../src/api/topology.js";
import { POD_STATE_ANNOTATION } from "../../src/sandbox/stand-ins/kubelets.js";
import { fakeNode } from "../support/fake-node.js";
import { describeWithPeers, runCli, scratchDirectory, useSandbox } from "../support/index.js";
import { NUMA_SCHEDULER } from "../support/peers/numa-scheduler.js";
import { startPeer } from "../support/peers/peer.js";

describeWithPeers("the exporter's fingerprint", [NUMA_SCHEDULER], () => {
  const box = useSandbox({ parts: ["numa"], platform: "kubernetes", dedicated: true });

  it("frees the scheduler's reservation on a node with a finished pod", async (context) => {
    const { expect } = context;
    const { namespace } = await box.tenant(context);
    const directory = scratchDirectory();
    const node = await fakeNode(directory, [0, 1]);
    await box.kubelets.addNode({ name: "zoned", cpu: 16, memoryMb: 32_768, labels: { zoned: "yes" } });
    const config = join(directory, "kubelet.yaml");
    writeFileSync(config, "topologyManagerPolicy: single-numa-node");
    const flags = ["--node=zoned", "--sleep-interval=500ms", `--kubelet-config-file=${config}`, ...node.flags];
    const exporter = runCli(["numa", "export", ...flags], { kubeconfig: box.adminKubeconfig });
    context.onTestFinished(async () => {
      exporter.child.kill();
      await exporter;
      node.stop();
    });
    await expect.poll(() => box.admin.find(NodeResourceTopologies, { name: "zoned" })).toBeDefined();
    // The operator restarts the scheduler for each new topology, because it reads them only as it starts.
    const scheduler = await startPeer(NUMA_SCHEDULER, box.sandbox);
    context.onTestFinished(async () => void (await scheduler.kill()));

    const add = (name, cpu, annotations = {}) =>
      box.admin.create(Pods, {
        metadata: { name, namespace, annotations },
        spec: {
          schedulerName: "topo-aware-scheduler",
          nodeSelector: { zoned: "yes" },
          restartPolicy: "Never",
          containers: [{ name: "c", image: "none", resources: { limits: { cpu, memory: "1Gi" } } }],
        },
      });
    const phaseOf = (name) => async () => (await box.admin.get(Pods, { name, namespace })).status.phase;
    await add("done", 1, { [POD_STATE_ANNOTATION]: "succeeded" });
    await expect.poll(phaseOf("done")).toBe("Succeeded");
    await add("first", 4);
    await expect.poll(phaseOf("first")).toBe("Running");

    // Until the fingerprints agree, the scheduler takes the first pod's CPUs from both zones, which have 6 each.
    await add("second", 4);
    await expect
      .poll(async () => (await box.admin.get(Pods, { name: "second", namespace })).status.conditions?.[0]?.message)
      .toContain("cannot align");
    node.pods = [{ namespace, name: "first", containers: [{ name: "c", cpuIds: [2, 3, 4, 5] }] }];
    // The scheduler tries a pod again only at an event, and its own resync is none.
    let attempt = 0;
    const retry = async () => {
      await box.admin.patch(
        NodeResourceTopologies,
        { name: "zoned" },
        { metadata: { labels: { attempt: String(++attempt) } } },
      );
      return phaseOf("second")();
    };
    await expect.poll(retry, { interval: 1000 }).toBe("Running");
  });
});
