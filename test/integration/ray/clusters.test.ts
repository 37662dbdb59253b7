// On OpenShift, as a user who holds only the shipped role.
import { randomBytes, X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { ConfigMaps, Nodes, Secrets, secretData, secretValue } from "../../../src/api/core.js";
import { Ingresses, NetworkPolicies } from "../../../src/api/networking.js";
import { Pods } from "../../../src/api/pod.js";
import { RayClusters, RayJobs } from "../../../src/api/ray.js";
import { Routes } from "../../../src/api/route.js";
import { childNames } from "../../../src/ray/conventions.js";
import { createAuthority, issueCertificate } from "../../../src/support/certificates.js";
import { packagePath } from "../../../src/support/package.js";
import { describeWithPeers, KUBERAY, runCli, scratchDirectory, uniqueName, useSandbox } from "../../support/index.js";
import { PODS_ONLY, rayUser, serveDashboard, TINY } from "./fixtures.js";

describeWithPeers("on OpenShift", [KUBERAY], (peers) => {
  const sandbox = useSandbox({ peers, parts: ["ray", "queue", "capacity"] });

  describe.concurrent("a cluster", () => {
    it("gets CodeFlare's default sizes and token auth, and bad options store nothing", async (context) => {
      const { expect } = context;
      const { ray, client, ref, names } = await rayUser(sandbox, context);
      await expect(ray.apply({ name: "n".repeat(54) })).rejects.toThrow("at most 53");
      await expect(ray.apply({ name: "a", localQueue: "none" })).rejects.toThrow("localQueue:");
      await expect(ray.apply({ ...TINY, name: "a", auth: "oauth", via: "appwrapper" })).rejects.toThrow(
        "rayDashboardOAuthEnabled",
      );
      await expect(ray.apply({ ...TINY, name: "a", ingressDomain: "x.example" })).rejects.toThrow(
        "ray.allowed.domains",
      );
      await ray.up({ name: "a", via: "plain" }, { dryRun: true });
      expect([await names(RayClusters), await names(AppWrappers)]).toEqual([[], []]);

      // Pods of this size would take the room of the other tests.
      await ray.apply({ name: "a", image: "ray", via: "plain", machineTypes: ["absent"] });
      const { spec } = await client.get(RayClusters, ref("a"));
      expect(spec.authOptions).toEqual({ mode: "token" });
      expect((await ray.status("a")).groups).toMatchObject([
        { requests: { cpu: 1, memory: "5G" }, limits: { cpu: 2, memory: "8G" } },
        { replicas: 1, requests: { cpu: 1, memory: "3G" }, limits: { cpu: 1, memory: "6G" } },
      ]);
      await expect.poll(async () => (await ray.status("a")).reason).toBe("Unschedulable");
      await expect(ray.up({ name: "a" })).rejects.toMatchObject({ status: 409 });
      await expect(ray.jobs("a")).rejects.toMatchObject({ name: "RayClusterError", status: { state: "Starting" } });
    });

    it("is neither started nor changed while it is going down", async (context) => {
      const { expect } = context;
      const { ray, ref } = await rayUser(sandbox, context);
      const cluster = { ...TINY, name: "a", via: "plain" } as const;
      const setFinalizers = (finalizers) => sandbox.admin.patch(RayClusters, ref("a"), { metadata: { finalizers } });
      await ray.up(cluster);
      await setFinalizers(["example.com/hold"]);
      await ray.down("a");

      await expect(ray.up(cluster)).rejects.toThrow("still going down");
      await expect(ray.apply(cluster)).rejects.toThrow("still going down");
      await setFinalizers([]);
    });

    it("has two Routes with no domain asked for, its own URLs, and leaves nothing behind", async (context) => {
      const { expect } = context;
      const { ray, names, namespace } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "a-b" });
      expect(await ray.up({ ...TINY, name: "a", via: undefined })).toMatchObject({ via: "appwrapper" });
      for (const name of ["a", "a-b"]) {
        await ray.waitReady(name, PODS_ONLY);
        const host = `${name}-${namespace}.apps.sandbox.localhost:${sandbox.router.address.port}`;
        const urls = { dashboardUrl: `https://ray-dashboard-${host}`, clientUrl: `ray://rayclient-${host}` };
        await expect.poll(() => ray.list()).toContainEqual(expect.objectContaining({ name, state: "Ready", ...urls }));
      }
      const routes = await sandbox.admin.list(Routes, { namespace });
      expect(routes.map(({ metadata }) => metadata.annotations?.["openshift.io/host.generated"])).toEqual(
        Array(4).fill("true"),
      );
      expect([await names(Ingresses), (await names(NetworkPolicies)).length]).toEqual([[], 4]);

      expect([await ray.down("a", { wait: true }), await ray.down("a"), await ray.down("a-b")]).toEqual([
        true,
        false,
        true,
      ]);
      const left = () =>
        Promise.all([AppWrappers, RayClusters, Routes, Secrets, ConfigMaps, NetworkPolicies].map(names));
      await expect.poll(async () => (await left()).flat()).toEqual([]);
    });

    it("learns its client host only once the router has admitted it, however long the names", async (context) => {
      const { expect } = context;
      const { ray, names, namespace, ref } = await rayUser(sandbox, context, uniqueName("s".repeat(31)));
      const name = "n".repeat(50);
      const admit = sandbox.router.holdAdmission(namespace);
      await ray.up({ ...TINY, name });
      await expect.poll(() => ray.status(name)).toMatchObject({ stage: "route", reason: "RoutePending" });
      await expect(ray.waitReady(name, { timeoutMs: 1500 })).rejects.toMatchObject({ name: "TimeoutError" });
      expect(await names(ConfigMaps)).toEqual([]);

      admit();
      await expect.poll(() => names(ConfigMaps)).toEqual([`${name}-tls-hosts`]);
      const { data } = await sandbox.admin.get(ConfigMaps, ref(`${name}-tls-hosts`));
      expect(await ray.waitReady(name, PODS_ONLY)).toMatchObject({
        reason: "Ready",
        clientUrl: expect.stringContaining(`//${data?.hosts}:`),
      });
    });

    it("is resized by apply, which leaves suspend alone and overrules others only with force", async (context) => {
      const { expect } = context;
      const { ray, client, ref } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "a" });
      const { spec: before } = await client.patch(RayClusters, ref("a"), { spec: { suspend: true } });
      await ray.apply({ ...TINY, name: "a", numWorkers: 3, via: undefined });
      const { spec } = await client.get(RayClusters, ref("a"));
      expect(spec).toMatchObject({
        suspend: true,
        workerGroupSpecs: [{ replicas: 3 }],
        headGroupSpec: before.headGroupSpec,
      });

      await client.patch(RayClusters, ref("a"), { spec: { rayVersion: "2.60.0" } });
      await expect(ray.apply({ ...TINY, name: "a" })).rejects.toMatchObject({
        hint: expect.stringContaining("--force"),
      });
      await ray.apply({ ...TINY, name: "a" }, { force: true });
      expect((await client.get(RayClusters, ref("a"))).spec.rayVersion).toBe("2.55.1");
    });

    it("gives a client certificate that is renewed with the cluster and removed with it", async (context) => {
      const { expect } = context;
      const { ray, client, ref, names } = await rayUser(sandbox, context);
      const issue = async () => {
        await ray.apply({ ...TINY, name: "a" });
        await ray.waitReady("a", PODS_ONLY);
        const env = await ray.env("a");
        const secret = await client.get(Secrets, ref(childNames(await client.get(RayClusters, ref("a"))).caSecret));
        const certificate = new X509Certificate(await readFile(env.RAY_TLS_SERVER_CERT as string));
        expect(certificate.verify(new X509Certificate(secretValue(secret, "ca.crt") as string).publicKey)).toBe(true);
        return { serial: certificate.serialNumber, key: env.RAY_TLS_SERVER_KEY as string };
      };
      const first = await issue();
      expect((await stat(first.key)).mode & 0o777).toBe(0o600);
      expect(await issue()).toEqual(first);

      const secret = await client.get(Secrets, ref(childNames(await client.get(RayClusters, ref("a"))).caSecret));
      const authority = { cert: secretValue(secret, "ca.crt") as string, key: secretValue(secret, "ca.key") as string };
      const expired = await issueCertificate({ commonName: "a", lifetimeMs: -1000 }, authority);
      await writeFile(first.key, expired.key);
      await writeFile(first.key.replace(/key$/, "crt"), expired.cert);
      const renewed = await issue();
      expect(renewed.serial).not.toBe(new X509Certificate(expired.cert).serialNumber);

      // A CA near its end is renewed, and what it has signed stays valid.
      const ending = await createAuthority({ commonName: "root-ca", lifetimeMs: 60_000 });
      const signed = new X509Certificate(
        (await issueCertificate({ commonName: "pod", lifetimeMs: 60_000 }, ending)).cert,
      );
      await sandbox.admin.patch(Secrets, secret, { data: secretData({ "ca.crt": ending.cert, "ca.key": ending.key }) });
      const stored = async () => new X509Certificate(secretValue(await client.get(Secrets, secret), "ca.crt"));
      await expect
        .poll(async () => Date.parse((await stored()).validTo))
        .toBeGreaterThan(Date.now() + 365 * 86_400_000);
      const next = await stored();
      expect([next.ca, signed.checkIssued(next), signed.verify(next.publicKey)]).toEqual([true, true, true]);

      // Without our label the operator does not see it.
      const ended = await createAuthority({ commonName: "root-ca", lifetimeMs: -1000 });
      const data = secretData({ "ca.crt": ended.cert, "ca.key": ended.key });
      await sandbox.admin.patch(Secrets, secret, { metadata: { labels: null }, data });
      await expect(ray.env("a")).rejects.toThrow('the certificate authority of Ray cluster "a" expired');

      await client.delete(RayClusters, ref("a"));
      await expect.poll(() => names(Secrets)).toEqual([]);
      expect((await issue()).serial).not.toBe(renewed.serial);
      await ray.down("a");
      expect(existsSync(first.key)).toBe(false);
    });

    it("is waited for through a silent dashboard, but not one that ignores the token", async (context) => {
      const { expect } = context;
      const user = await rayUser(sandbox, context);
      sandbox.kubelets.setPods({ namespace: user.namespace }, "image-pull-error");
      await user.ray.up({ ...TINY, name: "a" });
      const reasons: string[] = [];
      for await (const { reason } of user.ray.progress("a")) {
        if (reasons.includes(reason)) continue;
        reasons.push(reason);
        if (reason === "ImagePullBackOff") sandbox.kubelets.setPods({ namespace: user.namespace }, "running");
        if (reason === "DashboardStarting") await serveDashboard(sandbox, context, user, "a");
      }
      expect(reasons.slice(-2)).toEqual(["DashboardStarting", "Ready"]);
      await serveDashboard(sandbox, context, user, "a", { open: true });
      await expect(user.ray.waitReady("a")).rejects.toMatchObject({ status: { reason: "DashboardOpen" } });
    });

    it("is paused once idle, but not while busy, unreachable, serving or holding an actor", async (context) => {
      const { expect } = context;
      const user = await rayUser(sandbox, context);
      await user.ray.up({ ...TINY, name: "a", via: "appwrapper", idleTimeout: "1s" });
      await user.ray.waitReady("a", PODS_ONLY);
      const api = await serveDashboard(sandbox, context, user, "a");
      // Looks are a quarter of the timeout apart.
      const outlastTimeout = async () => {
        const looks = api.calls.length + 16;
        await expect.poll(() => api.calls.length).toBeGreaterThan(looks);
        expect(await user.ray.status("a")).toMatchObject({ state: "Ready", idleSince: undefined });
      };
      api.jobs.set("client", { type: "DRIVER", submission_id: "client", status: "RUNNING", entrypoint: "", log: "" });
      await outlastTimeout();
      api.controls.down = true;
      api.end("client", "SUCCEEDED");
      await outlastTimeout();
      expect((await user.cli(["ray", "status", "a"])).stdout).toMatch(/Idle: +unknown .* will not be paused/);
      expect(await sandbox.operator.metrics()).toContain(`slipway_ray_idle_unknown{namespace="${user.namespace}"} 1`);
      Object.assign(api.residents, { actors: ["_dataset_stats_actor", "mine"] });
      api.controls.down = false;
      await outlastTimeout();
      Object.assign(api.residents, { applications: { app: {} }, actors: ["_dataset_stats_actor", "serve"] });
      await outlastTimeout();
      api.residents.applications = {};
      await expect.poll(() => user.names(Pods)).toEqual([]);
      expect([await user.names(AppWrappers), await user.names(RayClusters)]).toEqual([["a"], ["a"]]);
      expect(await user.cli(["ray", "status", "a"])).toMatchObject({
        stdout: expect.stringMatching(/Suspended \(IdleTimeout\): it was paused at/),
        stderr: expect.stringContaining("slipway ray resume a"),
      });
    });
  });

  describe.concurrent("the command line", () => {
    it("runs a job with the Secret's token, exits with its result, and says how to reattach", async (context) => {
      const { expect } = context;
      const user = await rayUser(sandbox, context);
      await user.ray.up({ ...TINY, name: "a" });
      const api = await serveDashboard(sandbox, context, user, "a");
      const shown = JSON.parse((await user.cli(["ray", "dashboard", "a", "-o", "json"])).stdout);
      expect(shown).toMatchObject({ token: api.token, forwarded: false });

      const first = user.cli(["job", "submit", "--cluster", "a", "--id", "j", "--", "echo", "it's $HOME"]);
      await expect.poll(() => api.tails.size).toBe(1);
      expect(api.jobs.get("j")?.entrypoint).toBe(String.raw`echo 'it'\''s $HOME'`);
      first.child.kill("SIGINT");
      const hint = /slipway job logs --follow j --cluster a\n.*slipway job stop j --cluster a/;
      expect(await first).toMatchObject({ code: 130, stderr: expect.stringMatching(hint) });

      api.write("j", "output\n");
      api.end("j", "FAILED", { driver_exit_code: 3 });
      expect(await user.cli(["job", "logs", "--follow", "j", "--cluster", "a"])).toMatchObject({
        code: 3,
        stdout: "output\n",
      });
      const direct = (...args: string[]) =>
        runCli(["job", ...args, "--address", `127.0.0.1:${api.port}`], { env: { RAY_AUTH_TOKEN: api.token } });
      expect((await direct("list")).stdout).toMatch(/^j +FAILED/m);

      api.controls.logs = false;
      api.end("j", "SUCCEEDED");
      expect(await direct("logs", "-f", "j")).toMatchObject({
        code: 0,
        stderr: expect.stringContaining("cannot be read"),
      });
    });

    it("renders the example without a cluster, also as Windows saves it, and the server accepts it", async (context) => {
      const { expect } = context;
      const example = packagePath("examples/ray/cluster.yaml");
      const input = Buffer.from(`\uFEFF${(await readFile(example, "utf8")).replaceAll("\n", "\r\n")}`, "utf16le");
      const clean = await runCli(["ray", "up", "-f", example, "--dry-run", "-o", "yaml"]);
      expect(clean.stdout).toContain("orderedinstance: m5.xlarge_g4dn.xlarge_m5.xlarge");
      expect(await runCli(["ray", "up", "-f", "-", "--dry-run"], { input })).toEqual(clean);
      const user = await rayUser(sandbox, context);
      expect(await user.kubectl(["create", "--dry-run=server", "-f", "-"], { input: clean.stdout })).toMatchObject({
        code: 0,
      });
      expect(await user.cli(["ray", "status", "x"])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('no Ray cluster "x"'),
      });
    });

    it("refuses an empty file, which would reset a cluster to the defaults", async ({ expect }) => {
      expect(await runCli(["ray", "apply", "x", "-f", "-", "--dry-run"], { input: "# nothing\n" })).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("standard input is empty"),
      });
    });
  });

  describe("the example cluster", () => {
    it("gets its machines, says how it starts and when it idles out, and gives them back", async (context) => {
      const { expect } = context;
      const user = await rayUser(sandbox, context);
      const up = await user.cli([
        "ray",
        "up",
        "-f",
        packagePath("examples/ray/cluster.yaml"),
        "--wait",
        "--no-dashboard-check",
      ]);
      expect(up, up.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("3 of 3 ready") });
      expect(up.stderr).toMatch(/in a v1beta1 AppWrapper.*paused after 30m.* ready /s);
      expect((await user.cli(["ray", "list"])).stdout).toMatch(/^training +Ready +3\/3 +appwrapper/m);

      const { uid } = (await user.client.get(AppWrappers, user.ref("training"))).metadata;
      const bought = () => sandbox.admin.list(Nodes, { labelSelector: `slipway.dev/owner=${uid}` });
      expect(await bought()).toHaveLength(4);
      expect((await user.cli(["ray", "down", "training"])).code).toBe(0);
      await expect.poll(bought).toEqual([]);
    });
  });

  describe.concurrent("a RayJob", () => {
    it("needs exactly one cluster option, owns its files, and takes its cluster down when stopped", async (context) => {
      const { expect } = context;
      const { ray, client, ref, names } = await rayUser(sandbox, context);
      const workingDir = scratchDirectory();
      const job = { name: "j", entrypoint: "python main.py", workingDir };
      await expect(ray.rayJobs.submit(job)).rejects.toThrow("exactly one");
      await expect(ray.rayJobs.submit({ ...job, cluster: TINY, clusterName: "a" })).rejects.toThrow("exactly one");
      await writeFile(join(workingDir, "main.py"), randomBytes(2 * 1024 * 1024));
      await expect(ray.rayJobs.submit({ ...job, cluster: TINY })).rejects.toThrow(
        "2 MiB, above a RayJob's limit of 1 MiB",
      );
      expect(await names(RayJobs)).toEqual([]);

      await writeFile(join(workingDir, "main.py"), "print(1)");
      await ray.rayJobs.submit({ ...job, cluster: TINY });
      const { metadata, spec } = await client.get(RayJobs, ref("j"));
      expect(spec).toMatchObject({ shutdownAfterJobFinishes: true, runtimeEnvYAML: "working_dir: /home/ray/files\n" });
      expect((await client.get(Secrets, ref("j-files"))).metadata.ownerReferences).toMatchObject([
        { uid: metadata.uid },
      ]);
      await expect.poll(() => ray.rayJobs.list()).toMatchObject([{ state: "Running" }]);
      await expect(ray.down((await ray.rayJobs.status("j")).clusterName as string)).rejects.toThrow(
        "belongs to RayJob",
      );

      await ray.rayJobs.stop("j");
      await expect
        .poll(async () => [(await ray.rayJobs.status("j")).state, await names(RayClusters)])
        .toEqual(["Suspended", []]);
      await ray.rayJobs.resubmit("j");
      await expect.poll(() => ray.rayJobs.status("j")).toMatchObject({ state: "Running" });
      await ray.rayJobs.delete("j");
      await expect.poll(async () => [await names(Secrets), await names(RayClusters)]).toEqual([[], []]);
    });

    it("runs in a wrapper where a dispatcher serves it", async (context) => {
      const { ray } = await rayUser(sandbox, context);
      const launch = await ray.rayJobs.submit({ name: "j", entrypoint: "x", cluster: { ...TINY, via: undefined } });
      context.expect(launch.via).toBe("appwrapper");
      await context.expect.poll(() => ray.rayJobs.status("j")).toMatchObject({ state: "Running" });
    });
  });
});
