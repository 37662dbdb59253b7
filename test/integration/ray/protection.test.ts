// The operator's side on OpenShift: what it touches, and the OAuth proxy.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, it } from "vitest";
import { ConfigMaps, Secrets, ServiceAccounts, Services, secretData } from "../../../src/api/core.js";
import { KueueV1beta2, QUEUE_NAME_LABEL } from "../../../src/api/kueue.js";
import { Pods } from "../../../src/api/pod.js";
import { type RayCluster, RayClusters, RayJobs } from "../../../src/api/ray.js";
import { ClusterRoleBindings } from "../../../src/api/rbac.js";
import { Routes } from "../../../src/api/route.js";
import { KubeClient } from "../../../src/kube/client.js";
import { controllerReference } from "../../../src/kube/objects.js";
import { Transport } from "../../../src/kube/transport.js";
import { renderCluster } from "../../../src/ray/client/launch.js";
import { createRay } from "../../../src/ray/client.js";
import { childNames } from "../../../src/ray/conventions.js";
import { scratchDirectory, useSandbox } from "../../support/index.js";
import { startJobsApi } from "../../support/jobs-api.js";
import { PODS_ONLY, rayUser, TINY } from "./fixtures.js";

const { Workloads } = KueueV1beta2;
const sandbox = useSandbox({ parts: ["ray"], settings: { ray: { rayDashboardOAuthEnabled: true } } });

/** As another SDK writes it: with neither our label nor a token. */
function foreign(name: string, namespace: string, options = {}): RayCluster {
  const { spec } = renderCluster({ ...TINY, name, auth: "none", ...options }).manifest as RayCluster;
  return { metadata: { name, namespace }, spec };
}

describe("the operator", () => {
  it("sets up the OAuth proxy, changes nothing after a restart, and removes its binding", async (context) => {
    const { expect } = context;
    const { ray, client, ref, namespace } = await rayUser(sandbox, context);
    await ray.up({ ...TINY, name: "a", auth: "oauth" });
    expect(await ray.waitReady("a", PODS_ONLY)).toMatchObject({
      auth: "oauth",
      dashboardUrl: expect.stringMatching(/^https:/),
    });
    const cluster = await client.get(RayClusters, ref("a"));
    const names = childNames(cluster);
    const binding = { name: `slipway-ray-oauth-${cluster.metadata.uid}` };
    expect((await client.get(Routes, ref("ray-dashboard-a"))).spec).toMatchObject({
      to: { name: (await client.get(Services, ref(names.oauthService))).metadata.name },
      tls: { termination: "reencrypt" },
    });
    expect(cluster.spec.headGroupSpec.template.spec.serviceAccountName).toBe(names.oauthAccount);
    expect(JSON.stringify(await sandbox.admin.get(ServiceAccounts, ref(names.oauthAccount)))).toContain(
      "ray-dashboard-a",
    );
    expect((await sandbox.admin.get(ClusterRoleBindings, binding)).subjects).toMatchObject([
      { name: names.oauthAccount, namespace },
    ]);

    const secrets = () =>
      Promise.all([names.caSecret, names.oauthCookie].map((name) => client.get(Secrets, ref(name))));
    const before = await secrets();
    await sandbox.operator.kill();
    // Scaling needs no webhook, and the missing Route shows when the next operator has been over the cluster.
    await client.patch(RayClusters, ref("a"), [{ op: "replace", path: "/spec/workerGroupSpecs/0/replicas", value: 0 }]);
    await sandbox.admin.delete(Routes, ref("rayclient-a"));
    await sandbox.deploy({ parts: ["ray"], settings: { ray: { rayDashboardOAuthEnabled: true } } });
    await expect.poll(() => client.find(Routes, ref("rayclient-a"))).toBeDefined();
    expect(await secrets()).toEqual(before);

    await ray.down("a", { wait: true });
    expect(await sandbox.admin.find(ClusterRoleBindings, binding)).toBeUndefined();
  });

  it("leaves alone a cluster that has not opted in, and a Route that is not its own", async (context) => {
    const { expect } = context;
    const { ray, client, ref, names, namespace } = await rayUser(sandbox, context);
    const stranger = await client.create(RayClusters, foreign("stranger", namespace));
    const own = await client.create(Routes, {
      metadata: ref("ray-dashboard-a"),
      spec: { to: { kind: "Service", name: "mine" } },
    });
    await ray.up({ ...TINY, name: "a" });
    await ray.waitReady("a", PODS_ONLY);
    expect(await names(Routes)).toEqual(["ray-dashboard-a", "rayclient-a"]);
    expect(await client.get(Routes, own)).toMatchObject({ spec: own.spec });
    expect((await client.get(RayClusters, stranger)).metadata.annotations).toBeUndefined();
  });

  it("reports a refused Route with its reason, and lets the head start without that host", async (context) => {
    const { expect } = context;
    const [user, other] = [await rayUser(sandbox, context), await rayUser(sandbox, context)];
    const spec = {
      host: `rayclient-a-${user.namespace}.apps.sandbox.localhost`,
      to: { kind: "Service", name: "x" },
    } as const;
    const claim = await sandbox.admin.create(Routes, { metadata: other.ref("claim"), spec });
    await expect.poll(async () => (await sandbox.admin.get(Routes, claim)).status).toBeDefined();
    await user.ray.up({ ...TINY, name: "a" });
    const refused = {
      reason: "RouteRefused",
      message: expect.stringContaining("HostAlreadyClaimed"),
      clientUrl: undefined,
    };
    await expect.poll(() => user.ray.status("a")).toMatchObject(refused);
    await expect
      .poll(async () => (await sandbox.admin.find(ConfigMaps, user.ref("a-tls-hosts")))?.data)
      .toEqual({ hosts: "" });
  });

  it("is reached with a Kubernetes token only where Ray checks those, and only over verified TLS", async (context) => {
    const { expect } = context;
    const user = await rayUser(sandbox, context);
    await user.ray.up({ ...TINY, name: "a" });
    await user.ray.waitReady("a", PODS_ONLY);
    const { connection } = user.client;
    // The API server goes by the client certificate, so any token will do beside it.
    const withToken = new KubeClient(new Transport({ ...connection, user: { ...connection.user, token: "mine" } }));
    context.onTestFinished(() => withToken.close());
    const api = await startJobsApi("mine");
    context.onTestFinished(api.close);
    for (const pod of await sandbox.admin.list(Pods, { namespace: user.namespace }))
      sandbox.network.publish(pod, { 8265: api.port });
    const ask = async (options = {}) => (await createRay(withToken).jobs("a", options)).rayVersion();

    await expect(ask()).rejects.toMatchObject({ name: "DashboardError", status: 403 });
    await user.client.patch(RayClusters, user.ref("a"), { spec: { authOptions: { enableK8sTokenAuth: true } } });
    expect(await ask()).toBe("2.55.1");
    expect((await createRay(withToken).dashboard("a")).token).toBeUndefined();

    const caFile = join(scratchDirectory(), "other-ca.crt");
    await writeFile(caFile, sandbox.ca);
    await expect(ask({ caFile })).rejects.toMatchObject({ hint: expect.stringContaining("--ca-file") });
    await expect(user.ray.waitReady("a", { caFile })).rejects.toMatchObject({ name: "DashboardError" });
  });

  it("pauses a cluster in a Kueue queue through its Workload, and activates none that it did not stop", async (context) => {
    const { expect } = context;
    const { ray, client, ref } = await rayUser(sandbox, context);
    await ray.up({ ...TINY, name: "a" });
    const cluster = await client.patch(RayClusters, ref("a"), { metadata: { labels: { [QUEUE_NAME_LABEL]: "q" } } });
    const podSets = [{ name: "head", count: 1, template: cluster.spec.headGroupSpec.template }];
    const workload = (name: string, active: boolean) => {
      const metadata = { ...ref(name), ownerReferences: [controllerReference(cluster)] };
      return sandbox.admin.create(Workloads, { metadata, spec: { podSets, active } });
    };
    await workload("stopped-by-admin", false);
    await workload("work", true);
    const active = async () => (await client.list(Workloads, ref(""))).map(({ spec }) => spec.active);

    await ray.pause("a");
    await expect.poll(active).toEqual([false, false]);
    expect(await ray.status("a")).toMatchObject({ state: "Suspended", reason: "Paused" });
    await ray.resume("a");
    await expect.poll(active).toEqual([false, true]);
  });

  it("stops a RayJob in a Kueue queue through its Workload", async (context) => {
    const { expect } = context;
    const { ray, client, ref } = await rayUser(sandbox, context);
    await ray.rayJobs.submit({ name: "j", entrypoint: "x", cluster: TINY });
    const job = await client.patch(RayJobs, ref("j"), { metadata: { labels: { [QUEUE_NAME_LABEL]: "q" } } });
    const podSets = [{ name: "head", count: 1, template: job.spec.rayClusterSpec.headGroupSpec.template }];
    const metadata = { ...ref("work"), ownerReferences: [controllerReference(job)] };
    await sandbox.admin.create(Workloads, { metadata, spec: { podSets, active: true } });
    const active = async () => (await client.get(Workloads, ref("work"))).spec.active;
    await ray.rayJobs.stop("j");
    await expect.poll(active).toBe(false);
    await ray.rayJobs.resubmit("j");
    await expect.poll(active).toBe(true);
  });

  it("with manageAll, protects another SDK's cluster but adds no second copy of what a 2023 cluster brings", async (context) => {
    const { expect } = context;
    await sandbox.deploy({ parts: ["ray"], settings: { ray: { manageAll: true, rayDashboardOAuthEnabled: false } } });
    const { client, ref, names, namespace } = await rayUser(sandbox, context);
    const exposureOf = async (name: string) =>
      (await client.get(RayClusters, ref(name))).metadata.annotations?.["slipway.dev/exposure"];

    const old = foreign("old", namespace, { envs: { RAY_USE_TLS: "1" } });
    old.spec.headGroupSpec.template.spec.initContainers = [{ name: "create-cert", image: "theirs" }];
    expect((await client.create(RayClusters, old)).spec.headGroupSpec.template.spec.initContainers).toHaveLength(1);
    await expect.poll(() => exposureOf("old")).toMatch(/^None/);
    await client.create(Secrets, { metadata: ref("ca-secret-old"), data: secretData({ "ca.crt": "theirs" }) });
    expect([await names(Routes), await names(Secrets)]).toEqual([[], ["ca-secret-old"]]);

    await client.create(RayClusters, foreign("new", namespace));
    await expect.poll(() => exposureOf("new")).toMatch(/^None: it has no token auth/);
    expect(await names(Routes)).toEqual(["rayclient-new"]);

    const open = foreign("open", namespace);
    open.spec.headGroupSpec.enableIngress = true;
    await expect(client.create(RayClusters, open)).rejects.toThrow("enableIngress");
  });
});
