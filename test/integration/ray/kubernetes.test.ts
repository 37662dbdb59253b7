// Without Routes: Ingresses, a Gateway, or nothing at all.
import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { describe, it } from "vitest";
import { CoreEvents } from "../../../src/api/core.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { HttpRoutes } from "../../../src/api/gateway.js";
import { Ingresses } from "../../../src/api/networking.js";
import { forwardPort } from "../../../src/kube/port-forward.js";
import { timestamp } from "../../../src/kube/time.js";
import { looseCrd } from "../../../src/sandbox/crds.js";
import { scratchDirectory, uniqueName, useSandbox } from "../../support/index.js";
import { PODS_ONLY, rayUser, serveDashboard, TINY } from "./fixtures.js";

const DOMAIN = "apps.sandbox.localhost";
const sandbox = useSandbox({
  platform: "kubernetes",
  parts: ["ray"],
  settings: { ray: { allowed: { domains: [DOMAIN] } } },
});

describe("on plain Kubernetes", () => {
  it("a cluster gets two Ingresses, and a tenant's own take their place", async (context) => {
    const { expect } = context;
    const user = await rayUser(sandbox, context);
    const { namespace } = user;
    const hosts = async () =>
      (await user.client.list(Ingresses, { namespace })).map(({ spec }) => spec.rules?.[0]?.host);
    await user.ray.up({ ...TINY, name: "a" });
    await serveDashboard(sandbox, context, user, "a");
    await user.ray.waitReady("a");
    expect(await hosts()).toEqual([`ray-dashboard-a-${namespace}.${DOMAIN}`, `rayclient-a-${namespace}.${DOMAIN}`]);
    const jobs = await user.ray.jobs("a");
    expect([jobs.url, await jobs.rayVersion()]).toEqual([
      expect.stringMatching(/^https:\/\/ray-dashboard-a-/),
      "2.55.1",
    ]);

    const host = `${namespace}.${DOMAIN}`;
    await user.ray.apply({
      ...TINY,
      name: "a",
      ingressOptions: { ingresses: [{ ingressName: "mine", port: 8265, host }] },
    });
    await expect.poll(hosts).toEqual([host]);
    expect((await user.ray.status("a")).dashboardUrl).toContain(`//${host}:`);
  });

  it("two clusters that spell one host get two, also when they are asked for at once", async (context) => {
    const space = uniqueName("dev");
    const users = [await rayUser(sandbox, context, `ml-${space}`), await rayUser(sandbox, context, space)];
    const statuses = await Promise.all(
      users.map(async ({ ray }, index) => {
        const name = index ? "train-ml" : "train";
        await ray.up({ ...TINY, name });
        return ray.waitReady(name, PODS_ONLY);
      }),
    );
    const urls = statuses.flatMap(({ dashboardUrl, clientUrl }) => [dashboardUrl, clientUrl]);
    context.expect([...new Set(urls)]).toEqual(Array(4).fill(context.expect.stringContaining(DOMAIN)));
  });

  it("a token goes round a plain HTTP Ingress, through the API server", async (context) => {
    await sandbox.changeSettings({ ray: { ingressTls: false } });
    context.onTestFinished(() => sandbox.changeSettings({ ray: { ingressTls: true } }));
    const { ray } = await rayUser(sandbox, context);
    await ray.up({ ...TINY, name: "a" });
    context.expect((await ray.waitReady("a", PODS_ONLY)).dashboardUrl).toMatch(/^http:\/\/ray-dashboard-a-/);
    const { url, close } = await ray.dashboard("a");
    close();
    context.expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  });

  it("a Gateway's HTTPRoute replaces the Ingresses", async (context) => {
    const { expect } = context;
    const { ray, names, client, ref, namespace } = await rayUser(sandbox, context);
    await ray.up({ ...TINY, name: "a" });
    await ray.waitReady("a", PODS_ONLY);
    const crd = looseCrd(HttpRoutes);
    crd.metadata.annotations = { "api-approved.kubernetes.io": "unapproved, a stand-in" };
    await sandbox.installCrds([crd]);
    context.onTestFinished(async () => void (await sandbox.admin.delete(CustomResourceDefinitions, crd)));
    const parentRef = { name: "shared", namespace: "infra" };
    await sandbox.changeSettings({ ray: { gateway: { ...parentRef, hostname: "gateway.localhost" } } });
    await expect.poll(async () => [await names(Ingresses), await names(HttpRoutes)]).toEqual([[], ["ray-dashboard-a"]]);
    expect((await ray.status("a")).reason).toBe("RoutePending");

    const conditions = ["Accepted", "ResolvedRefs"].map((type) => ({
      type,
      status: "True",
      reason: type,
      message: "",
      lastTransitionTime: timestamp(),
    }));
    const status = { parents: [{ parentRef, controllerName: "example.com/gateway", conditions }] };
    await sandbox.admin.patch(
      HttpRoutes,
      await client.get(HttpRoutes, ref("ray-dashboard-a")),
      { status },
      { subresource: "status" },
    );
    expect((await ray.status("a")).dashboardUrl).toBe(
      `https://gateway.localhost:${sandbox.router.address.port}/ray/${namespace}/a`,
    );
  });

  it("with no domain the operator says so, and jobs go through a port-forward", async (context) => {
    const { expect } = context;
    await sandbox.deploy({ parts: ["ray"], settings: { ray: { ingressDomain: null } } });
    const user = await rayUser(sandbox, context);
    await user.ray.up({ ...TINY, name: "a" });
    const api = await serveDashboard(sandbox, context, user, "a");
    expect(await user.ray.waitReady("a")).toMatchObject({
      reason: "NotExposed",
      message: expect.stringContaining("ingressDomain"),
    });
    await expect
      .poll(() => user.client.list(CoreEvents, { namespace: user.namespace, fieldSelector: "reason=NoIngressDomain" }))
      .not.toEqual([]);

    const [directory, content] = [scratchDirectory(), randomBytes(3_000_000)];
    await writeFile(join(directory, "data"), content);
    const submitted = user.cli(["job", "submit", "-c", "a", "--id", "j", "--working-dir", directory, "--", "true"]);
    await expect.poll(() => api.tails.size).toBe(1);
    api.write("j", "done\n");
    api.end("j", "SUCCEEDED");
    expect(await submitted).toMatchObject({ code: 0, stdout: "done\n" });
    expect(content.equals(unzipSync([...api.packages.values()][0] as Buffer).data as Uint8Array)).toBe(true);

    const forwarding = user.cli(["ray", "dashboard", "a"]);
    await expect.poll(() => forwarding.output.stderr).toContain("Forwarding");
    expect((await fetch(`${/http:\S+/.exec(forwarding.output.stdout)}/api/version`)).status).toBe(401);
    forwarding.child.kill("SIGINT");
    expect((await forwarding).code).toBe(0);

    const nobody = await sandbox.user("nobody");
    await expect(forwardPort(nobody.client, user.ref("any"), { port: 8265 })).rejects.toMatchObject({ status: 403 });
  });
});
