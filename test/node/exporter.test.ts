import { expect, it } from "vitest";
import { Nodes } from "../../src/api/core.js";
import { NumaResourcesOperators } from "../../src/api/numa.js";
import { Pods } from "../../src/api/pod.js";
import { NodeResourceTopologies } from "../../src/api/topology.js";
import { DaemonSets } from "../../src/api/workloads.js";
import { isConditionTrue } from "../../src/kube/conditions.js";
import { BUSYBOX_IMAGE } from "./support/images.js";
import { NODE_NAME, OPERATOR_NAMESPACE, useRealNode } from "./support/real-node.js";

const node = useRealNode();
const slowly = { timeout: 120_000, interval: 250 };

it("runs the exporter's DaemonSet on a real kubelet, where an exclusive CPU lowers available by one", async () => {
  const nodeGroups = [{ poolName: "numa", config: { infoRefreshMode: "PeriodicAndEvents", infoRefreshPeriod: "2s" } }];
  const resource = await node.admin.create(NumaResourcesOperators, {
    metadata: { name: "numaresourcesoperator" },
    spec: { nodeGroups },
  });

  // This node has no pod network. The operator keeps a field that it does not set, and the node joins the pool after.
  const daemonSet = { name: "numaresourcesoperator-numa", namespace: OPERATOR_NAMESPACE };
  const spec = { template: { spec: { hostNetwork: true } } };
  await expect.poll(() => node.admin.patch(DaemonSets, daemonSet, { spec }), slowly).toBeDefined();
  await node.admin.patch(Nodes, { name: NODE_NAME }, { metadata: { labels: { "node-role.kubernetes.io/numa": "" } } });

  // Its pod is ready only once the exporter has set both readiness gates.
  await expect.poll(async () => (await node.admin.get(DaemonSets, daemonSet)).status.numberReady, slowly).toBe(1);
  await expect
    .poll(async () =>
      isConditionTrue((await node.admin.get(NumaResourcesOperators, resource)).status.conditions, "Available"),
    )
    .toBe(true);
  const topology = () => node.admin.get(NodeResourceTopologies, { name: NODE_NAME });
  const freeCpus = async () =>
    (await topology()).zones
      .flatMap(({ resources }) => resources)
      .reduce((total, { name, available }) => total + (name === "cpu" ? Number(available) : 0), 0);
  expect((await topology()).attributes[0]).toEqual({ name: "topologyManagerPolicy", value: "single-numa-node" });
  const before = await freeCpus();
  expect(before).toBeGreaterThan(0);

  const containers = [{ name: "pinned", image: BUSYBOX_IMAGE, resources: { limits: { cpu: 1, memory: "32Mi" } } }];
  const pod = await node.admin.create(Pods, {
    metadata: { name: "pinned", namespace: OPERATOR_NAMESPACE },
    spec: { nodeName: NODE_NAME, hostNetwork: true, terminationGracePeriodSeconds: 0, containers },
  });
  await expect.poll(freeCpus, slowly).toBe(before - 1);
  await node.admin.delete(Pods, pod);
  await expect.poll(freeCpus, slowly).toBe(before);
});
