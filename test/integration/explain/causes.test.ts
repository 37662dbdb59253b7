// Each cause is staged for real, and read back by a user with rights in one namespace.
import { describe, expect, it } from "vitest";
import { Secrets, secretData } from "../../../src/api/core.js";
import { KfDefs } from "../../../src/api/kfdef.js";
import { KueueV1beta2, QUEUE_NAME_LABEL } from "../../../src/api/kueue.js";
import { NumaResourcesOperators } from "../../../src/api/numa.js";
import { ResourceQuotas } from "../../../src/api/quota.js";
import { Routes } from "../../../src/api/route.js";
import { NodeResourceTopologies } from "../../../src/api/topology.js";
import { Jobs } from "../../../src/api/workloads.js";
import { explain } from "../../../src/explain/explain.js";
import { REMEDIES, remedyFor } from "../../../src/explain/remedies.js";
import { parseTarget } from "../../../src/explain/target.js";
import { KubeClient } from "../../../src/kube/client.js";
import { uniqueName, useSandbox } from "../../support/index.js";
import { GPU, job, privateNodes, wrapper, wrapperUser } from "../../support/wrappers.js";
import { machineSetStock } from "../capacity/backends.js";
import { nimTenant } from "../nim/fixtures.js";
import { rayUser, serveDashboard, TINY } from "../ray/fixtures.js";

const box = useSandbox({
  parts: ["queue", "capacity", "ray", "nim", "numa", "mesh"],
  settings: { capacity: { perNamespace: { maxMachines: 1 } } },
});

const OPTIONS = { operatorNamespace: "slipway-system", dashboardCheck: true };
const SLOWLY = { interval: 400, timeout: 60_000 };
const explained = ({ client }, target) => explain(client, parseTarget(target), OPTIONS);

function blocks({ expect }, user, target, stage, reason, message = /./) {
  expect(REMEDIES).toHaveProperty(reason);
  const remedy = remedyFor(reason, stage, { ...parseTarget(target), namespace: user.namespace });
  return expect
    .poll(async () => (await explained(user, target)).blocker, SLOWLY)
    .toEqual({ stage, reason, remedy, message: expect.stringMatching(message) });
}

async function withNodes(context, ...shapes) {
  const nodes = privateNodes(box, context);
  const [user, ...added] = await Promise.all([wrapperUser(box, context), ...shapes.map(nodes.add)]);
  const ask = (gpus) => user.submit(wrapper("a", [job("a", { requests: { [GPU]: gpus }, pod: nodes.pod })]));
  return { user, added, ask };
}

async function withStock(context) {
  const [user, stock] = await Promise.all([wrapperUser(box, context), machineSetStock(box)]);
  context.onTestFinished(async () => void (await stock.remove()));
  const pod = { nodeSelector: { "node.kubernetes.io/instance-type": stock.type } };
  const ask = (name, types = stock.type) =>
    user.submit(wrapper(name, [job(name, { requests: { [GPU]: 1 }, pod })], { types }));
  return { user, ask, type: stock.type };
}

describe.concurrent("explain names", () => {
  it("the machine limit, and what the workload ahead holds", async (context) => {
    const { user, ask, type } = await withStock(context);
    await ask("a");
    await context.expect
      .poll(async () => (await explained(user, "aw/a")).stages.at(-1).message, SLOWLY)
      .toBe("1 of 1 pods ready");
    await ask("b");
    await blocks(context, user, "aw/b", "machines", "MachineLimit");
    const { stdout } = await user.cli(["explain", "appwrapper/a"]);
    context.expect(stdout).toMatch(/: Ready .*\n├─ ✓ queue +\d+s.*\n├─ ✓ machines +\d+s[\s\S]*└─ ✓ pods +\d+s/);
    context.expect(stdout).toContain(`Holds:  1 × ${type}, for `);
    context.expect(stdout).toContain("Hidden: you may not read NodeResourceTopologies, the operator's Lease");
  });

  it.for([
    ["provisioning", "Booting", /InsufficientInstanceCapacity/],
    ["failed", "MachineFailed", /vCPU limit/],
  ] as const)("a stock-out that leaves the Machine %s", async ([stockOut, reason, message], context) => {
    const { user, ask, type } = await withStock(context);
    box.cloud.set(type, { stockOut });
    await ask("a");
    await blocks(context, user, "aw/a", "machines", reason, message);
  });

  it("an unknown machine type", async (context) => {
    const { user, ask } = await withStock(context);
    await ask("a", "z9.huge");
    await blocks(context, user, "aw/a", "machines", "UnknownMachineType", /z9.huge/);
  });

  it.for([
    ["UntoleratedTaint", 1, [{ gpus: 1, taints: [{ key: "reserved", effect: "NoSchedule" }] }], /reserved/],
    ["ResourcesScattered", 2, [{ gpus: 1 }, { gpus: 1 }], /gpu/],
    ["InsufficientResources", 2, [{ gpus: 1 }], /gpu/],
    ["NoMatchingNode", 1, [], /./],
  ] as const)("%s", async ([reason, gpus, shapes, message], context) => {
    const { user, ask } = await withNodes(context, ...shapes);
    await ask(gpus);
    await blocks(context, user, "aw/a", "nodes", reason, message);
  });

  it("no NUMA zone", async (context) => {
    const { user, added, ask } = await withNodes(context, { gpus: 1 });
    const { name, uid } = added[0].metadata;
    const resources = [{ name: GPU, capacity: 1, allocatable: 1, available: 0 }];
    await box.admin.create(NodeResourceTopologies, {
      metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }] },
      attributes: [{ name: "topologyManagerPolicy", value: "single-numa-node" }],
      zones: [{ name: "node-0", type: "Node", resources }],
    });
    // The topology and the wrapper come on different watches, so a wrapper that has overtaken it is submitted again.
    const causeOfFresh = async () => {
      if (!(await user.exists("a"))) await ask(1);
      const cause = await user.cause("a");
      if (cause?.reason === "ItemsCreated") await user.remove("a");
      return cause;
    };
    await context.expect.poll(causeOfFresh).toMatchObject({ reason: "NoNumaZone" });
    await blocks(context, user, "aw/a", "numa", "NoNumaZone", /node-0/);
  });

  it("a ResourceQuota, for a wrapped cluster, as the Ray client does", async (context) => {
    const user = await rayUser(box, context);
    const quota = await box.admin.create(ResourceQuotas, { metadata: user.ref("q"), spec: { hard: { pods: "0" } } });
    await context.expect.poll(async () => (await box.admin.get(ResourceQuotas, quota)).status?.hard).toBeDefined();
    await user.ray.up({ ...TINY, name: "a", via: "appwrapper" });
    await blocks(context, user, "ray/a", "queue", "QuotaExceeded");
    context.expect(await user.ray.status("a")).toMatchObject({ reason: "QuotaExceeded" });
  });

  it("Kueue quota", async (context) => {
    const user = await box.tenant(context);
    const [queue, { namespace }] = [uniqueName("q"), user];
    box.kueue.setQueue(queue, { checks: [], flavor: "any", quota: false });
    const metadata = { name: "a", namespace, labels: { [QUEUE_NAME_LABEL]: queue } };
    await box.admin.create(Jobs, { metadata, spec: { ...job("a").spec, suspend: true } });
    const workloads = () => user.client.list(KueueV1beta2.Workloads, { namespace });
    await context.expect.poll(workloads).toHaveLength(1);
    await blocks(context, user, `workload/${(await workloads())[0].metadata.name}`, "queue", "AwaitingQuota");
  });

  it("an image that cannot be pulled, for a RayJob", async (context) => {
    const user = await rayUser(box, context);
    box.kubelets.setPods({ namespace: user.namespace }, "image-pull-error");
    await user.ray.rayJobs.submit({ name: "a", entrypoint: "true", cluster: TINY });
    await blocks(context, user, "rayjob/a", "pods", "ImagePullBackOff", /^pod a-/);
  });

  it("a pod that fits no node", async (context) => {
    const user = await rayUser(box, context);
    await user.ray.up({ ...TINY, name: "a", numWorkers: 1, workerGpus: 64 });
    await blocks(context, user, "ray/a", "nodes", "Unschedulable", /nodes are available/);
  });

  it("a refused Route", async (context) => {
    const [user, other] = await Promise.all([rayUser(box, context), rayUser(box, context)]);
    const spec = { host: `rayclient-a-${user.namespace}.apps.sandbox.localhost`, to: { kind: "Service", name: "x" } };
    const claim = await box.admin.create(Routes, { metadata: other.ref("claim"), spec });
    await context.expect.poll(async () => (await box.admin.get(Routes, claim)).status).toBeDefined();
    await user.ray.up({ ...TINY, name: "a" });
    await blocks(context, user, "ray/a", "route", "RouteRefused", /HostAlreadyClaimed/);
  });

  it("a dashboard that does not answer, and --watch ends when it does", async (context) => {
    const user = await rayUser(box, context);
    await user.ray.up({ ...TINY, name: "a" });
    const watch = user.cli(["explain", "ray/a", "--watch", "-o", "json"]);
    context.onTestFinished(() => void watch.child.kill());
    await context.expect.poll(() => watch.output.stdout, SLOWLY).toContain('"reason":"DashboardStarting"');
    await serveDashboard(box, context, user, "a");
    const { code, stdout } = await watch;
    const last = JSON.parse(stdout.trim().split("\n").at(-1));
    context
      .expect({ code, ...last })
      .toMatchObject({ code: 0, state: "Ready", dashboardUrl: context.expect.stringMatching(/^https:/) });
    context
      .expect(last.stages.map(({ name, state }) => `${name} ${state}`).join())
      .toBe("nodes done,pods done,route done,dashboard done");
  });

  it("a rejected key, without showing it", async (context) => {
    const user = await nimTenant(box, context);
    await box.admin.apply(Secrets, { metadata: user.ref("key"), data: secretData({ api_key: "nvapi-revoked" }) });
    await user.create();
    await blocks(context, user, "account/nim", "key", "ApiKeyNotValidated");
    context.expect(JSON.stringify(await explained(user, "account/nim"))).not.toContain("nvapi-revoked");
  });

  it("a mesh component that is pending", async (context) => {
    const { namespace } = await box.tenant(context);
    const mesh = { name: namespace, namespace: `${namespace}-mesh`, installationMode: "minimal" };
    const release = box.mesh.hold(mesh.namespace, "istiod");
    const plugins = [{ kind: "KfOssmPlugin", spec: { mesh, auth: { namespace: `${namespace}-auth` } } }];
    const kfdef = await box.admin.create(KfDefs, { metadata: { name: "a", namespace }, spec: { plugins } });
    const admin = { client: await KubeClient.connect({ kubeconfig: box.adminKubeconfig, namespace }) };
    context.onTestFinished(() => admin.client.close());
    await blocks(context, admin, "kfdef/a", "control-plane-install-managed", "WaitingForMesh", /istiod/);
    await box.admin.delete(KfDefs, kfdef);
    release();
    await context.expect.poll(() => box.admin.find(KfDefs, kfdef), SLOWLY).toBeUndefined();
  });

  it("a NUMA pool that does not exist", async ({ expect, onTestFinished }) => {
    const metadata = { name: "numaresourcesoperator" };
    await box.admin.create(NumaResourcesOperators, { metadata, spec: { nodeGroups: [{ poolName: "absent" }] } });
    onTestFinished(async () => void (await box.admin.delete(NumaResourcesOperators, metadata)));
    await expect
      .poll(() => explained({ client: box.admin }, "numa/numaresourcesoperator"), SLOWLY)
      .toMatchObject({ state: "Failed", blocker: { stage: "pools", message: expect.stringContaining("absent") } });
  });
});

describe("with a workload that waits", () => {
  it("explain tells a typing error from a missing right", async (context) => {
    const { user, ask } = await withNodes(context);
    await ask(1);
    await expect(explained(user, "aw/aa")).rejects.toThrow(
      `there is no AppWrapper "aa" in namespace ${user.namespace}`,
    );
    await expect(explained(user, "numa/x")).rejects.toThrow("you may not list NUMAResourcesOperators");
    expect(await user.cli(["explain", "rey/a"])).toMatchObject({ code: 2, stderr: expect.stringContaining('"ray"') });
  });

  it("doctor passes, and then it and explain see the operator go down, as admin and as user", async (context) => {
    const { user, ask } = await withNodes(context);
    await ask(1);
    const doctor = async (actor) => {
      const { code, stdout } = await actor.cli(["doctor", "-o", "json"]);
      return {
        code,
        ...Object.fromEntries(
          JSON.parse(stdout)
            .toReversed()
            .map(({ check, status }) => [check, status]),
        ),
      };
    };
    const sound = { platform: "ok", "part/ray": "ok", "part/mesh": "ok", "rights/ray": "ok", webhooks: "ok" };
    expect(await doctor(user)).toMatchObject({ ...sound, code: 0, operator: "unknown", machines: "unknown" });
    expect(await doctor(box)).toMatchObject({ ...sound, operator: "ok", upstream: "ok" });

    await box.operator.stop();
    context.onTestFinished(() => box.operator.start());
    await blocks(context, user, "aw/a", "operator", "OperatorDown", /webhook/);
    expect((await box.cli(["explain", "aw/a", "-n", user.namespace])).stdout).toMatch(/OperatorDown.*Lease/);
    expect(await doctor(user)).toMatchObject({ code: 1, webhooks: "failure" });
    expect(await doctor(box)).toMatchObject({ code: 1, operator: "failure", webhooks: "failure" });
  });
});
