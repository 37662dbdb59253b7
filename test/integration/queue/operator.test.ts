// What the dispatcher does about its surroundings: restarts, settings, MCAD, and a missing webhook.
import { expect, it } from "vitest";
import { ValidatingWebhookConfigurations } from "../../../src/api/admission.js";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { placementOf } from "../../../src/api/reasons.js";
import { Deployments, Jobs } from "../../../src/api/workloads.js";
import { controllerReference } from "../../../src/kube/objects.js";
import { dispatched } from "../../../src/queue/status.js";
import { useSandbox } from "../../support/index.js";
import { deployment, job, privateNodes, wrapper, wrapperUser } from "../../support/wrappers.js";

const box = useSandbox({ parts: ["queue"] });

it("stays passive beside MCAD, then takes over from it and from its own crash", async (context) => {
  const user = await wrapperUser(box, context);
  const metadata = { name: "mcad-controller", namespace: "kube-system" };
  const mcad = await box.admin.create(Deployments, { ...deployment("mcad"), metadata });
  context.onTestFinished(async () => void (await box.admin.delete(Deployments, mcad)));
  await expect.poll(() => box.operator.log()).toContain("MCAD runs");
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
  await box.admin.delete(Deployments, mcad);
  await box.operator.start();

  await expect.poll(() => user.status("half")).toMatchObject({ running: 1 });
  const jobs = await box.admin.list(Jobs, { namespace: user.namespace });
  expect(jobs.map((one) => one.metadata.name)).toEqual(["first", "second"]);
  expect(jobs[0].metadata.uid).toBe(first.metadata.uid);
  await expect.poll(() => user.cause("late")).toMatchObject({ reason: "DeadlineExceeded" });
  expect(await user.status("old")).toMatchObject({ state: "Running", canrun: true });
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
