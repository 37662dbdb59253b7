// The SDK alone, on a cluster that has Kueue and v1beta2 AppWrappers. The test plays their controllers.
import { beforeAll, describe, it, type TestContext } from "vitest";
import { AppWrappersV1beta2 } from "../../../src/api/appwrapper.js";
import { KueueV1beta2 } from "../../../src/api/kueue.js";
import { RayClusters, RayJobs } from "../../../src/api/ray.js";
import { RoleBindings, Roles } from "../../../src/api/rbac.js";
import { controllerReference } from "../../../src/kube/objects.js";
import { createRay } from "../../../src/ray/client.js";
import { USER_RULES } from "../../../src/ray/controllers/rules.js";
import { installCrds, looseCrd } from "../../../src/sandbox/crds.js";
import { useControlPlane } from "../../support/index.js";

const { LocalQueues, Workloads } = KueueV1beta2;
const plane = useControlPlane({ dedicated: true });

beforeAll(async () => {
  await plane.installCrds([RayClusters, RayJobs, AppWrappersV1beta2, Workloads].map((kind) => looseCrd(kind)));
  await installCrds(plane.admin, [looseCrd(LocalQueues)]);
});

async function userWithQueue(context: TestContext, rules = USER_RULES) {
  const tenant = await plane.tenant(context);
  const metadata = { name: "ray", namespace: tenant.namespace };
  await plane.admin.create(Roles, { metadata, rules: [...rules] });
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "ray" } as const;
  await plane.admin.create(RoleBindings, { metadata, roleRef, subjects: [{ kind: "User", name: tenant.user }] });
  const annotations = { "kueue.x-k8s.io/default-queue": "true" };
  await plane.admin.create(LocalQueues, {
    metadata: { ...metadata, name: "team", annotations },
    spec: { clusterQueue: "all" },
  });
  const ray = createRay(tenant.client);
  await context.expect.poll(() => ray.list().catch(() => undefined)).toEqual([]);
  return { ...tenant, ray, ref: { name: "a", namespace: tenant.namespace } };
}

describe.concurrent("with Kueue", () => {
  it("a cluster takes the default queue, and is listed as queued until its Workload is admitted", async (context) => {
    const { expect } = context;
    const { ray, cli, client, ref } = await userWithQueue(context);
    await expect(ray.up({ name: "a", localQueue: "teem" })).rejects.toThrow('Did you mean "team"?');
    expect((await cli(["ray", "up", "a"])).stderr).toContain("through Kueue queue team");
    const cluster = await client.get(RayClusters, ref);
    expect(cluster.metadata.labels).toMatchObject({ "kueue.x-k8s.io/queue-name": "team" });

    const podSets = [{ name: "head", count: 1, template: cluster.spec.headGroupSpec.template }];
    await plane.admin.create(Workloads, {
      metadata: { ...ref, ownerReferences: [controllerReference(cluster)] },
      spec: { podSets },
    });
    expect(await ray.list({ queued: true })).toMatchObject([{ name: "a", state: "Queued", reason: "AwaitingQuota" }]);
    const admission = { clusterQueue: "all", podSetAssignments: [{ name: "head" }] };
    await plane.admin.patch(Workloads, ref, { status: { admission } }, { subresource: "status" });
    expect([await ray.list({ queued: true }), (await ray.status("a")).state]).toEqual([[], "Starting"]);
  });

  it("a wrapper is of the version that the cluster serves, and carries the queue's label", async (context) => {
    const { expect } = context;
    const { ray, client, ref } = await userWithQueue(context);
    const tuning = { "workload.codeflare.dev.appwrapper/retryLimit": "1" };
    await ray.up({ name: "a", via: "appwrapper", annotations: tuning });
    const { metadata, spec } = await client.get(AppWrappersV1beta2, ref);
    expect(metadata.labels).toEqual({ "kueue.x-k8s.io/queue-name": "team" });
    expect(spec.components[0]?.template.metadata.labels).not.toHaveProperty(["kueue.x-k8s.io/queue-name"]);
    expect(metadata.annotations).toEqual({
      ...tuning,
      "workload.codeflare.dev.appwrapper/warmupGracePeriodDuration": "1h",
    });
    expect(JSON.stringify(spec)).not.toContain("retryLimit");
    expect([(await ray.status("a")).state, await ray.down("a"), await ray.list()]).toEqual(["Queueing", true, []]);
  });

  it("a RayJob joins the queue by itself, since a v1beta2 wrapper would run it again", async (context) => {
    const { ray, client, ref } = await userWithQueue(context);
    const launch = await ray.rayJobs.submit({ name: "a", entrypoint: "x", cluster: { via: "appwrapper" } });
    context.expect(launch).toMatchObject({ via: "kueue", queue: "team", manifest: { kind: "RayJob" } });
    context.expect(await client.find(AppWrappersV1beta2, ref)).toBeUndefined();
  });

  it("the queue named default is the default, unless another is marked", async (context) => {
    const { expect } = context;
    const { ray, ref } = await userWithQueue(context);
    await plane.admin.create(LocalQueues, { metadata: { ...ref, name: "default" }, spec: { clusterQueue: "all" } });
    expect((await ray.up({ name: "a" })).queue).toBe("team");
    await plane.admin.delete(LocalQueues, { ...ref, name: "team" });
    expect((await ray.up({ name: "b" })).queue).toBe("default");
  });

  it("a user who may not watch, nor see anything but clusters, keeps the queue's name and can wait", async (context) => {
    const { expect } = context;
    const rules = [{ apiGroups: ["ray.io"], resources: ["rayclusters"], verbs: ["get", "list", "create", "patch"] }];
    const { ray, ref } = await userWithQueue(context, rules);
    expect(await ray.up({ name: "a", localQueue: "unseen" })).toMatchObject({ via: "kueue", queue: "unseen" });
    const failing = async () => {
      for await (const _ of ray.progress("a")) {
        await plane.admin.patch(
          RayClusters,
          ref,
          { status: { state: "failed", reason: "broken" } },
          { subresource: "status" },
        );
      }
    };
    await expect(failing()).rejects.toThrow("has failed: broken");
  });
});
