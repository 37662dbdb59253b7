// Under a KubeRay that knows no token auth, as a user who holds only the shipped role.
import { beforeAll, describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Secrets } from "../../../src/api/core.js";
import { Pods } from "../../../src/api/pod.js";
import { RayClusters, RayJobs } from "../../../src/api/ray.js";
import { describeWithPeers, KUBERAY_OLD, useSandbox } from "../../support/index.js";
import { PODS_ONLY, rayUser, serveDashboard, TINY } from "./fixtures.js";

describeWithPeers("under KubeRay 1.4", [KUBERAY_OLD], (peers) => {
  const sandbox = useSandbox({ peers, parts: ["ray", "queue"] });
  beforeAll(() => (peers.length === 0 ? sandbox.kuberay.playOldRelease("1.4") : undefined));

  it.concurrent.for(["plain", "appwrapper"] as const)(
    "a %s cluster gets a token all the same",
    async (via, context) => {
      const { expect } = context;
      const user = await rayUser(sandbox, context);
      await user.ray.up({ ...TINY, name: "a", via });
      const api = await serveDashboard(sandbox, context, user, "a");
      expect(await user.ray.waitReady("a")).toMatchObject({ reason: "Ready", auth: "token" });
      const jobs = await user.ray.jobs("a");
      expect([api.token?.length, await jobs.rayVersion()]).toEqual([43, "2.55.1"]);
      jobs.close();

      const tokens = async () => (await user.names(Secrets)).filter((name) => name.includes("token"));
      const [name] = await tokens();
      const pods = await user.client.list(Pods, { namespace: user.namespace });
      const variables = [
        { name: "RAY_AUTH_MODE", value: "token" },
        { name: "RAY_AUTH_TOKEN", valueFrom: { secretKeyRef: { name, key: "auth_token" } } },
      ];
      expect(pods.map(({ spec }) => spec.containers[0]?.env)).toEqual(Array(2).fill(expect.arrayContaining(variables)));
      await user.ray.apply({ ...TINY, name: "a", via });
      expect(await tokens()).toEqual([name]);

      const onIt = user.ray.rayJobs.submit({ name: "j", entrypoint: "x", clusterName: "a" });
      await expect(onIt).rejects.toThrow("older than 1.5.1");
      await user.ray.down("a");
      await expect.poll(tokens, { timeout: 60_000 }).toEqual([]);
    },
  );

  it.concurrent("a RayJob is refused, unless its owner wants no token", async (context) => {
    const { expect } = context;
    const { ray, names } = await rayUser(sandbox, context);
    for (const via of ["plain", "appwrapper"] as const) {
      const job = ray.rayJobs.submit({ name: "j", entrypoint: "x", cluster: { ...TINY, via } });
      await expect(job).rejects.toThrow("older than 1.5.1");
    }
    expect([await names(RayJobs), await names(AppWrappers)]).toEqual([[], []]);
    await ray.rayJobs.submit({ name: "j", entrypoint: "x", cluster: { ...TINY, auth: "none" } });
    await expect.poll(() => ray.rayJobs.status("j")).toMatchObject({ state: "Running" });
  });

  if (peers.length > 0) return;
  describe("and under 1.1", () => {
    beforeAll(() => sandbox.kuberay.playOldRelease("1.1"));

    it("a cluster becomes ready, and its URL leads to its Service however long its name", async (context) => {
      const user = await rayUser(sandbox, context);
      const name = "n".repeat(50);
      await user.ray.up({ ...TINY, name });
      await context.expect(user.ray.waitReady(name, { ...PODS_ONLY, timeoutMs: 30_000 })).resolves.toMatchObject({
        workers: { ready: 1, desired: 1 },
      });
      context.expect((await user.client.get(RayClusters, user.ref(name))).status?.conditions).toBeUndefined();
      await serveDashboard(sandbox, context, user, name);
      context.expect(await user.ray.waitReady(name, { timeoutMs: 30_000 })).toMatchObject({ reason: "Ready" });
    });
  });
});
