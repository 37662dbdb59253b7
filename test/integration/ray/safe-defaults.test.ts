// Nothing is deleted unasked, and nothing is open. As a user who holds only the shipped role.
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { ConfigMaps, Namespaces, Services } from "../../../src/api/core.js";
import { NetworkPolicies } from "../../../src/api/networking.js";
import { Pods } from "../../../src/api/pod.js";
import { PriorityClasses } from "../../../src/api/priority-class.js";
import { RayClusters, RayJobs } from "../../../src/api/ray.js";
import { Routes } from "../../../src/api/route.js";
import { Jobs } from "../../../src/api/workloads.js";
import { renderCluster } from "../../../src/ray/client/launch.js";
import { annotationOf } from "../../../src/ray/conventions.js";
import { describeWithPeers, KUBERAY, scratchDirectory, uniqueName, useSandbox } from "../../support/index.js";
import { PODS_ONLY, rayUser, serveDashboard, TINY } from "./fixtures.js";

describeWithPeers("by default", [KUBERAY], (peers) => {
  const sandbox = useSandbox({ peers, parts: ["ray", "queue"] });

  describe.concurrent("a cluster", () => {
    it("that shares its wrapper is paused when idle, and is not taken down with the rest", async (context) => {
      const { expect } = context;
      const user = await rayUser(sandbox, context);
      const cluster = renderCluster({ ...TINY, name: "inner", idleTimeout: "1s" }).manifest;
      const template = { spec: { restartPolicy: "Never", containers: [{ name: "c", image: "c" }] } };
      const sibling = { apiVersion: "batch/v1", kind: "Job", metadata: { name: "train" }, spec: { template } };
      const GenericItems = [cluster, sibling].map((generictemplate) => ({ generictemplate }));
      await sandbox.admin.create(AppWrappers, { metadata: user.ref("outer"), spec: { resources: { GenericItems } } });
      await user.ray.waitReady("inner", PODS_ONLY);
      const { uid } = (await sandbox.admin.get(Jobs, user.ref("train"))).metadata;

      const down = await user.cli(["ray", "down", "inner"]);
      expect(down).toMatchObject({ code: 1, stderr: expect.stringContaining('AppWrapper "outer" with Job train') });
      expect(down.stderr).toContain(`slipway ray pause inner -n ${user.namespace}`);
      await serveDashboard(sandbox, context, user, "inner");
      await expect.poll(() => user.ray.status("inner")).toMatchObject({ state: "Suspended", reason: "IdleTimeout" });
      await expect.poll(() => user.names(Pods)).toEqual([expect.stringMatching(/^train-/)]);
      expect((await sandbox.admin.get(Jobs, user.ref("train"))).metadata.uid).toBe(uid);
    });

    it("is paused and resumed with its URL and token unchanged", async (context) => {
      const { expect } = context;
      const { ray, cli, names, namespace } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "a" });
      await ray.waitReady("a", PODS_ONLY);
      const access = async () => (await cli(["ray", "dashboard", "a"])).stdout;
      const before = await access();
      expect([await ray.resume("a"), (await cli(["ray", "pause", "a", "--wait"])).code, await ray.pause("a")]).toEqual([
        false,
        0,
        false,
      ]);
      expect(await names(Pods)).toEqual([]);
      await expect(ray.waitReady("a")).rejects.toMatchObject({
        status: { reason: "Paused" },
        hint: `Bring it back with: slipway ray resume a -n ${namespace}`,
      });
      expect(await cli(["ray", "resume", "a", "--wait", "--no-dashboard-check"])).toMatchObject({ code: 0 });
      expect(await access()).toBe(before);
      await expect(ray.pause("other")).rejects.toThrow('no Ray cluster "other"');
    });

    it("takes with it only the local files that it wrote", async (context) => {
      const { expect } = context;
      const space = uniqueName("dev");
      const [first, second] = [await rayUser(sandbox, context, `ml-${space}`), await rayUser(sandbox, context, space)];
      await first.ray.up({ ...TINY, name: "train" });
      await first.ray.waitReady("train", PODS_ONLY);
      const key = (await first.ray.env("train")).RAY_TLS_SERVER_KEY as string;
      const notes = join(dirname(key), "notes.txt");
      await writeFile(notes, "mine");
      await second.ray.down("train-ml");
      expect(existsSync(key)).toBe(true);
      await first.ray.down("train");
      expect([existsSync(key), existsSync(notes)]).toEqual([false, true]);
    });

    it("gets a host of its own where another namespace spells the same, and both keep theirs", async (context) => {
      const { expect } = context;
      const space = uniqueName("dev");
      const [first, second] = [await rayUser(sandbox, context, `ml-${space}`), await rayUser(sandbox, context, space)];
      await first.ray.up({ ...TINY, name: "train" });
      const theirs = await first.ray.waitReady("train", PODS_ONLY);
      await second.ray.up({ ...TINY, name: "train-ml" });
      const ours = await second.ray.waitReady("train-ml", PODS_ONLY);
      expect(theirs.dashboardUrl).toContain(`//ray-dashboard-train-ml-${space}.`);
      expect(ours).toMatchObject({ reason: "Ready", dashboardUrl: expect.stringMatching(/train-ml-\w{6}-dev/) });
      expect((await first.ray.status("train")).dashboardUrl).toBe(theirs.dashboardUrl);

      await first.ray.down("train", { wait: true });
      await expect.poll(() => first.names(Routes), { timeout: 60_000 }).toEqual([]);
      const routes = await second.names(Routes);
      for (const name of routes) await sandbox.admin.delete(Routes, second.ref(name));
      await expect.poll(() => second.names(Routes)).toEqual(routes);
    });

    it("whose image names no Ray version has a URL only while its head is known to want a token", async (context) => {
      const { expect } = context;
      const user = await rayUser(sandbox, context);
      const status = () => user.ray.status("a");
      await user.ray.up({ ...TINY, name: "a", image: "team/train:1.4.0" });
      await expect.poll(status).toMatchObject({ state: "Ready", reason: "TokenCheckPending" });
      await expect.poll(() => user.names(Routes)).toEqual(["rayclient-a"]);
      const { resourceVersion } = (await user.client.get(RayClusters, user.ref("a"))).metadata;
      await serveDashboard(sandbox, context, user, "a");
      expect(await user.ray.waitReady("a")).toMatchObject({ reason: "Ready" });
      // No version of the cluster has a passed check and no URL, which would end a wait too soon.
      const since = { namespace: user.namespace, resourceVersion, timeoutSeconds: 120 };
      const exposureOncePassed = async () => {
        for await (const { object } of sandbox.admin.watch(RayClusters, since)) {
          if (annotationOf(object, "tokenCheck")?.startsWith("Passed")) return annotationOf(object, "exposure");
        }
      };
      expect(await exposureOncePassed()).toBe("Route");

      // The same tag holds an old Ray at the next pull.
      await user.ray.pause("a");
      await expect.poll(() => user.names(Pods)).toEqual([]);
      await expect.poll(() => user.names(Routes)).toEqual(["rayclient-a"]);
      await user.ray.resume("a");
      await serveDashboard(sandbox, context, user, "a", { open: true });
      await expect
        .poll(status)
        .toMatchObject({ reason: "NotExposed", message: expect.stringContaining("without a token") });
      await user.ray.apply({ ...TINY, name: "a", image: "rayproject/ray:2.55.1" });
      await sandbox.admin.delete(Routes, user.ref("rayclient-a"));
      await expect.poll(() => user.names(Routes)).toEqual(["rayclient-a"]);
      expect(JSON.stringify((await user.client.get(RayClusters, user.ref("a"))).spec)).not.toContain("team/train");
    });

    it("with the longest name is reached with the token that KubeRay keeps under a shorter one", async (context) => {
      const user = await rayUser(sandbox, context);
      const name = `abc-${"n".repeat(49)}`;
      await user.ray.up({ ...TINY, name });
      const api = await serveDashboard(sandbox, context, user, name);
      const { token, forwarded } = await user.ray.dashboard(name);
      context.expect([token, forwarded]).toEqual([api.token, false]);
    });

    it("that OpenShift AI secures gets nothing of ours, and loses what it had", async (context) => {
      const { expect } = context;
      const { ray, client, ref, names } = await rayUser(sandbox, context);
      const annotations = { "odh.ray.io/secure-trusted-network": "true" };
      await ray.up({ ...TINY, name: "new", annotations });
      await ray.up({ ...TINY, name: "old" });
      await ray.waitReady("old", PODS_ONLY);
      await client.patch(RayClusters, ref("old"), { metadata: { annotations } });
      for (const name of ["new", "old"]) {
        expect(JSON.stringify((await client.get(RayClusters, ref(name))).spec)).not.toMatch(
          /workspace\/tls|RAY_USE_TLS/,
        );
        await expect.poll(async () => (await ray.status(name)).message).toContain("OpenShift AI");
      }
      await expect.poll(async () => [await names(Routes), await names(NetworkPolicies)]).toEqual([[], []]);
      expect(await names(ConfigMaps)).not.toContain("new-tls-hosts");
    });

    it("is ordered by its dispatch priority, which its owner cannot read", async (context) => {
      const { expect } = context;
      const { ray, client, ref } = await rayUser(sandbox, context);
      const high = await sandbox.admin.create(PriorityClasses, { metadata: { name: uniqueName("high") }, value: 700 });
      context.onTestFinished(async () => void (await sandbox.admin.delete(PriorityClasses, high)));
      const cluster = { ...TINY, name: "a", via: "appwrapper" } as const;
      await expect(ray.up({ ...cluster, dispatchPriority: "absent" })).rejects.toThrow('no PriorityClass "absent"');
      await ray.up({ ...cluster, dispatchPriority: high.metadata.name });
      expect((await client.get(AppWrappers, ref("a"))).spec.priority).toBe(700);
    });
  });

  describe.concurrent("a RayJob", () => {
    it("and a cluster cannot have one name, and so one Service", async (context) => {
      const { expect } = context;
      const { ray, client, ref } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "a" });
      await ray.rayJobs.submit({ name: "j", entrypoint: "x", cluster: TINY, activeDeadlineSeconds: 0 });
      await expect(ray.rayJobs.submit({ name: "a", entrypoint: "x", cluster: TINY })).rejects.toThrow(
        "take its Service",
      );
      await expect(ray.up({ ...TINY, name: "j" })).rejects.toThrow("take the Service");
      await ray.rayJobs.submit({ name: "a", entrypoint: "x", clusterName: "a" });
      await expect.poll(() => ray.rayJobs.list()).toMatchObject([{ state: "Running" }, { state: "Running" }]);
      expect((await client.get(Services, ref("a-head-svc"))).spec?.selector).toMatchObject({ "ray.io/cluster": "a" });
      expect((await client.get(RayJobs, ref("j"))).spec).not.toHaveProperty("activeDeadlineSeconds");
    });

    it("runs at the restricted Pod Security level, and says when its submitter is stuck", async (context) => {
      const { expect } = context;
      const { ray, client, namespace } = await rayUser(sandbox, context);
      const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
      await sandbox.admin.patch(Namespaces, { name: namespace }, { metadata: { labels } });
      const submitters = { namespace, labels: { "job-name": "j" } };
      sandbox.kubelets.setPods(submitters, "image-pull-error");
      const tolerations = [{ key: "team", operator: "Exists" }];
      const cluster = { ...TINY, imagePullSecrets: ["pull"], headTolerations: tolerations };
      await ray.rayJobs.submit({ name: "j", entrypoint: "x", cluster, workingDir: scratchDirectory() });
      const status = () => ray.rayJobs.status("j");
      await expect
        .poll(status)
        .toMatchObject({ state: "Initializing", message: expect.stringContaining("Back-off pulling") });
      expect(await client.list(Pods, { namespace, labelSelector: "job-name=j" })).toMatchObject([
        { spec: { imagePullSecrets: [{ name: "pull" }], tolerations: expect.arrayContaining(tolerations) } },
      ]);
      sandbox.kubelets.setPods(submitters, "running");
      await expect.poll(status).toMatchObject({ state: "Running" });
    });
  });
});
