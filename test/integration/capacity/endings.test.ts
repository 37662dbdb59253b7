// Machines follow pods, whatever the objects around those say.
import { beforeAll, describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { MachineSets } from "../../../src/api/machine-api.js";
import { CLAIM_LABEL } from "../../../src/api/machine-claim.js";
import { MachineGrants } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { RayClusters, RayJobs } from "../../../src/api/ray.js";
import { Deployments, Jobs } from "../../../src/api/workloads.js";
import { defineKind } from "../../../src/kube/kind.js";
import { useSandbox } from "../../support/index.js";
import { deployment, job, podTemplate, wrapper } from "../../support/wrappers.js";
import { tenantWithStock } from "./tenants.js";

const box = useSandbox({ parts: [] });
const deploy = (capacity) =>
  box.deploy({ parts: ["queue", "capacity"], settings: { capacity: { maxMachines: 50, ...capacity } } });
const Budgets = defineKind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

const rayClusterSpec = ({ requests, pod }) => ({
  headGroupSpec: { rayStartParams: {}, template: podTemplate(requests, pod) },
});
const failing = (made) => ({ ...made, spec: { ...made.spec, backoffLimit: 0 } });
const setPods = ({ namespace }, state, labels = {}) => box.kubelets.setPods({ namespace, labels }, state);

// idleTimeout keeps its half hour here, so whatever goes back has gone back at once.
describe("when the work has plainly ended", () => {
  beforeAll(() => deploy({ releaseTimeout: "3s" }));

  it.concurrent.for([
    ["a Job is deleted by hand", (pods) => job("x", pods), (user) => box.admin.delete(Jobs, user.ref("x")), "Deleted"],
    [
      "a Job that should be Complete fails",
      (pods) => ({ generictemplate: failing(job("x", pods)), completionstatus: "Complete" }),
      (user) => setPods(user, "failed"),
      "Failed",
    ],
    [
      "a Job with no completionstatus succeeds",
      (pods) => job("x", pods),
      (user) => setPods(user, "succeeded"),
      "Completed",
    ],
    [
      "a Job is suspended",
      (pods) => job("x", pods),
      (user) => box.admin.patch(Jobs, user.ref("x"), { spec: { suspend: true } }),
      "Pending",
    ],
    [
      "a RayCluster is suspended",
      (pods) => ({ apiVersion: "ray.io/v1", kind: "RayCluster", metadata: { name: "x" }, spec: rayClusterSpec(pods) }),
      (user) => box.admin.patch(RayClusters, user.ref("x"), { spec: { suspend: true } }),
      "Pending",
    ],
  ])("gives the machine back at once if %s", async ([, item, end, state], context) => {
    const { expect, user, stock, gpuPods, running, events } = await tenantWithStock(box, context);
    await box.admin.create(AppWrappers, {
      ...wrapper("w", [item(gpuPods())]),
      metadata: { ...user.ref("w"), labels: { orderedinstance: "auto" } },
    });
    await expect.poll(running).toHaveLength(1);
    await end(user);
    await expect.poll(stock.machines).toEqual([]);
    await expect.poll(() => user.state("w")).toBe(state);
    await expect.poll(events).toContainEqual(expect.stringMatching(`^MachinesReturned: Gave back 1 ${stock.type}. `));
  });

  it.concurrent("runs a RayJob's submitter beside its head, and does not count what the finished job leaves running", async (context) => {
    const { expect, user, stock, gpuPods, running } = await tenantWithStock(box, context);
    const spec = { entrypoint: "true", rayClusterSpec: rayClusterSpec(gpuPods()) };
    const item = { apiVersion: "ray.io/v1", kind: "RayJob", metadata: { name: "x" }, spec };
    await box.admin.create(AppWrappers, {
      ...wrapper("w", [item]),
      metadata: { ...user.ref("w"), labels: { orderedinstance: stock.type } },
    });
    await expect.poll(running).toHaveLength(2);
    expect(new Set((await running()).map((pod) => pod.spec.nodeName))).toEqual(
      new Set([(await stock.machines())[0].name]),
    );
    const status = { jobStatus: "SUCCEEDED", jobDeploymentStatus: "Complete", endTime: new Date().toISOString() };
    await box.admin.patch(RayJobs, user.ref("x"), { status }, { subresource: "status" });
    await expect.poll(stock.machines).toEqual([]);
    await expect.poll(() => user.state("w")).toBe("Completed");
    expect(await stock.ordered()).toBe(0);
  });

  it.concurrent("follows a Deployment up, down to zero and up again, and never restarts what stays", async (context) => {
    const { expect, user, stock, gpuPods, running, start, names } = await tenantWithStock(box, context);
    await start([deployment("x", gpuPods())], 1, { schedulingSpec: { minAvailable: 1 } });
    const [[pod], [first]] = [await running(), await names()];
    const scale = (replicas) => box.admin.patch(Deployments, user.ref("x"), { spec: { replicas } });
    await scale(3);
    await expect.poll(running).toHaveLength(3);
    await box.admin.patch(Pods, pod, {
      metadata: { annotations: { "controller.kubernetes.io/pod-deletion-cost": "9" } },
    });
    await scale(1);
    await expect.poll(names).toEqual([first]);
    expect((await running())[0].metadata.uid).toBe(pod.metadata.uid);
    await scale(0);
    await expect.poll(stock.machines).toEqual([]);
    await scale(2);
    await expect.poll(running).toHaveLength(2);
    await expect.poll(() => user.status("w")).toMatchObject({ state: "Running", running: 2 });
    expect([await stock.ordered(), (await user.summary("w")).attempt]).toEqual([2, 1]);
  });

  it.concurrent("forces a drain that a stranger's disruption budget blocks, and lists the machine until then", async (context) => {
    const { expect, user, stock, gpuPods, start, names } = await tenantWithStock(box, context);
    await start([job("x", gpuPods())]);
    const stranger = await box.tenant(context);
    const metadata = { name: "guarded", namespace: stranger.namespace, labels: { app: "guarded" } };
    const budget = await box.admin.create(Budgets, {
      metadata,
      spec: { minAvailable: 1, selector: { matchLabels: metadata.labels } },
    });
    await box.admin.create(Pods, { metadata, ...podTemplate({}, { nodeName: (await names())[0] }) });
    await expect.poll(async () => (await box.admin.get(Budgets, budget)).status?.currentHealthy).toBe(1);
    setPods(user, "succeeded");
    await expect.poll(async () => (await user.cli(["machines", "list"])).stdout).toMatch(/appwrapper\/w .*Releasing/);
    await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Released" });
    expect(await stock.ordered()).toBe(0);
  });

  it.concurrent("removes the Machines of a copy that was deleted with --cascade=orphan", async (context) => {
    const { expect, user, stock, gpuPods, start } = await tenantWithStock(box, context);
    await start([job("x", gpuPods())]);
    const copies = await box.admin.list(MachineSets, { labelSelector: CLAIM_LABEL });
    const copy = copies.find(({ metadata }) => metadata.name.startsWith(stock.type));
    await box.admin.delete(MachineSets, copy, { propagationPolicy: "Orphan" });
    await expect.poll(() => box.admin.find(MachineSets, copy)).toBeUndefined();
    await user.remove("w");
    await expect.poll(stock.machines).toEqual([]);
  });

  it.concurrent("rebuilds a grant that is deleted by hand, and runs nothing again", async (context) => {
    const { expect, gpuPods, start, names, running } = await tenantWithStock(box, context);
    const name = `grant-${(await start([job("x", gpuPods(2))], 2)).metadata.uid}`;
    const state = async () => [await names(), (await running()).map(({ metadata }) => metadata.uid)];
    const [before, old] = [await state(), await box.admin.get(MachineGrants, { name })];
    await box.admin.delete(MachineGrants, old);
    await expect
      .poll(() => box.admin.find(MachineGrants, { name }))
      .toMatchObject({ spec: { started: true, pools: old.spec.pools }, status: { reason: "MachinesReady" } });
    expect(await state()).toEqual(before);
  });
});

describe("after a grace", () => {
  beforeAll(() => deploy({ idleTimeout: "8s", retries: 0 }));

  it.concurrent("scales to zero what runs on after the work, and deletes nothing", async (context) => {
    const { expect, user, stock, gpuPods, start } = await tenantWithStock(box, context);
    await start(
      [{ generictemplate: job("train", gpuPods()), completionstatus: "Complete" }, deployment("board", gpuPods())],
      2,
    );
    setPods(user, "succeeded", { resourceName: "train" });
    await expect.poll(() => user.state("w")).toBe("Completed");
    await expect.poll(stock.machines).toEqual([]);
    expect((await box.admin.get(Deployments, user.ref("board"))).spec.replicas).toBe(0);
    expect(await box.admin.find(Jobs, user.ref("train"))).toBeDefined();
  });

  it.concurrent("gives back the machine of an image that cannot be pulled, says so, and takes a correction", async (context) => {
    const { expect, user, stock, gpuPods, running } = await tenantWithStock(box, context);
    setPods(user, "image-pull-error", { image: "wrong" });
    const made = (image) => {
      const item = job("x", gpuPods());
      item.spec.template.metadata = { labels: { image } };
      item.spec.template.spec.containers[0].image = image;
      return wrapper("w", [item], { types: stock.type });
    };
    await user.submit(made("wrong"));
    await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Failed", reason: "ImagePullFailed" });
    await expect.poll(stock.machines).toEqual([]);
    await expect.poll(async () => (await user.cause("w")).message).toMatch(/ErrImagePull|ImagePullBackOff/);
    await user.client.patch(AppWrappers, user.ref("w"), { spec: made("right").spec });
    await expect.poll(running).toHaveLength(1);
  });

  it.concurrent("gives all back when only part of a gang starts", async (context) => {
    const { expect, user, stock, gpuPods, start } = await tenantWithStock(box, context);
    await start([job("x", gpuPods()), job("never", gpuPods(2, { schedulerName: "absent" }))]);
    await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Failed", reason: "NeverStarted" });
    await expect.poll(stock.machines).toEqual([]);
  });
});
