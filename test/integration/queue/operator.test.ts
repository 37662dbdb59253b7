// What the dispatcher does about its surroundings: restarts, settings, MCAD, and a missing webhook.
import { expect, it } from "vitest";
import { ValidatingWebhookConfigurations } from "../../../src/api/admission.js";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Secrets } from "../../../src/api/core.js";
import { allow, RoleBindings, Roles } from "../../../src/api/rbac.js";
import { placementOf } from "../../../src/api/reasons.js";
import { Jobs } from "../../../src/api/workloads.js";
import { defineKind } from "../../../src/kube/kind.js";
import { controllerReference } from "../../../src/kube/objects.js";
import { dispatched, withCause } from "../../../src/queue/status.js";
import { looseCrd } from "../../../src/sandbox/crds.js";
import { useSandbox } from "../../support/index.js";
import { runPredecessor } from "../../support/predecessors.js";
import { job, podTemplate, privateNodes, wrapper, wrapperUser } from "../../support/wrappers.js";

const box = useSandbox({ parts: ["queue"] });

it("stays passive beside MCAD, then takes over from it and from its own crash", async (context) => {
  const user = await wrapperUser(box, context);
  const mcad = await runPredecessor(box.admin, context, user.ref("mcad-controller"));
  await mcad.empower(AppWrappers);
  await expect.poll(() => box.operator.log()).toMatch(/"controller":"queue".*while its predecessor runs/);
  const half = await user.submit(wrapper("half", [job("first"), job("second")]));
  const schedulingSpec = { minAvailable: 5, requeuing: { timeInSeconds: 1 } };
  const late = await user.submit(
    wrapper("late", [job("late")], { schedulingSpec: { dispatchDuration: { limit: 1 } } }),
  );
  const old = await user.submit(wrapper("old", [job("never-made")], { schedulingSpec }));
  await box.operator.stop();
  expect(await user.status("half")).toBeUndefined();

  const setStatus = (object, status) => box.admin.patch(AppWrappers, object, { status }, { subresource: "status" });
  await setStatus(half, dispatched({}, "Cluster", Date.now()));
  const owned = { ...user.ref("first"), ownerReferences: [controllerReference(half)] };
  const first = await box.admin.create(Jobs, { ...job("first"), metadata: owned });
  const longAgo = "2023-01-01T00:00:00.000000Z";
  const byMcad = { state: "Running", canrun: true, sender: "mcad", controllerfirstdispatchtimestamp: longAgo };
  await Promise.all([setStatus(old, byMcad), setStatus(late, byMcad)]);
  await mcad.stop();
  await box.operator.start();

  await expect.poll(() => user.status("half")).toMatchObject({ running: 1 });
  const jobs = await box.admin.list(Jobs, { namespace: user.namespace });
  expect(jobs.map((one) => one.metadata.name)).toEqual(["first", "second"]);
  expect(jobs[0].metadata.uid).toBe(first.metadata.uid);
  await expect.poll(() => user.cause("late")).toMatchObject({ reason: "DeadlineExceeded" });
  expect(await user.status("old")).toMatchObject({ state: "Running", canrun: true });
});

it("lets namespaces take turns, and tells each tenant the true position", async (context) => {
  await box.deploy({ parts: ["queue"] });
  const [greedy, modest] = [await wrapperUser(box, context), await wrapperUser(box, context)];
  const nodes = privateNodes(box, context);
  await nodes.add();
  const submit = (user, name, priority) =>
    user.submit(wrapper(name, [job(name, { requests: { cpu: 3 }, pod: nodes.pod })], { priority }));
  const positions = async ({ cli }) =>
    JSON.parse((await cli(["queue", "list", "-o", "json"])).stdout).map(({ name, position }) => [name, position]);
  await submit(greedy, "first", 1000);
  await expect.poll(() => greedy.state("first")).toBe("Running");
  await submit(greedy, "second", 1000);
  await submit(modest, "small", 0);
  await expect
    .poll(() => positions(greedy))
    .toEqual([
      ["second", 2],
      ["first", undefined],
    ]);
  await greedy.remove("first");
  await expect.poll(() => modest.status("small")).toMatchObject({ running: 1 });

  await box.changeSettings({ queue: { priorityCaps: { [modest.namespace]: 10 } } });
  await submit(modest, "urgent", 5);
  await expect.poll(() => positions(modest)).toContainEqual(["urgent", 1]);
});

it("hands unfitting wrappers to an external autoscaler one at a time", async (context) => {
  const user = await wrapperUser(box, context);
  const [first, second] = [privateNodes(box, context), privateNodes(box, context)];
  await box.changeSettings({ queue: { externalAutoscaler: true } });
  await user.submit(wrapper("a", [job("a", { pod: first.pod })]));
  await user.submit(wrapper("b", [job("b", { pod: second.pod })]));
  await expect
    .poll(() => user.status("a"))
    .toMatchObject({ pendingpodconditions: [{ conditions: [{ reason: "Unschedulable" }] }] });
  await expect.poll(() => user.state("b")).toBe("Pending");
  expect(await box.operator.metrics()).toMatch(
    /slipway_queue_waiting{reason="NoMatchingNode"} 1\n[\s\S]*slipway_queue_oldest_wait_seconds [\d.]+/,
  );
  await first.add();
  await expect.poll(async () => placementOf(await user.get("b"))).toBe("Autoscaler");
  await box.changeSettings({ queue: { autoscalerTimeout: "1s" } });
  await expect.poll(() => user.status("b")).toMatchObject({ state: "Pending", numberOfRequeueings: 1 });
  expect(await user.state("a")).toBe("Running");
});

it("holds wrappers that its webhook has not seen, but accepts the last release's once", async (context) => {
  const user = await wrapperUser(box, context);
  const store = (name, metadata = {}) =>
    box.admin.create(AppWrappers, { ...wrapper(name, [job(name)]), metadata: { ...user.ref(name), ...metadata } });
  const setStatus = (object, status) => box.admin.patch(AppWrappers, object, { status }, { subresource: "status" });
  const queued = withCause({ state: "Pending" }, { reason: "InsufficientResources", message: "" }, Date.now());
  const withoutWebhooks = async (work) => {
    await box.deploy({ parts: [] });
    // The API server takes a moment to forget them.
    await expect
      .poll(() => box.admin.create(AppWrappers, { ...wrapper("a", []), metadata: user.ref("a") }, { dryRun: true }))
      .toBeDefined();
    await work();
    await box.deploy({ parts: ["queue"] });
  };
  const reasons = (...names) => Promise.all(names.map(async (name) => (await user.cause(name))?.reason));

  await withoutWebhooks(async () => {
    await box.admin.delete(Secrets, { name: "slipway-review-appwrappers", namespace: "slipway-system" });
    await setStatus(await store("released"), queued);
    await setStatus(await store("mcads"), { state: "Pending", queuejobstate: "HeadOfLine" });
  });
  await expect.poll(() => reasons("released", "mcads")).toEqual(["ItemsCreated", "Unreviewed"]);

  const nodes = privateNodes(box, context);
  const { metadata } = await user.submit({
    ...wrapper("edited", [job("edited", { pod: nodes.pod })]),
    metadata: { generateName: "edited-" },
  });
  await expect.poll(() => reasons(metadata.name)).toEqual(["NoMatchingNode"]);
  const { annotations } = (await user.get("released")).metadata;
  await withoutWebhooks(async () => {
    await setStatus(await store("late"), queued);
    await store("forged", { annotations });
    await box.admin.patch(AppWrappers, metadata, { spec: wrapper("edited", [job("swapped")]).spec });
  });
  const held = ["mcads", "late", "forged", metadata.name];
  await expect.poll(() => reasons(...held)).toEqual(held.map(() => "Unreviewed"));

  // Neither someone who could not create the Job, nor a controller's edit, vouches for it.
  const editor = await box.user("editor");
  await box.admin.create(Roles, { metadata: user.ref("editor"), rules: [allow(["patch"], AppWrappers)] });
  await box.admin.create(RoleBindings, {
    metadata: user.ref("editor"),
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "editor" },
    subjects: [{ kind: "User", name: editor.user }],
  });
  await expect
    .poll(async () => (await editor.cli(["queue", "release", "late", "-n", user.namespace])).stderr)
    .toContain("is not released");
  const labelled = await box.kubectl([
    "--kubeconfig",
    box.operator.launch.kubeconfig,
    "label",
    "appwrapper",
    "mcads",
    "a=b",
    "-n",
    user.namespace,
  ]);
  expect([labelled.code, (await user.get("mcads")).metadata.annotations]).toEqual([0, undefined]);
  expect((await box.admin.list(Jobs, user)).map((one) => one.metadata.name)).toEqual(["released"]);

  await user.client.patch(AppWrappers, user.ref("forged"), { metadata: { labels: { saved: "again" } } });
  await expect.poll(() => reasons("forged")).toEqual(["ItemsCreated"]);
  expect(await box.cli(["queue", "release", "-A"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("/mcads released"),
  });
  await expect.poll(() => reasons(...held)).toEqual(held.map(() => "ItemsCreated"));
});

it("counts the pods of a Kubeflow job that the admin has allowed, and sees it fail", async (context) => {
  const TfJobs = defineKind("kubeflow.org/v1", "TFJob", "tfjobs");
  await box.installCrds([looseCrd(TfJobs, { status: false })]);
  const allowedKinds = ["jobs.batch", "tfjobs.kubeflow.org"];
  await box.deploy({ parts: ["queue"], settings: { queue: { allowedKinds, backoffTime: "1s" } } });
  const user = await wrapperUser(box, context);
  const nodes = privateNodes(box, context);
  await nodes.add();
  const role = { template: podTemplate({ cpu: 3 }, nodes.pod) };
  const spec = { tfReplicaSpecs: { Worker: role, PS: role } };
  const item = { apiVersion: TfJobs.apiVersion, kind: TfJobs.kind, metadata: { name: "tf" }, spec };
  await expect
    .poll(() => box.admin.create(AppWrappers, { ...wrapper("w", [item]), metadata: user.ref("w") }))
    .toBeDefined();
  await expect.poll(() => user.cause("w")).toMatchObject({ reason: "InsufficientResources" });
  await nodes.add();
  await expect.poll(() => user.cause("w")).toMatchObject({ reason: "ItemsCreated" });
  await box.admin.patch(TfJobs, user.ref("tf"), { status: { conditions: [{ type: "Failed", status: "True" }] } });
  await expect.poll(() => user.cause("w")).toMatchObject({ reason: "ItemFailed" });
});

it("dispatches nothing without its access check", async (context) => {
  const user = await wrapperUser(box, context);
  const nodes = privateNodes(box, context);
  await box.changeSettings({ queue: { externalAutoscaler: false } });
  await user.submit(wrapper("w", [job("w", { pod: nodes.pod })]));
  await box.admin.delete(ValidatingWebhookConfigurations, { name: "slipway-queue" });
  await expect.poll(() => user.cause("w")).toMatchObject({ reason: "AccessCheckMissing" });
  await nodes.add();
  await user.submit(wrapper("fits", [job("fits")]));
  await expect.poll(() => user.cause("fits")).toMatchObject({ reason: "AccessCheckMissing" });
  expect(await box.admin.list(Jobs, { namespace: user.namespace })).toEqual([]);
});
