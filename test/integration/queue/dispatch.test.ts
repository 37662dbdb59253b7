import { describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { PersistentVolumeClaims } from "../../../src/api/core.js";
import { Pods } from "../../../src/api/pod.js";
import { PriorityClasses } from "../../../src/api/priority-class.js";
import { ResourceQuotas } from "../../../src/api/quota.js";
import { Deployments, Jobs } from "../../../src/api/workloads.js";
import { useSandbox } from "../../support/index.js";
import { deployment, GPU, job, privateNodes, wrapper, wrapperUser } from "../../support/wrappers.js";

const GROUP = { replicas: 1, requests: { cpu: 1 } };

describe.concurrent("the dispatcher", () => {
  const box = useSandbox({ parts: ["queue"] });
  const setUp = async (context) => ({
    expect: context.expect,
    user: await wrapperUser(box, context),
    nodes: privateNodes(box, context),
  });

  it("creates owned, labelled items, and counts pods per namespace", async (context) => {
    const { expect, user } = await setUp(context);
    const other = await wrapperUser(box, context);
    const { metadata } = await user.submit(wrapper("web", [deployment("site", { pods: 2 })]));
    await other.submit(wrapper("web", [deployment("site")]));
    await expect
      .poll(() => user.status("web"))
      .toMatchObject({ state: "Running", canrun: true, queuejobstate: "Running", running: 2, totalcpu: 20 });
    await expect.poll(() => other.status("web")).toMatchObject({ running: 1 });
    const item = await box.admin.get(Deployments, user.ref("site"));
    const labels = { "appwrapper.mcad.ibm.com": "web", resourceName: "site" };
    expect(item.metadata).toMatchObject({ labels, ownerReferences: [{ uid: metadata.uid, controller: true }] });
    expect(item.spec.template.metadata.labels).toMatchObject(labels);
    expect(item.spec.selector).toEqual({ matchLabels: { app: "site" } });
    await user.remove("web");
    await expect.poll(() => box.admin.find(Deployments, item)).toBeUndefined();
  });

  it("waits with the figures, lets a small one pass, and goes when a node joins", async (context) => {
    const { expect, user, nodes } = await setUp(context);
    await nodes.add({ cpu: 2.5 });
    await user.submit(wrapper("big", [job("big", { requests: { cpu: 3 }, pod: nodes.pod })], { priority: 9 }));
    await expect.poll(() => user.cause("big")).toMatchObject({ reason: "InsufficientResources" });
    const status = await user.status("big");
    expect(status).toMatchObject({ state: "Pending", canrun: false, queuejobstate: "Backoff" });
    expect(status.conditions.at(-1).message).toMatch(
      /^Insufficient resources to dispatch AppWrapper\. .* 3 cpu, and 2 is free/,
    );
    await user.submit(wrapper("small", [job("small", { pod: nodes.pod })]));
    await expect.poll(() => user.state("small")).toBe("Running");
    expect(await box.admin.find(Jobs, user.ref("big"))).toBeUndefined();
    expect((await user.cli(["queue", "list"])).stdout).toMatch(
      /\n\d+ +big +Pending +9 +\d+\w+ +InsufficientResources +No place.*\n- +small +Running/,
    );
    await nodes.add();
    await expect.poll(() => user.status("big")).toMatchObject({ running: 1 });
  });

  it("counts neither scattered GPUs nor room behind a taint", async (context) => {
    const { expect, user, nodes } = await setUp(context);
    await Promise.all([nodes.add({ gpus: 1 }), nodes.add({ gpus: 1 })]);
    await nodes.add({ cpu: 16, taints: [{ key: "big", effect: "NoSchedule" }] });
    const tolerant = { ...nodes.pod, tolerations: [{ operator: "Exists" }] };
    await user.submit(wrapper("pair", [job("pair", { requests: { [GPU]: 2 }, pod: nodes.pod })]));
    await user.submit(wrapper("strict", [job("strict", { requests: { cpu: 6 }, pod: nodes.pod })]));
    await user.submit(wrapper("tolerant", [job("tolerant", { requests: { cpu: 6 }, pod: tolerant })]));
    await expect.poll(() => user.state("tolerant")).toBe("Running");
    await expect.poll(() => user.cause("strict")).toMatchObject({ reason: "UntoleratedTaint" });
    await expect.poll(() => user.state("pair")).toBe("Pending");
  });

  it("gives room for one to the highest priority, and then to exactly one more", async (context) => {
    const { expect, user, nodes } = await setUp(context);
    const names = ["a", "b", "urgent"];
    const states = () => Promise.all(names.map(user.state));
    const submit = (name) =>
      user.submit(
        wrapper(name, [job(name, { requests: { cpu: 3 }, pod: nodes.pod })], { priority: name === "urgent" ? 9 : 1 }),
      );
    for (const name of names) await submit(name);
    await expect.poll(states).toEqual(["Pending", "Pending", "Pending"]);
    await nodes.add();
    await expect.poll(() => user.status("urgent")).toMatchObject({ running: 1 });
    expect(await states()).toEqual(["Pending", "Pending", "Running"]);
    await user.remove("urgent");
    await expect.poll(() => user.status("a")).toMatchObject({ running: 1 });
    expect(await user.state("b")).toBe("Pending");
  });

  it("keeps room for dispatched pods that do not exist yet", async (context) => {
    const { expect, user, nodes } = await setUp(context);
    await nodes.add();
    const suspended = (name) => {
      const item = job(name, { requests: { cpu: 3 }, pod: nodes.pod });
      return wrapper(name, [{ ...item, spec: { ...item.spec, suspend: true } }]);
    };
    await Promise.all([user.submit(suspended("a")), user.submit(suspended("b"))]);
    await expect
      .poll(async () => [(await user.cause("a"))?.reason, (await user.cause("b"))?.reason].sort())
      .toEqual(["InsufficientResources", "Suspended"]);
  });

  it("waits for a ResourceQuota that cannot hold the whole gang", async (context) => {
    const { expect, user } = await setUp(context);
    const quota = await box.admin.create(ResourceQuotas, { metadata: user.ref("team"), spec: { hard: { pods: "2" } } });
    await expect.poll(async () => (await box.admin.get(ResourceQuotas, quota)).status?.used).toBeDefined();
    await user.submit(wrapper("trio", [job("trio", { pods: 3 })]));
    await expect
      .poll(() => user.cause("trio"))
      .toMatchObject({ reason: "QuotaExceeded", message: expect.stringContaining("team") });
    await box.admin.delete(ResourceQuotas, quota);
    await expect.poll(() => user.state("trio")).toBe("Running");
  });

  it("completes with its Job, and holds while a Deployment runs", async (context) => {
    const { expect, user } = await setUp(context);
    const finishing = (name) => ({ generictemplate: job(name), completionstatus: "failed, Complete" });
    await user.submit(wrapper("alone", [finishing("one")]));
    await user.submit(wrapper("held", [finishing("two"), deployment("side")]));
    await expect.poll(() => user.status("held")).toMatchObject({ state: "Running", running: 2 });
    for (const resourceName of ["one", "two"])
      box.kubelets.setPods({ namespace: user.namespace, labels: { resourceName } }, "succeeded");
    await expect.poll(() => user.status("alone")).toMatchObject({ state: "Completed", canrun: false, Succeeded: 1 });
    await expect.poll(() => user.state("held")).toBe("RunningHoldCompletion");
    await box.admin.delete(Deployments, user.ref("side"));
    await expect.poll(() => user.state("held")).toBe("Completed");
    expect(await box.admin.find(Jobs, user.ref("one"))).toBeDefined();
  });

  it("ends with its RayJob, which needs no completionstatus", async (context) => {
    const { expect, user } = await setUp(context);
    // KubeRay ends a job with no cluster at once, as ValidationFailed.
    const item = { apiVersion: "ray.io/v1", kind: "RayJob", metadata: { name: "j" }, spec: { entrypoint: "true" } };
    await box.admin.create(AppWrappers, { ...wrapper("w", [item]), metadata: user.ref("w") });
    await expect.poll(() => user.status("w")).toMatchObject({ state: "Failed", canrun: false });
  });

  it("fails with its Job, even where completionstatus names the failure, and explain says so", async (context) => {
    const { expect, user } = await setUp(context);
    const generictemplate = job("j");
    Object.assign(generictemplate.spec, { backoffLimit: 0 });
    await user.submit(wrapper("w", [{ generictemplate, completionstatus: "Complete,Failed" }]));
    box.kubelets.setPods({ namespace: user.namespace }, "failed");
    await expect.poll(() => user.cause("w")).toMatchObject({ reason: "ItemFailed" });
    expect(await user.cli(["explain", "appwrapper/w", "-w"])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("Job j has failed"),
    });
  });

  it("keeps a volume claim through a requeue and a failure, until the wrapper is deleted", async (context) => {
    const { expect, user } = await setUp(context);
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const claim = { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "checkpoints" }, spec };
    const schedulingSpec = { minAvailable: 1, requeuing: { timeInSeconds: 1, maxNumRequeuings: 1 } };
    const made = wrapper("w", [claim, job("j", { pod: { schedulerName: "absent" } })], { schedulingSpec });
    await box.admin.create(AppWrappers, { ...made, metadata: user.ref("w") });
    const stored = () => box.admin.find(PersistentVolumeClaims, user.ref("checkpoints"));
    await expect.poll(stored).toBeDefined();
    const { uid } = (await stored()).metadata;
    await expect.poll(() => user.status("w")).toMatchObject({ state: "Deleted", numberOfRequeueings: 1 });
    const { metadata } = await stored();
    expect([metadata.uid, metadata.deletionTimestamp]).toEqual([uid, undefined]);
    await user.remove("w");
    await expect
      .poll(async () => (await stored())?.metadata.deletionTimestamp ?? (await stored()))
      .not.toBeTypeOf("object");
  });

  it("requeues pods that never start, then gives up", async (context) => {
    const { expect, user } = await setUp(context);
    const schedulingSpec = { minAvailable: 2, requeuing: { timeInSeconds: 1, maxNumRequeuings: 1 } };
    await user.submit(
      wrapper("stuck", [job("stuck", { pods: 2, pod: { schedulerName: "absent" } })], { schedulingSpec }),
    );
    await expect
      .poll(() => user.status("stuck"))
      .toMatchObject({ state: "Deleted", numberOfRequeueings: 1, requeueingTimeInSeconds: 2 });
    await expect.poll(() => box.admin.list(Pods, { namespace: user.namespace })).toEqual([]);
  });

  it("fails at its deadline and removes the items", async (context) => {
    const { expect, user } = await setUp(context);
    await user.submit(wrapper("slow", [job("slow")], { schedulingSpec: { dispatchDuration: { limit: 2 } } }));
    await expect.poll(() => user.cause("slow")).toMatchObject({ reason: "DeadlineExceeded" });
    expect(await user.state("slow")).toBe("Failed");
    expect(await box.admin.find(Jobs, user.ref("slow"))).toBeUndefined();
  });

  it.for([
    [
      "an invalid second item",
      "w",
      [job("first"), job("second", { pod: { restartPolicy: "Always" } })],
      "ItemRefused",
      /Job second.*restartPolicy/,
    ],
    ["a name too long for a label", "w".repeat(64), [job("first")], "InvalidWrapper", /63 characters/],
  ])("fails on %s, leaving nothing", async ([, name, items, reason, message], context) => {
    const { expect, user } = await setUp(context);
    await user.submit(wrapper(name, items));
    await expect.poll(() => user.state(name)).toBe("Failed");
    expect(await user.cause(name)).toMatchObject({ reason, message: expect.stringMatching(message) });
    expect(await box.admin.list(Jobs, { namespace: user.namespace })).toEqual([]);
  });

  it("leaves a foreign object of the same name alone", async (context) => {
    const { expect, user } = await setUp(context);
    const foreign = await box.admin.create(Jobs, { ...job("taken"), metadata: user.ref("taken") });
    await user.submit(wrapper("w", [job("taken")]));
    await expect.poll(() => user.state("w")).toBe("Failed");
    await user.remove("w");
    const { uid, ownerReferences, deletionTimestamp } = (await box.admin.get(Jobs, foreign)).metadata;
    expect([uid, ownerReferences, deletionTimestamp]).toEqual([foreign.metadata.uid, undefined, undefined]);
  });

  it("refuses items that their author could not create, on create and on edit", async (context) => {
    const { expect } = context;
    const { client, namespace } = await box.tenant(context);
    const metadata = { name: "w", namespace };
    const { spec } = wrapper("w", [deployment("d")]);
    await expect(client.create(AppWrappers, { metadata, spec })).rejects.toThrow(/may not create deployments/);
    const waiting = wrapper("w", [job("j", { requests: { cpu: 1000 } })]);
    const stored = await box.admin.create(AppWrappers, { ...waiting, metadata });
    await expect(client.patch(AppWrappers, stored, { spec })).rejects.toThrow(/may not create deployments/);
  });

  it.for([
    [{ ...job("j"), metadata: { name: "j", namespace: "kube-system" } }, /names the namespace kube-system/],
    [{ apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBinding", metadata: { name: "r" } }, /never can/],
    [{ apiVersion: AppWrappers.apiVersion, kind: "AppWrapper", metadata: { name: "n" } }, /never can/],
    [{ apiVersion: "v1", kind: "Namespace", metadata: { name: "n" } }, /cluster-scoped/],
    [{ apiVersion: "v1", kind: "Pod", metadata: { name: "p" } }, /allowedKinds/],
    [job("j", { requests: { cpu: "lots" } }), /GenericItems\[0\].*limits\.cpu: "lots"/],
    [job("j", { pods: 100_001 }), /100001 pods, and the limit is 100000/],
    [{ ...job("j"), extra: JSON.parse("[".repeat(2500) + "]".repeat(2500)) }, /more than 100 levels deep/],
  ])("refuses even an admin the item $0.kind", async ([item, message], { expect }) => {
    const { spec } = wrapper("w", [item]);
    await expect(box.admin.create(AppWrappers, { metadata: { name: "w", namespace: "demo" }, spec })).rejects.toThrow(
      message,
    );
  });

  it.for([
    [{ Items: [{ template: job("j") }] }, /Items is not supported|holds nothing/],
    [{ GenericItems: "a job" }, /spec.resources.GenericItems/],
    [{ GenericItems: Array(501).fill({ generictemplate: job("j") }) }, /501 items/],
    [{ GenericItems: [{ generictemplate: job("j"), custompodresources: Array(1001).fill(GROUP) }] }, /1001 pod groups/],
  ])(
    "refuses resources that it would not run, or that would stall it: $1",
    async ([resources, message], { expect }) => {
      const made = { metadata: { name: "w", namespace: "demo" }, spec: { resources } };
      await expect(box.admin.create(AppWrappers, made, { fieldValidation: "Ignore" })).rejects.toThrow(message);
    },
  );

  it("generates an item's name once, and passes its labels to its pods", async (context) => {
    const { expect, user } = await setUp(context);
    await user.submit(wrapper("w", [{ ...job("j"), metadata: { generateName: "work-", labels: { team: "blue" } } }]));
    await expect.poll(() => user.status("w")).toMatchObject({ running: 1 });
    const { namespace } = user;
    expect(await box.admin.list(Jobs, { namespace })).toMatchObject([
      { metadata: { name: expect.stringMatching(/^work-\w{5}$/) } },
    ]);
    expect(await box.admin.list(Pods, { namespace })).toMatchObject([{ metadata: { labels: { team: "blue" } } }]);
    box.kubelets.setPods({ namespace }, "succeeded");
    await expect.poll(() => user.state("w")).toBe("Completed");
  });

  it("has conditions for kubectl wait, and keeps its machine types while dispatched", async (context) => {
    const { expect, user, nodes } = await setUp(context);
    await user.submit(wrapper("w", [job("j", { pod: nodes.pod })]));
    await expect.poll(() => user.state("w")).toBe("Pending");
    await nodes.add();
    const waitFor = (condition) => user.kubectl(["wait", "appwrapper/w", `--for=condition=${condition}`]);
    expect((await waitFor("Ready")).code).toBe(0);
    expect((await user.status("w")).conditions).toContainEqual(
      expect.objectContaining({ type: "Backoff", status: "False" }),
    );
    const relabel = user.client.patch(AppWrappers, user.ref("w"), {
      metadata: { labels: { orderedinstance: "auto" } },
    });
    await expect(relabel).rejects.toThrow(/orderedinstance cannot change/);
    box.kubelets.setPods({ namespace: user.namespace }, "succeeded");
    expect((await waitFor("Finished")).code).toBe(0);
  });

  it("counts the room of fillers that the scheduler preempts", async (context) => {
    const { expect, user, nodes } = await setUp(context);
    await nodes.add();
    const filler = await box.admin.create(PriorityClasses, { metadata: { name: user.namespace }, value: -1 });
    context.onTestFinished(async () => void (await box.admin.delete(PriorityClasses, filler)));
    const large = (pod = {}) => ({ requests: { cpu: 3 }, pod: { ...nodes.pod, ...pod } });
    const fill = deployment("filler", large({ priorityClassName: user.namespace }));
    await user.client.create(Deployments, { ...fill, metadata: user.ref("filler") });
    await expect
      .poll(async () => (await user.client.get(Deployments, user.ref("filler"))).status.readyReplicas)
      .toBe(1);
    await user.submit(wrapper("w", [job("j", large())]));
    await expect.poll(() => user.status("w")).toMatchObject({ running: 1 });
  });

  it("lets one pod be replaced, and dispatches again only once the last run's pods have gone", async (context) => {
    const { expect, user } = await setUp(context);
    const { namespace } = user;
    const schedulingSpec = { minAvailable: 2, requeuing: { timeInSeconds: 8, growthType: "none" } };
    await user.submit(wrapper("w", [deployment("d", { pods: 2 })], { schedulingSpec }));
    await expect.poll(() => user.status("w")).toMatchObject({ running: 2 });
    const [lost, kept] = await box.admin.list(Pods, { namespace });
    await box.admin.delete(Pods, lost);
    await expect.poll(() => box.admin.find(Pods, lost)).toBeUndefined();
    await expect.poll(() => user.status("w")).toMatchObject({ running: 2 });
    expect((await box.admin.get(Pods, kept)).metadata.deletionTimestamp).toBeUndefined();

    const letGo = box.kubelets.holdTermination({ namespace });
    box.kubelets.setPods({ namespace }, "creating");
    await expect.poll(() => user.cause("w")).toMatchObject({ message: expect.stringContaining("have not all gone") });
    letGo();
    await expect.poll(() => user.status("w")).toMatchObject({ canrun: true, numberOfRequeueings: 1 });
  });
});
