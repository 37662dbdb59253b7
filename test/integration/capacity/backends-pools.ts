// What only the backends for Karpenter and for an autoscaler have to get right. backends.test.ts runs these.
import { it } from "vitest";
import { MARKET_ANNOTATION } from "../../../src/api/appwrapper.js";
import { NODE_TYPE_LABEL, Nodes, ZONE_LABEL } from "../../../src/api/core.js";
import { CAPACITY_TYPE_LABEL, NodeClaims, NodePools } from "../../../src/api/karpenter.js";
import { CLAIM_LABEL } from "../../../src/api/machine-claim.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { TYPES_ANNOTATION } from "../../../src/api/offers.js";
import { PodTemplates, ProvisioningRequests } from "../../../src/api/provisioning-request.js";
import { DaemonSets, Deployments } from "../../../src/api/workloads.js";
import { keyOf } from "../../../src/kube/objects.js";
import { KARPENTER_ZONES } from "../../../src/sandbox/stand-ins/karpenter.js";
import { DEVICE_PLUGIN } from "../../../src/sandbox/stand-ins/node-agents.js";
import { readDocument } from "../../../src/support/documents.js";
import { packagePath } from "../../../src/support/package.js";
import { addNodePool, type TestSandbox, uniqueName } from "../../support/index.js";
import { deployment, GPU, job, wrapper } from "../../support/wrappers.js";
import { nodeGroupStock, nodePoolStock, SIZE } from "./backends.js";
import { findingsAbout, offeredTypes, tenantWithStock } from "./tenants.js";

export function karpenterSuite(box: TestSandbox) {
  const setUp = async (context, options?) => {
    const tenant = await tenantWithStock(box, context, await nodePoolStock(box, options));
    await context.expect.poll(() => offeredTypes(box)).toContain(tenant.stock.type);
    return tenant;
  };

  it.concurrent("keeps to the NodePool's limits, which Karpenter does not apply to these claims", async (context) => {
    const { expect, user, stock, gpuPods } = await setUp(context, { limits: { [GPU]: 3 } });
    const ask = (name, pods) => user.submit(wrapper(name, [job(name, gpuPods(pods))], { types: stock.type }));
    await ask("huge", 4);
    await expect.poll(() => user.summary("huge")).toMatchObject({ phase: "Failed", reason: "AboveLimit" });
    await ask("first", 2);
    await expect.poll(() => user.status("first")).toMatchObject({ running: 2 });
    await ask("second", 2);
    const message = expect.stringContaining(`NodePool ${stock.type} is 3`);
    await expect.poll(() => user.summary("second")).toMatchObject({ reason: "GpuLimit", message });
    expect(await stock.ordered()).toBe(2);
    await user.remove("first");
    await expect.poll(() => user.status("second")).toMatchObject({ running: 2 });
  });

  it.concurrent("buys spot in the zone that is asked for, and follows a Deployment up and down", async (context) => {
    const { expect, user, stock, gpuPods, running, nodesOf, names } = await setUp(context, { consolidateAfter: "0s" });
    const nodeSelector = { [ZONE_LABEL]: KARPENTER_ZONES[1] };
    const { metadata, spec } = wrapper("w", [deployment("x", gpuPods(1, { nodeSelector }))], { types: stock.type });
    const owner = await user.submit({ metadata: { ...metadata, annotations: { [MARKET_ANNOTATION]: "spot" } }, spec });
    await expect.poll(running).toHaveLength(1);
    const scale = (replicas) => box.admin.patch(Deployments, user.ref("x"), { spec: { replicas } });
    await scale(2);
    await expect.poll(running).toHaveLength(2);
    const node = { metadata: { labels: { ...nodeSelector, [CAPACITY_TYPE_LABEL]: "spot" } } };
    expect(await nodesOf(owner)).toMatchObject([node, node]);
    await scale(1);
    await expect.poll(names).toHaveLength(1);
    expect(await running()).toHaveLength(1);
  });

  it.concurrent("reports a stock-out in Karpenter's words, and leaves no NodeClaim", async (context) => {
    const { expect, user, stock, gpuPods } = await setUp(context);
    await stock.setSoldOut(true);
    await user.submit(wrapper("w", [job("x", gpuPods(2))], { types: stock.type }));
    const message = expect.stringMatching(/NodeClaim \S+ (event: |was deleted before it had a Node)/);
    await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Waiting", reason: "MachineFailed", message });
    expect(await stock.ordered()).toBe(0);
  });

  it("has doctor say what a NodePool lacks, and find a NodeClaim that nobody records", async ({
    expect,
    onTestFinished,
  }) => {
    const name = uniqueName("pool");
    await addNodePool(box, name, [], { requirements: [] });
    onTestFinished(async () => {
      for (const kind of [NodeClaims, NodePools]) await box.admin.delete(kind, { name });
    });
    const findings = () => findingsAbout(box, name);
    const offer = async (types) => {
      await box.admin.patch(NodePools, { name }, { metadata: { annotations: { [TYPES_ANNOTATION]: types.join() } } });
      await expect.poll(async () => await offeredTypes(box, ({ source }) => source.startsWith(name))).toEqual(types);
    };
    expect(await findings()).toEqual([`warning: NodePool ${name} names no instance types, so it offers none`]);
    await offer(["m5.xlarge", "z9.odd"]);
    expect(await findings()).toEqual([expect.stringMatching(/^warning: .*size is not known: z9.odd$/)]);
    await offer(["m5.xlarge"]);
    // No Karpenter serves this kind of class, so no machine is launched.
    const spec = { nodeClassRef: { group: "example.com", kind: "Other", name }, requirements: [] };
    await box.admin.create(NodeClaims, { metadata: { name, labels: { [CLAIM_LABEL]: "lost" } }, spec });
    expect(await findings()).toEqual([
      `failure: NodeClaim ${name} was bought for a workload, but no MachineClaim records it`,
      `ok: NodePool ${name} offers m5.xlarge`,
    ]);
  });
}

export function autoscalerSuite(box: TestSandbox) {
  const GKE_TYPES = { "g2-standard-8": { cpu: "4", memory: "16Gi", gpus: 1 } };

  it.for(["autoscaler-node-group.yaml", "gke-node-pool.yaml"])(
    "asks once for the whole gang from %s, and leaves no mark",
    async (file, context) => {
      const group = await readDocument(packagePath("examples", "queue", file));
      const { nodeSelector, tolerations } = group.template.spec;
      const type = nodeSelector[NODE_TYPE_LABEL];
      if (type in GKE_TYPES) {
        await box.changeSettings({ capacity: { machineTypes: GKE_TYPES } });
        // GKE's own device plugin tolerates the taint of its queued pools.
        const { template } = (await box.admin.get(DaemonSets, DEVICE_PLUGIN)).spec;
        const tolerate = (list) =>
          box.admin.patch(DaemonSets, DEVICE_PLUGIN, { spec: { template: { spec: { tolerations: list } } } });
        await tolerate(tolerations);
        context.onTestFinished(async () => void (await tolerate(template.spec.tolerations)));
      }
      box.autoscaler.groups.set(type, { type, size: SIZE, taints: tolerations });
      await box.admin.create(PodTemplates, group);
      const stock = { type, remove: () => box.admin.delete(PodTemplates, group) };
      const { expect, user, gpuPods, start, nodesOf } = await tenantWithStock(box, context, stock);
      // A MachineSet of the sandbox offers one of these types too.
      const fromGroup = ({ source }) => source === keyOf(group);
      await expect.poll(() => offeredTypes(box, fromGroup)).toEqual([type]);
      expect(await findingsAbout(box, group.metadata.name)).toEqual([expect.stringMatching(`^ok: .* offers ${type}$`)]);

      const owner = await start([job("x", gpuPods(2, { tolerations }))], 2);
      const made = (kind) => box.admin.list(kind, { labelSelector: CLAIM_LABEL });
      expect(await made(ProvisioningRequests)).toMatchObject([{ spec: { podSets: [{ count: 2 }] } }]);
      const kept = { metadata: { annotations: { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" } } };
      expect(await nodesOf(owner)).toMatchObject([kept, kept]);

      await user.remove("w");
      await expect.poll(() => Promise.all([ProvisioningRequests, PodTemplates].map(made))).toEqual([[], []]);
      await expect.poll(() => box.admin.list(Nodes, { labelSelector: `${NODE_TYPE_LABEL}=${type}` })).toEqual([]);
      expect(await box.admin.list(Nodes, { labelSelector: OWNER_LABEL })).toEqual([]);
    },
  );

  it.concurrent("reports a group that cannot grow in the autoscaler's words", async (context) => {
    const { expect, user, stock, gpuPods } = await tenantWithStock(box, context, await nodeGroupStock(box));
    await stock.setSoldOut(true);
    await user.submit(wrapper("w", [job("x", gpuPods())], { types: stock.type }));
    const message = expect.stringContaining("Capacity is not found");
    await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Waiting", reason: "MachineFailed", message });
  });

  it.concurrent("takes no offer from a tenant's namespace, and has doctor say so", async (context) => {
    const { namespace } = await box.tenant(context);
    const { metadata, template } = await readDocument(packagePath("examples", "queue", "autoscaler-node-group.yaml"));
    const group = await box.admin.create(PodTemplates, { metadata: { ...metadata, namespace }, template });
    context.onTestFinished(async () => void (await box.admin.delete(PodTemplates, group)));
    const findings = await findingsAbout(box, `${namespace}/`);
    context.expect(findings).toEqual([context.expect.stringMatching(/^warning: .* outside the operator's namespace/)]);
    context.expect(await offeredTypes(box, ({ source }) => source.startsWith(namespace))).toEqual([]);
  });
}
