import { beforeAll, it } from "vitest";
import { KueueV1beta2, QUEUE_NAME_LABEL } from "../../src/api/kueue.js";
import { Pods } from "../../src/api/pod.js";
import { Jobs } from "../../src/api/workloads.js";
import { findCondition, isConditionTrue, mergeConditions } from "../../src/kube/conditions.js";
import { timestamp } from "../../src/kube/time.js";
import { describeWithPeers, KUEUE, setQueue, uniqueName, useSandbox } from "../support/index.js";

const { Workloads, AdmissionChecks, ResourceFlavors } = KueueV1beta2;

describeWithPeers("Kueue", [KUEUE], (peers) => {
  const box = useSandbox({ peers, parts: [] });
  const metadata = { name: "contract" };

  beforeAll(async () => {
    await box.admin.apply(ResourceFlavors, { metadata });
    await box.admin.apply(AdmissionChecks, { metadata, spec: { controllerName: "example.com/contract" } });
    const conditions = mergeConditions([], [{ type: "Active", status: "True", reason: "Active" }]);
    await box.admin.patch(AdmissionChecks, metadata, { status: { conditions } }, { subresource: "status" });
    return () =>
      Promise.all([box.admin.delete(AdmissionChecks, metadata), box.admin.delete(ResourceFlavors, metadata)]);
  });

  async function submit(context, spec = {}) {
    const { expect } = context;
    const { namespace } = await box.tenant(context);
    const queue = { name: uniqueName("queue"), namespace };
    await setQueue(box, queue, { checks: ["contract"], flavor: "contract" });
    const containers = [
      { name: "main", image: "none", resources: { requests: { cpu: "50m" }, limits: { memory: "64Mi" } } },
    ];
    const job = await box.admin.create(Jobs, {
      metadata: { name: "j", namespace, labels: { [QUEUE_NAME_LABEL]: queue.name } },
      spec: { ...spec, suspend: true, backoffLimit: 0, template: { spec: { restartPolicy: "Never", containers } } },
    });
    const workload = async () => (await box.admin.list(Workloads, { namespace }))[0];
    const status = async () => (await workload())?.status;
    const is = (type) => async () => isConditionTrue((await status())?.conditions, type);
    await expect.poll(is("QuotaReserved")).toBe(true);
    await expect.poll(status).toMatchObject({ admissionChecks: [{ name: "contract", state: "Pending" }] });
    async function answer(entry) {
      const current = await workload();
      const admissionChecks = [{ ...current.status.admissionChecks[0], ...entry }];
      await box.admin.patch(Workloads, current, { status: { admissionChecks } }, { subresource: "status" });
    }
    const pods = () => box.admin.list(Pods, { namespace });
    return {
      expect,
      namespace,
      workload,
      status,
      is,
      answer,
      pods,
      jobSpec: async () => (await box.admin.get(Jobs, job)).spec,
    };
  }

  it.concurrent("states what it reserves, and what a Job no longer needs", async (context) => {
    const { expect, namespace, status, answer, pods, jobSpec } = await submit(context, {
      parallelism: 3,
      completions: 3,
    });
    const flavors = { cpu: "contract", memory: "contract" };
    expect((await status()).admission.podSetAssignments).toEqual([
      { name: "main", count: 3, flavors, resourceUsage: { cpu: "150m", memory: "192Mi" } },
    ]);
    expect((await jobSpec()).suspend).toBe(true);
    await answer({ state: "Ready" });
    await expect.poll(pods).toHaveLength(3);
    box.kubelets.setPods({ namespace, name: (await pods())[0].metadata.name }, "succeeded");
    await expect.poll(status).toMatchObject({ reclaimablePods: [{ name: "main", count: 1 }] });
  });

  it.concurrent.for([
    ["succeeded", "Succeeded"],
    ["failed", "Failed"],
  ])("finishes the Workload of a Job that has %s", async ([state, reason], context) => {
    const { expect, namespace, status, answer } = await submit(context);
    box.kubelets.setPods({ namespace }, state);
    await answer({ state: "Ready" });
    await expect
      .poll(async () => findCondition((await status()).conditions, "Finished"))
      .toMatchObject({ status: "True", reason });
  });

  it.concurrent("applies a check's updates, and takes them back when the check says Retry", async (context) => {
    const { expect, status, is, answer, pods, jobSpec } = await submit(context);
    const update = { nodeSelector: { "kubernetes.io/os": "linux" }, tolerations: [{ key: "a", operator: "Exists" }] };
    await answer({ state: "Ready", podSetUpdates: [{ name: "main", ...update }] });
    await expect.poll(jobSpec).toMatchObject({ suspend: false, template: { spec: update } });
    await expect.poll(pods).toMatchObject([{ status: { phase: "Running" } }]);
    const lastTransitionTime = timestamp();
    await answer({ state: "Retry", requeueAfterSeconds: 3, lastTransitionTime });
    await expect.poll(pods).toEqual([]);
    await expect.poll(async () => (await jobSpec()).template.spec.nodeSelector).toBeUndefined();
    await expect.poll(status).toMatchObject({ admissionChecks: [{ state: "Pending" }] });
    await expect.poll(is("QuotaReserved")).toBe(true);
    // The delay comes before the eviction, not after it.
    const stopped = findCondition((await status()).conditions, "Admitted");
    expect(Date.parse(stopped.lastTransitionTime) - Date.parse(lastTransitionTime)).toBeGreaterThanOrEqual(3000);
  });

  it.concurrent("deactivates a Workload that a check rejects", async (context) => {
    const { expect, workload, is, answer } = await submit(context);
    await answer({ state: "Rejected" });
    await expect.poll(async () => (await workload()).spec.active).toBe(false);
    await expect.poll(is("QuotaReserved")).toBe(false);
  });
});
