import { describe, expect, it, vi } from "vitest";
import { ConfigMaps, Namespaces } from "../../../src/api/core.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { NumaResourcesSchedulers } from "../../../src/api/numa.js";
import { Infrastructures } from "../../../src/api/openshift.js";
import { userMay } from "../../../src/api/rbac.js";
import { NodeResourceTopologies } from "../../../src/api/topology.js";
import { Deployments } from "../../../src/api/workloads.js";
import { serves } from "../../../src/kube/discovery.js";
import { scan } from "../../../src/numa/exporter/scan.js";
import { parseDocuments, toYaml } from "../../../src/support/documents.js";
import { fakeNode } from "../../support/fake-node.js";
import { valuesFile } from "../../support/helm.js";
import { scratchDirectory, useSandbox } from "../../support/index.js";
import { namespace, numaAdmin } from "./fixtures.js";

describe("on HyperShift", () => {
  const box = useSandbox({ parts: ["numa"] });
  const numa = numaAdmin(box);

  it("selects by node pool, and reads the mirrored KubeletConfig", async (context) => {
    const host = (controlPlaneTopology) =>
      box.admin.patch(
        Infrastructures,
        { name: "cluster" },
        { status: { controlPlaneTopology } },
        { subresource: "status" },
      );
    await host("External");
    context.onTestFinished(() => host("HighlyAvailable"));
    await box.admin.apply(Namespaces, { metadata: { name: "openshift-config-managed" } });
    const ofPool = { "hypershift.openshift.io/nodePool": "gpu" };
    await box.admin.apply(ConfigMaps, {
      metadata: {
        name: "tuning",
        namespace: "openshift-config-managed",
        labels: { ...ofPool, "hypershift.openshift.io/kubeletconfig-config": "true" },
      },
      data: { config: toYaml({ spec: { kubeletConfig: { topologyManagerPolicy: "restricted" } } }) },
    });
    await numa.set({ nodeGroups: [{ poolName: "gpu" }] });
    await numa.available();
    expect((await numa.daemonSet("gpu")).spec.template.spec.nodeSelector).toEqual(ofPool);
    await expect.poll(async () => (await numa.config("gpu")).kubelet.topologyManagerPolicy).toBe("restricted");
    expect((await numa.status()).machineconfigpools).toBeUndefined();
  });
});

describe("on plain Kubernetes", () => {
  const box = useSandbox({ parts: ["numa"], platform: "kubernetes" });
  const numa = numaAdmin(box);

  it("selects by role, asks the kubelet, and installs the topology API if it is missing", async () => {
    await box.admin.delete(CustomResourceDefinitions, { name: "noderesourcetopologies.topology.node.k8s.io" });
    await expect.poll(() => serves(box.admin, NodeResourceTopologies)).toBe(false);
    await numa.set({ nodeGroups: [{ poolName: "worker" }] });
    await numa.available();
    const { spec, status } = await numa.daemonSet("worker");
    expect(status.numberReady).toBeGreaterThan(0);
    expect(spec.template.spec.volumes.at(-1)).toMatchObject({ name: "kubelet-policy" });
    expect((await numa.status()).machineconfigpools).toBeUndefined();
    await expect.poll(() => serves(box.admin, NodeResourceTopologies)).toBe(true);
  });

  // The API server does not proxy to a node on loopback, so only `test:node` sees the operator ask a kubelet.
  it("publishes what the kubelet says of its policy, which only the operator may ask", async (context) => {
    const node = await fakeNode(scratchDirectory(), [0]);
    context.onTestFinished(node.stop);
    node.write(0, "../../cpu/cpu0/topology/thread_siblings_list", "0,4");
    node.pods = [{ namespace: "default", name: "test-pod-0", containers: [{ name: "c" }] }];
    const kubeletconfig = {
      topologyManagerPolicy: "restricted",
      cpuManagerPolicyOptions: { "full-pcpus-only": "true" },
    };
    const kubeletConfigFile = valuesFile(kubeletconfig);
    const [sysfs, podresourcesSocket] = node.flags.map((flag) => flag.split("=")[1]);
    const { attributes } = await scan(
      {
        node: "n",
        sysfs,
        podresourcesSocket,
        config: "",
        kubeletConfigFile,
        podsFingerprint: true,
        podsFingerprintMethod: "with-exclusive-resources",
      },
      { ended: () => false, guaranteed: () => true, warn: () => {}, signal: context.signal },
    );
    expect(Object.fromEntries(attributes.map(({ name, value }) => [name, value]))).toMatchObject({
      topologyManagerPolicy: "restricted",
      "slipway.dev/exclusiveCpuMultiple": "2",
      // That of the one pod, which holds nothing but is Guaranteed.
      nodeTopologyPodsFingerprint: "pfp0v001fe53c4dbd2c5f4a0",
    });
    const proxy = { verb: "get", group: "", resource: "nodes", subresource: "proxy" };
    const may = (name) => userMay(box.admin, { username: `system:serviceaccount:${namespace}:${name}` }, proxy);
    expect([await may("slipway"), await may("rte")]).toEqual([true, false]);
  });

  it("deploys the scheduler, and follows its Deployment", async () => {
    const metadata = { name: "numaresourcesscheduler" };
    const status = async () => (await box.admin.get(NumaResourcesSchedulers, metadata)).status;
    const trueOnes = async () => (await status())?.conditions.filter((c) => c.status === "True").map((c) => c.reason);
    box.kubelets.setPods({ namespace }, "unready");
    await box.admin.apply(NumaResourcesSchedulers, {
      metadata,
      spec: { imageSpec: "scheduler:1", logLevel: "Trace", cacheResyncPeriod: "0" },
    });
    await expect.poll(trueOnes).toEqual(["Progressing"]);
    box.kubelets.reset();
    await expect.poll(trueOnes).toEqual(["Available", "Upgradeable"]);
    expect(await status()).toMatchObject({
      schedulerName: "topo-aware-scheduler",
      cacheResyncPeriod: "0s",
      deployment: { name: "secondary-scheduler" },
    });

    const { data } = await box.admin.get(ConfigMaps, { name: "topo-aware-scheduler-config", namespace });
    expect(parseDocuments(data["config.yaml"], "config")[0]).toMatchObject({
      leaderElection: { leaderElect: false },
      profiles: [{ pluginConfig: [{ name: "NodeResourceTopologyMatch", args: { cacheResyncPeriodSeconds: 0 } }] }],
    });
    expect(
      (await box.admin.get(Deployments, { name: "secondary-scheduler", namespace })).spec.template.spec.containers[0]
        .args,
    ).toContain("-v=6");
    const account = { username: `system:serviceaccount:${namespace}:secondary-scheduler` };
    expect(
      await userMay(box.admin, account, { verb: "create", group: "", resource: "pods", subresource: "binding" }),
    ).toBe(true);

    // With a cache, it must start again to learn of a new node.
    await box.admin.patch(NumaResourcesSchedulers, metadata, { spec: { cacheResyncPeriod: "5s" } });
    const late = await box.admin.create(NodeResourceTopologies, { metadata: { name: "late" }, zones: [] });
    const template = async () =>
      (await box.admin.get(Deployments, { name: "secondary-scheduler", namespace })).spec.template;
    await expect.poll(template).toMatchObject({
      metadata: { annotations: { "slipway.dev/newest-topology": late.metadata.creationTimestamp } },
    });
    await box.admin.delete(NodeResourceTopologies, late);

    await box.admin.patch(NumaResourcesSchedulers, metadata, { spec: { replicas: 99 } });
    await expect.poll(trueOnes).toContain("InternalError");
  });

  it("gives the exporter and the scheduler the pull Secrets that the manifests pass", async ({ onTestFinished }) => {
    vi.stubEnv("SLIPWAY_IMAGE_PULL_SECRETS", "one,two");
    onTestFinished(() => void vi.unstubAllEnvs());
    await box.operator.restart();
    await numa.set({ nodeGroups: [{ poolName: "worker" }] });
    await box.admin.apply(NumaResourcesSchedulers, {
      metadata: { name: "numaresourcesscheduler" },
      spec: { imageSpec: "scheduler:1" },
    });
    const pullSecrets = async () =>
      [
        await numa.daemonSet("worker"),
        await box.admin.find(Deployments, { name: "secondary-scheduler", namespace }),
      ].map((workload) => workload?.spec.template.spec.imagePullSecrets);
    await expect.poll(pullSecrets).toEqual(Array(2).fill([{ name: "one" }, { name: "two" }]));
  });
});
