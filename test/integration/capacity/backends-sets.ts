// What only the backends with sets or pools have to get right. backends.test.ts runs these.
import { it } from "vitest";
import { MARKET_ANNOTATION } from "../../../src/api/appwrapper.js";
import { MachineDeployments, MachineHealthChecks } from "../../../src/api/cluster-api.js";
import { Nodes } from "../../../src/api/core.js";
import { MACHINE_API_NAMESPACE, MachineSets } from "../../../src/api/machine-api.js";
import { CLAIM_LABEL } from "../../../src/api/machine-claim.js";
import { Pods } from "../../../src/api/pod.js";
import { Deployments } from "../../../src/api/workloads.js";
import { CLUSTER_API_NAMESPACE, CLUSTER_NAME } from "../../../src/sandbox/stand-ins/cluster-api.js";
import {
  AwsMachines,
  AwsMachineTemplates,
  DEPLOYMENT_NAME_LABEL,
  KubeadmConfigTemplates,
} from "../../../src/sandbox/stand-ins/cluster-api-kinds.js";
import { protectedPod } from "../../contracts/support.js";
import { forbid } from "../../support/admission-policy.js";
import type { TestSandbox } from "../../support/index.js";
import { deployment, job, wrapper } from "../../support/wrappers.js";
import { deploymentStock, machineSetStock, ocmStock } from "./backends.js";
import { offeredTypes, tenantWithStock } from "./tenants.js";

const setOf = ({ type }) => ({ name: type, namespace: MACHINE_API_NAMESPACE });
const copiesOf = async (box: TestSandbox, kind, { type }) =>
  (await box.admin.list(kind, { labelSelector: CLAIM_LABEL })).filter(({ metadata }) => metadata.name.startsWith(type));

function itShrinksACopy(box: TestSandbox, newStock) {
  it.concurrent("gives back only the machine of a copy that its workload has left", async (context) => {
    const tenant = await tenantWithStock(box, context, await newStock(box));
    const { expect, user, stock, gpuPods, start, running, names } = tenant;
    await start([deployment("x", gpuPods(2))], 2);
    expect(await stock.ordered()).toBe(2);
    const before = await running();
    await box.admin.patch(Deployments, { name: "x", namespace: user.namespace }, { spec: { replicas: 1 } });
    await expect.poll(stock.ordered).toBe(1);
    await expect.poll(names).toHaveLength(1);
    const [{ metadata, spec }] = await running();
    expect(before.map((pod) => pod.metadata.uid)).toContain(metadata.uid);
    expect(await names()).toEqual([spec.nodeName]);
  });
}

export function machineSetCopySuite(box: TestSandbox) {
  itShrinksACopy(box, machineSetStock);

  it.concurrent.for(["labels", "annotations"])(
    "takes nothing from a set that its %s exclude",
    async (field, context) => {
      const { expect, user, stock, gpuPods } = await tenantWithStock(box, context);
      await expect.poll(() => offeredTypes(box)).toContain(stock.type);
      await box.admin.patch(MachineSets, setOf(stock), { metadata: { [field]: { "slipway.dev/exclude": "true" } } });
      await expect.poll(() => offeredTypes(box)).not.toContain(stock.type);
      await user.submit(wrapper("w", [job("x", gpuPods())], { types: stock.type }));
      await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Failed", reason: "UnknownMachineType" });
      expect(await stock.ordered()).toBe(0);
    },
  );

  it.concurrent("spends an attempt on a copy that admission forbids, and quotes the refusal", async (context) => {
    const { expect, user, stock, gpuPods } = await tenantWithStock(box, context);
    await forbid(box, context, {
      name: stock.type,
      rule: { apiGroups: [MachineSets.group], resources: [MachineSets.plural], operations: ["CREATE"] },
      expression: `!object.metadata.name.startsWith("${stock.type}-")`,
      message: "no new sets here",
    });
    const { spec } = await box.admin.get(MachineSets, setOf(stock));
    const probe = { metadata: setOf({ type: `${stock.type}-probe` }), spec };
    await expect
      .poll(() => box.admin.create(MachineSets, probe, { dryRun: true }).catch(({ status }) => status))
      .toBe(403);

    await user.submit(wrapper("w", [job("x", gpuPods())], { types: stock.type }));
    const message = expect.stringMatching(/no new sets here.*next attempt/);
    await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Waiting", reason: "MachineFailed", message });
  });
}

export function machineSetReuseSuite(box: TestSandbox) {
  it.concurrent("copies a set of Hive's, and leaves its replicas alone", async (context) => {
    const { expect, stock, gpuPods, start } = await tenantWithStock(box, context);
    const [label, price] = ["hive.openshift.io/machine-pool", { "slipway.dev/price-per-hour": "1" }];
    await box.admin.patch(MachineSets, setOf(stock), {
      metadata: { labels: { [label]: "worker" }, annotations: price },
    });
    // The price shows that the operator has seen the same write.
    await expect.poll(() => offeredTypes(box, ({ price }) => price)).toContain(stock.type);
    await start([job("x", gpuPods())]);
    expect((await box.admin.get(MachineSets, setOf(stock))).spec.replicas).toBe(0);
    const [copy] = await copiesOf(box, MachineSets, stock);
    expect([copy.spec.replicas, copy.metadata.labels[label]]).toEqual([1, undefined]);
  });
}

export function deploymentCopySuite(box: TestSandbox) {
  const namespace = CLUSTER_API_NAMESPACE;
  itShrinksACopy(box, deploymentStock);

  it.concurrent("copies a paused deployment of a ClusterClass, with templates and a health check of its own", async (context) => {
    const { expect, user, stock, gpuPods, start, names, running } = await tenantWithStock(
      box,
      context,
      await deploymentStock(box),
    );
    const source = { name: stock.type, namespace };
    const [paused, owned] = ["cluster.x-k8s.io/paused", "topology.cluster.x-k8s.io/owned"];
    const mark = (value) =>
      box.admin.patch(MachineDeployments, source, {
        metadata: { labels: { [owned]: value }, annotations: { [paused]: value } },
      });
    await mark("");
    const checks = { nodeStartupTimeoutSeconds: 1200 };
    const selector = { matchLabels: { [DEPLOYMENT_NAME_LABEL]: stock.type } };
    await box.admin.create(MachineHealthChecks, {
      metadata: source,
      spec: { clusterName: CLUSTER_NAME, selector, checks },
    });
    context.onTestFinished(async () => {
      await mark(null);
      await box.admin.delete(MachineHealthChecks, source);
    });

    await start([job("x", gpuPods())]);
    const [{ metadata }] = await copiesOf(box, MachineDeployments, stock);
    expect([metadata.labels[owned], metadata.annotations[paused]]).toEqual([undefined, undefined]);
    expect(await copiesOf(box, MachineHealthChecks, stock)).toMatchObject([
      { spec: { checks, selector: { matchLabels: { [DEPLOYMENT_NAME_LABEL]: metadata.name } } } },
    ]);

    // A ClusterClass deletes the templates that it has rotated out.
    const templates = [AwsMachineTemplates, KubeadmConfigTemplates];
    for (const kind of templates) await box.admin.delete(kind, source);
    const [lost] = await names();
    await stock.lose(lost);
    await expect.poll(async () => (await running()).filter(({ spec }) => spec.nodeName !== lost)).toHaveLength(1);

    await user.remove("w");
    const kinds = [MachineDeployments, MachineHealthChecks, ...templates];
    await expect
      .poll(async () => (await Promise.all(kinds.map((kind) => copiesOf(box, kind, stock)))).flat())
      .toEqual([]);
  });

  it.concurrent("keeps a returned machine's instance until its Node is drained", async (context) => {
    const { expect, user, stock, gpuPods, start, names } = await tenantWithStock(
      box,
      context,
      await deploymentStock(box),
    );
    await start([job("x", gpuPods())]);
    const [name] = await names();
    const pod = await protectedPod(box, context, name);
    await user.remove("w");
    await expect.poll(async () => (await box.admin.get(Nodes, { name })).spec.unschedulable).toBe(true);
    await expect.poll(() => user.exists("w")).toBe(false);
    // The garbage collector would take the instance at once if the copy were being deleted in the foreground.
    const held = [
      await box.admin.get(AwsMachines, { name, namespace }),
      ...(await copiesOf(box, MachineDeployments, stock)),
    ];
    expect(held.map(({ metadata }) => metadata.deletionTimestamp)).toEqual([undefined, undefined]);
    await box.admin.delete(Pods, pod);
    await expect.poll(() => copiesOf(box, MachineDeployments, stock)).toEqual([]);
    expect(await box.admin.find(Nodes, { name })).toBeUndefined();
  });
}

export function ocmSuite(box: TestSandbox) {
  it.concurrent("chooses a GPU type by itself, and orders a spot pool for a workload that asks for one", async (context) => {
    const { expect, user, stock, gpuPods, running, nodesOf } = await tenantWithStock(box, context, await ocmStock(box));
    const { metadata, spec } = wrapper("w", [job("x", gpuPods())], { types: "auto" });
    const owner = await user.submit({ metadata: { ...metadata, annotations: { [MARKET_ANNOTATION]: "spot" } }, spec });
    await expect.poll(running).toHaveLength(1);
    const pools = [...box.ocm.server.pools.values()].filter(
      (pool) => pool.instance_type === stock.type && pool.replicas,
    );
    expect(pools).toMatchObject([{ aws: { spot_market_options: {} }, availability_zones: ["us-east-1a"] }]);
    expect((await nodesOf(owner))[0].metadata.labels).toHaveProperty(["machine.openshift.io/interruptible-instance"]);
  });
}
