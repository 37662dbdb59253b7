import { expect, it } from "vitest";
import { CoreEvents, Nodes } from "../../../src/api/core.js";
import { KubeletConfigs, MachineConfigPools, MachineConfigs } from "../../../src/api/machine-config.js";
import { NumaResourcesOperators } from "../../../src/api/numa.js";
import { DaemonSets } from "../../../src/api/workloads.js";
import { controllerReference } from "../../../src/kube/objects.js";
import { useSandbox } from "../../support/index.js";
import { namespace, numaAdmin, singleton } from "./fixtures.js";

const box = useSandbox({ parts: ["numa"] });
const numa = numaAdmin(box);
const groups = (...names) => ({ nodeGroups: names.map((poolName) => ({ poolName })) });
const TUNED = { matchLabels: { tuned: "yes" } };
const DEFAULTS = {
  podsFingerprinting: "EnabledExclusiveResources",
  infoRefreshMode: "Periodic",
  infoRefreshPeriod: "10s",
  infoRefreshPause: "Disabled",
};
const reasonsOfEvents = async () =>
  (await box.admin.list(CoreEvents, { namespace: "default" })).map(({ reason }) => reason);
const argsOf = async (pool) => (await numa.daemonSet(pool)).spec.template.spec.containers[0].args;

it("runs the exporter in a selected pool, and keeps it when the pool is named instead", async () => {
  await numa.set({
    nodeGroups: [
      { machineConfigPoolSelector: { matchLabels: { "pools.operator.machineconfiguration.openshift.io/worker": "" } } },
    ],
  });
  await numa.available();
  const before = await numa.daemonSet("worker");
  expect(before.status.numberReady).toBeGreaterThan(0);
  expect(before.spec.template.metadata.annotations["openshift.io/required-scc"]).toBe("resource-topology-exporter-v2");
  expect(await numa.status()).toMatchObject({
    daemonsets: [numa.inPool("worker")],
    machineconfigpools: [{ name: "worker", config: DEFAULTS }],
    nodeGroups: [{ selector: "worker", daemonsets: numa.inPool("worker"), config: DEFAULTS }],
    relatedObjects: { length: 5 },
  });
  await numa.set(groups("worker"));
  await numa.available();
  expect((await numa.daemonSet("worker")).metadata).toMatchObject({ uid: before.metadata.uid, generation: 1 });
});

it("refuses another name in v1, and reports it through v1alpha1", async () => {
  const other = { metadata: { name: "other" }, spec: {} };
  await expect(box.admin.create(NumaResourcesOperators, other)).rejects.toThrow("name must be");
  await box.admin.create({ ...NumaResourcesOperators, apiVersion: "nodetopology.openshift.io/v1alpha1" }, other);
  await expect
    .poll(async () => (await box.admin.get(NumaResourcesOperators, other)).status?.conditions)
    .toContainEqual(
      expect.objectContaining({
        type: "Degraded",
        status: "True",
        reason: "IncorrectNUMAResourcesOperatorResourceName",
      }),
    );
});

it("is Degraded until a missing pool appears, and touches nothing when it turns invalid", async () => {
  await numa.set(groups("late"));
  await expect.poll(numa.state).toBe("Degraded: ValidationErrorUnderNodeGroups");
  expect(await numa.pools()).toEqual([]);
  const matchExpressions = [{ key: "size", operator: "In", values: ["big"] }];
  await numa.addPool("late", { nodeSelector: { matchExpressions } });
  await numa.available();
  const { nodeAffinity } = (await numa.daemonSet("late")).spec.template.spec.affinity;
  expect(nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([{ matchExpressions }]);
  await numa.set({ nodeGroups: [{}] });
  await expect.poll(numa.state).toBe("Degraded: ValidationErrorUnderNodeGroups");
  expect(await numa.pools()).toEqual(["late"]);
});

it("deploys every pool that a selector matches, a paused one too, with a warning", async () => {
  await Promise.all([numa.addPool("a"), numa.addPool("b", { paused: true })]);
  await numa.set({ nodeGroups: [{ machineConfigPoolSelector: TUNED }] });
  await numa.available();
  const { nodeGroups, conditions } = await numa.status();
  expect(nodeGroups.map(({ selector }) => selector)).toEqual(["a", "b"]);
  expect(conditions).toContainEqual(
    expect.objectContaining({ type: "MachineConfigPoolPaused", status: "True", message: "Paused: b" }),
  );
  await expect.poll(reasonsOfEvents).toContain("MultiplePoolsPerGroup");
});

it("lists only ready DaemonSets, and no node group, while one is not", async () => {
  box.kubelets.setPods({ namespace }, "unready");
  await numa.addPool("empty");
  await numa.set(groups("worker", "empty"));
  await expect.poll(async () => (await numa.daemonSet("worker"))?.status.desiredNumberScheduled).toBeGreaterThan(0);
  await expect.poll(async () => (await numa.status()).daemonsets).toEqual([numa.inPool("empty")]);
  expect([await numa.state(), (await numa.status()).nodeGroups]).toEqual([
    "Progressing: DaemonSetIsUpdating",
    undefined,
  ]);
});

it("is Degraded while taints keep the exporter off all of a pool's nodes", async ({ onTestFinished }) => {
  const taints = [{ key: "reserved", effect: "NoSchedule" }];
  const node = await box.admin.create(Nodes, {
    metadata: { name: "tainted", labels: { set: "apart" } },
    spec: { taints },
  });
  onTestFinished(async () => void (await box.admin.delete(Nodes, node)));
  await numa.addPool("apart", { nodeSelector: { matchLabels: { set: "apart" } } });
  await numa.set(groups("apart"));
  await expect.poll(numa.state).toBe("Degraded: NodesNotTolerated");
  expect(JSON.stringify(await numa.status())).toContain("no exporter on 1 of 1 nodes");

  const usual = ["nvidia.com/gpu", "slipway.dev/owner"].map((key) => ({ key, value: "x", effect: "NoSchedule" }));
  await box.admin.patch(Nodes, node, { spec: { taints: usual } });
  await expect.poll(async () => (await numa.daemonSet("apart")).status.desiredNumberScheduled).toBe(1);
});

it("names a node that two pools share", async () => {
  await numa.addPool("twin", { nodeSelector: { matchLabels: { "kubernetes.io/hostname": "worker-0" } } });
  await numa.set(groups("worker", "twin"));
  await expect.poll(async () => JSON.stringify(await numa.status())).toContain("Node worker-0 is in two pools");
});

it("writes only the pool that changed, leaves no argument behind, and repairs", async () => {
  await Promise.all([numa.addPool("a"), numa.addPool("b")]);
  await numa.set(groups("a", "b"));
  await numa.available();
  const [untouched, args] = [await numa.daemonSet("b"), await argsOf("a")];
  await numa.set({ nodeGroups: [{ poolName: "a", config: { infoRefreshPause: "Enabled" } }, { poolName: "b" }] });
  await expect.poll(() => argsOf("a")).toContain("--no-publish");
  await numa.set(groups("a", "b"));
  await expect.poll(() => argsOf("a")).toEqual(args);
  await box.admin.delete(DaemonSets, numa.inPool("a"));
  await expect.poll(numa.pools).toEqual(["a", "b"]);
  expect(await numa.daemonSet("b")).toEqual(untouched);
});

it("removes a dropped pool's objects and status, but no DaemonSet of another's", async () => {
  await Promise.all([numa.addPool("a"), numa.addPool("b")]);
  await numa.set(groups("a", "b"));
  await numa.available();
  await box.admin.create(DaemonSets, { metadata: numa.inPool("foreign"), spec: (await numa.daemonSet("a")).spec });
  await numa.set(groups("b"));
  await numa.available();
  expect([await numa.pools(), await numa.config("a"), (await numa.status()).nodeGroups.length]).toEqual([
    ["b", "foreign"],
    undefined,
    1,
  ]);
  await numa.set(groups());
  await numa.available();
  expect([Object.keys(await numa.status()), await numa.pools()]).toEqual([["conditions"], ["foreign"]]);
});

it("keeps each pool's ConfigMap and hash current", async () => {
  await Promise.all([numa.addPool("a"), numa.addPool("b")]);
  await numa.set(groups("a", "b"));
  await expect
    .poll(() => numa.config("b"))
    .toEqual({ kubelet: { topologyManagerPolicy: "none", topologyManagerScope: "container" } });
  await numa.available();
  const hash = async () => (await numa.daemonSet("a")).spec.template.metadata.annotations["configmap.hash"];
  const before = await hash();
  const kubeletConfig = { topologyManagerPolicy: "single-numa-node", topologyManagerScope: "pod" };
  await box.admin.create(KubeletConfigs, {
    metadata: { name: "tuning" },
    spec: { machineConfigPoolSelector: TUNED, kubeletConfig },
  });
  await numa.set({ ...groups("a", "b"), podExcludes: [{ namespace: "ns", name: "x-*" }] });
  for (const pool of "ab") {
    await expect
      .poll(() => numa.config(pool))
      .toEqual({ kubelet: kubeletConfig, podExclude: [{ namespacePattern: "ns", namePattern: "x-*" }] });
  }
  await expect.poll(hash).not.toBe(before);
});

it("writes nothing while paused, then adopts upstream's DaemonSet in place", async () => {
  await numa.addPool("a");
  const resource = await numa.set(groups("a"), { "config.numa-operator.openshift.io/pause-reconciliation": "enabled" });
  const labels = { name: "resource-topology" };
  const containers = ["resource-topology-exporter", "shared-pool-container"].map((name) => ({
    name,
    image: "old",
    command: ["/bin/old"],
  }));
  const old = await box.admin.create(DaemonSets, {
    metadata: { ...numa.inPool("a"), ownerReferences: [controllerReference(resource)] },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { nodeSelector: { pool: "a" }, containers } },
    },
  });
  await expect.poll(async () => (await numa.daemonSet("a")).status.observedGeneration).toBe(1);
  expect([await numa.status(), await numa.config("a")]).toEqual([undefined, undefined]);

  await numa.set(groups("a"));
  await numa.available();
  const adopted = await numa.daemonSet("a");
  expect(adopted.metadata.uid).toBe(old.metadata.uid);
  expect(adopted.spec.template.spec.containers.map(({ image, command }) => [image, command])).toEqual([
    ["slipway:sandbox", undefined],
  ]);
});

it("keeps an old MachineConfig until an admin opts in, then waits for that pool alone", async () => {
  const name = "51-numaresourcesoperator-a";
  await Promise.all([numa.addPool("a"), numa.addPool("b")]);
  const render = (source) =>
    box.admin.patch(
      MachineConfigPools,
      { name: "a" },
      { status: { configuration: { source } } },
      { subresource: "status" },
    );
  await render([{ name }]);
  const resource = await numa.set(groups());
  await box.admin.create(MachineConfigs, { metadata: { name, ownerReferences: [controllerReference(resource)] } });
  await numa.set({
    nodeGroups: [{ poolName: "a", annotations: { "config.node.openshift-kni.io/selinux-policy": "custom" } }],
  });
  await numa.available();
  expect((await numa.daemonSet("a")).spec.template.spec.containers[0].securityContext.seLinuxOptions.type).toBe(
    "rte.process",
  );
  await numa.set(groups("a"));
  await numa.available();
  await expect.poll(reasonsOfEvents).toContain("OldMachineConfigKept");
  expect(await box.admin.find(MachineConfigs, { name })).toBeDefined();

  await box.deploy({ parts: ["numa"], settings: { numa: { removeOldMachineConfigs: true } } });
  await box.admin.patch(NumaResourcesOperators, singleton, { spec: groups("a", "b") });
  await expect.poll(numa.state).toBe("Progressing: MachineConfigPoolIsUpdating");
  expect([await box.admin.find(MachineConfigs, { name }), await numa.pools()]).toEqual([undefined, ["a", "b"]]);
  await render([]);
  await numa.available();
});
