// A cluster that changes, as a user who holds only the shipped role.
import { randomBytes } from "node:crypto";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Nodes } from "../../../src/api/core.js";
import { QUEUE_NAME_LABEL } from "../../../src/api/kueue.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { RayClusters } from "../../../src/api/ray.js";
import { packagePath } from "../../../src/support/package.js";
import { listen } from "../../../src/support/server.js";
import { describeWithPeers, KUBERAY, run, scratchDirectory, useSandbox } from "../../support/index.js";
import { PODS_ONLY, rayUser, TINY } from "./fixtures.js";

const SLOWLY = { timeout: 80_000, interval: 250 };
const TUNED = {
  ...TINY,
  name: "a",
  image: "registry.example.test/team/ray:2.55.1",
  imagePullSecrets: ["pull"],
  envs: { EPOCHS: "3" },
};

describeWithPeers("changing a cluster", [KUBERAY], (peers) => {
  const sandbox = useSandbox({ peers, parts: ["ray", "queue", "capacity"] });

  describe.concurrent("apply", () => {
    it.for(["plain", "appwrapper"] as const)(
      "keeps what flags do not repeat, and names what a file drops: %s",
      async (via, context) => {
        const { expect } = context;
        const { ray, cli } = await rayUser(sandbox, context);
        // No node is this large, so a wrapper waits.
        const cluster = { ...TUNED, via, workerCpuRequests: 500 };
        await ray.up(cluster);
        expect((await cli(["ray", "apply", "a", "--workers=2"])).stderr).toMatch(
          /is changed\.\n {2}num_workers: 1 -> 2\nFollow/,
        );
        await ray.scale("a", { workers: 3 });
        expect(await ray.apply({ ...cluster, numWorkers: 3 })).toMatchObject({ changes: [], needsRestart: false });

        const input = JSON.stringify({ ...cluster, envs: undefined, image: "rayproject/ray:2.55.1" });
        const { stderr } = await cli(["ray", "apply", "-f", "-"], { input });
        expect(stderr.match(/^ {2}.*/gm)).toEqual([
          `  image: ${TUNED.image} -> rayproject/ray:2.55.1`,
          "  num_workers: 3 -> 1",
          "  envs.EPOCHS: removed",
        ]);
        expect(stderr.includes("Its running pods stay as they were")).toBe(via === "plain");
      },
    );

    it("scales a wrapper that has started, and refuses any other change whole", async (context) => {
      const { expect } = context;
      const { ray, client, ref } = await rayUser(sandbox, context);
      const cluster = { ...TUNED, via: "appwrapper" } as const;
      await ray.up(cluster);
      await ray.waitReady("a", PODS_ONLY);
      const { metadata, spec } = await client.get(AppWrappers, ref("a"));
      const moved = ray.apply({ ...cluster, numWorkers: 2, machineTypes: ["m5.xlarge"] });
      await expect(moved).rejects.toThrow("and not machine_types: none -> m5.xlarge,m5.xlarge");
      expect(await client.get(AppWrappers, ref("a"))).toMatchObject({
        spec,
        metadata: { generation: metadata.generation },
      });
      expect((await ray.apply({ ...cluster, numWorkers: 2 })).changes).toEqual(["num_workers: 1 -> 2"]);
      expect((await ray.waitReady("a", PODS_ONLY)).workers).toEqual({ ready: 2, desired: 2 });
    });

    it("does not promise a token that the running head would ignore", async (context) => {
      const { ray } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "a", auth: "none" });
      await context.expect(ray.apply({ ...TINY, name: "a" })).rejects.toThrow("was started with none");
    });
  });

  describe.concurrent("the idle timeout", { timeout: 180_000 }, () => {
    it("asks the head's metrics if the dashboard is silent, and its pause outlasts a sync", async (context) => {
      const { expect } = context;
      const { ray, client, names, ref, namespace } = await rayUser(sandbox, context);
      const { manifest } = await ray.up({ ...TINY, name: "a", numWorkers: 0, idleTimeout: "1s" });
      await ray.waitReady("a", PODS_ONLY);
      let [actors, looks] = [1, 0];
      const server = createServer((_request, response) => {
        looks++;
        response.end(`ray_gcs_actors_count{} 1\nray_actors{Name="A",State="ALIVE"} ${actors}\n`);
      });
      context.onTestFinished(() => void server.close());
      const port = await listen(server, { host: "127.0.0.1", port: 0 }, "Ray's metrics");
      for (const head of await client.list(Pods, { namespace })) sandbox.network.publish(head, { 8080: port });
      // Looks are a quarter of the timeout apart.
      await expect.poll(() => looks, SLOWLY).toBeGreaterThan(6);
      expect(await ray.status("a")).toMatchObject({ state: "Ready", idleUnknownSince: undefined });
      actors = 0;
      await expect.poll(() => names(Pods), SLOWLY).toEqual([]);

      const synced = { ...manifest, spec: { ...manifest.spec, suspend: false } };
      await client.apply(RayClusters, synced, { fieldManager: "argocd-controller" });
      await client.patch(RayClusters, ref("a"), {
        metadata: { annotations: { "slipway.dev/paused": null } },
        spec: { suspend: null },
      });
      expect(await ray.status("a")).toMatchObject({ state: "Suspended", reason: "IdleTimeout" });
      await ray.resume("a");
      expect(await ray.waitReady("a", PODS_ONLY)).toMatchObject({ state: "Ready" });
    });

    it("counts a head whose Ray has died as idle", async (context) => {
      const { ray, namespace } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "a", numWorkers: 0, idleTimeout: "1s" });
      await ray.waitReady("a", PODS_ONLY);
      sandbox.kubelets.setPods({ namespace }, "failed");
      await context.expect.poll(() => ray.status("a"), SLOWLY).toMatchObject({ reason: "IdleTimeout" });
    });
  });

  describe.concurrent("a sweep", { timeout: 180_000 }, () => {
    it("leaves no cluster behind after Ctrl-C", async (context) => {
      const { expect } = context;
      const { ray, kubeconfig, names } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "other" });
      const script = run(process.execPath, [packagePath("examples/ray/sweep.mjs")], { kubeconfig });
      context.onTestFinished(() => void script.child.kill("SIGKILL"));
      await expect.poll(() => ray.list({ selector: "sweep=rate" }), SLOWLY).toHaveLength(3);
      script.child.kill("SIGINT");
      await script;
      expect(script.child.signalCode, script.output.stderr).toBe("SIGINT");
      await expect
        .poll(async () => [await names(AppWrappers), await names(RayClusters)], SLOWLY)
        .toEqual([[], ["other"]]);
    });

    it.for(["plain", "appwrapper"])("loses its cluster only once its script has died: %s", async (via, context) => {
      const { expect } = context;
      const { ray, kubeconfig, client, ref } = await rayUser(sandbox, context);
      const cluster = JSON.stringify({ ...TINY, name: "a", via, workerCpuRequests: 500 });
      const code = `const { ray } = await (await import("slipway")).connect();
        await ray.withCluster(${cluster}, () => new Promise(() => {}), { leaseMs: 5000 });`;
      const script = run(process.execPath, ["--input-type=module", "-e", code], { kubeconfig, cwd: packagePath() });
      context.onTestFinished(() => void script.child.kill("SIGKILL"));
      const leases = new Set();
      const renewals = async () => {
        const holder = await client.get(via === "plain" ? RayClusters : AppWrappers, ref("a"));
        return leases.add(holder.metadata.annotations?.["slipway.dev/lease"]).size;
      };
      // Renewals are a fifth of the lease apart.
      await expect.poll(renewals, SLOWLY).toBeGreaterThan(6);
      script.child.kill("SIGKILL");
      await expect.poll(() => ray.list(), SLOWLY).toEqual([]);
    });

    it("stops RayJobs by their label, which returns their machines, and buys again on resubmit", async (context) => {
      const { expect } = context;
      const { ray, cli, client, ref } = await rayUser(sandbox, context);
      const cluster = { ...TINY, via: undefined, workerGpus: 1, machineTypes: "auto" } as const;
      await ray.rayJobs.submit({ name: "a", entrypoint: "x", labels: { sweep: "lr" }, cluster });
      await ray.rayJobs.submit({ name: "b", entrypoint: "x", cluster: TINY });
      const labelSelector = `${OWNER_LABEL}=${(await client.get(AppWrappers, ref("a"))).metadata.uid}`;
      const seen = async () => [
        (await ray.rayJobs.status("a")).state,
        (await sandbox.admin.list(Nodes, { labelSelector })).length > 0,
      ];
      await expect.poll(seen, SLOWLY).toEqual(["Running", true]);
      expect(await cli(["rayjob", "stop", "-l", "sweep=lr"])).toMatchObject({
        code: 0,
        stderr: "RayJob a is stopping.\n",
      });
      await expect.poll(seen, SLOWLY).toEqual(["Suspended", false]);
      const resubmitted = await cli(["rayjob", "resubmit", "missing", "a"]);
      expect(resubmitted).toMatchObject({ code: 1, stderr: expect.stringContaining('no RayJob "missing"') });
      await expect.poll(seen, SLOWLY).toEqual(["Running", true]);
    });
  });

  it("copies files to a head and back, and runs commands there", { timeout: 180_000 }, async (context) => {
    const { expect } = context;
    const { ray, cli } = await rayUser(sandbox, context);
    await ray.up({ ...TINY, name: "a", numWorkers: 0 });
    await ray.waitReady("a", PODS_ONLY);
    const [here, bytes] = [scratchDirectory(), randomBytes(1_000_000)];
    await mkdir(join(here, "data", "empty"), { recursive: true });
    await writeFile(join(here, "data", "-a $b"), bytes);
    const [sent, ran, piped] = await Promise.all([
      cli(["ray", "cp", join(here, "data"), "a:it's"]),
      cli(["ray", "shell", "a", "--", "sh", "-c", 'echo "$0"; exit 3', "a b"]),
      cli(["ray", "shell", "a"], { input: "echo $HOSTNAME" }),
    ]);
    expect([sent, ran, piped]).toMatchObject([
      { code: 0, stderr: "" },
      { code: 3, stdout: "a b\n" },
      { code: 0, stdout: expect.stringMatching(/^a-head/) },
    ]);
    await ray.download("a", "it's", here);
    await ray.download("a", "it's/-a $b", join(here, "one"));
    expect(await readdir(join(here, "it's"))).toEqual(["-a $b", "empty"]);
    expect((await readFile(join(here, "one"))).equals(bytes)).toBe(true);
    await expect(ray.download("a", "missing", here)).rejects.toThrow("No such file");
    expect(await readdir(here)).toEqual(["data", "it's", "one"]);
  });

  describe.concurrent("scale", () => {
    it("changes one group and leaves the other pods running", async (context) => {
      const { expect } = context;
      const { ray, cli, names, client, ref } = await rayUser(sandbox, context);
      await ray.up({ ...TINY, name: "a", workerGroups: [{ name: "small" }, { name: "large" }] });
      await ray.waitReady("a", PODS_ONLY);
      const before = await names(Pods);
      await expect(ray.scale("a", { workers: 2 })).rejects.toThrow("small, large");
      const scaled = await cli(["ray", "scale", "a", "--group=large", "--workers=3", "--wait", "--no-dashboard-check"]);
      expect(scaled).toMatchObject({ code: 0, stdout: expect.stringContaining("4 of 4 ready") });
      expect(await names(Pods)).toEqual(expect.arrayContaining(before));
      await ray.scale("a", { group: "large", workers: 0 });
      await expect.poll(() => names(Pods)).toEqual(before.filter((name) => !name.includes("large")));

      await client.patch(RayClusters, ref("a"), { metadata: { labels: { [QUEUE_NAME_LABEL]: "team" } } });
      await expect(ray.scale("a", { group: "large", workers: 1 })).rejects.toThrow(
        'queue team admitted "a" at one fixed size',
      );
    });

    it("buys and returns a machine as the autoscaler asks for a worker and names it again", {
      timeout: 180_000,
    }, async (context) => {
      const { expect } = context;
      const { ray, client, ref, namespace } = await rayUser(sandbox, context);
      // The head does not fit on the sandbox's own node.
      const sizes = { ...TINY, headGpus: 1, workerGpus: 1, machineTypes: ["g4dn.xlarge"] };
      await ray.up({ ...sizes, name: "a", via: "appwrapper", enableAutoscaling: true, maxWorkers: 1 });
      await ray.waitReady("a", PODS_ONLY);
      const labelSelector = `${OWNER_LABEL}=${(await client.get(AppWrappers, ref("a"))).metadata.uid}`;
      const machines = async () =>
        (await sandbox.admin.list(Nodes, { labelSelector })).map(({ metadata }) => metadata.name);
      const before = await machines();
      // These are the patches that Ray's autoscaler sends.
      const askFor = (replicas: number, workersToDelete: string[]) =>
        client.patch(RayClusters, ref("a"), [
          { op: "replace", path: "/spec/workerGroupSpecs/0/replicas", value: replicas },
          { op: "add", path: "/spec/workerGroupSpecs/0/scaleStrategy", value: { workersToDelete } },
        ]);
      await askFor(1, []);
      expect((await ray.waitReady("a", PODS_ONLY)).workers).toEqual({ ready: 1, desired: 1 });
      expect([before.length, (await machines()).length]).toEqual([1, 2]);
      const workers = await client.list(Pods, { namespace, labelSelector: "ray.io/node-type=worker" });
      await askFor(
        0,
        workers.map(({ metadata }) => metadata.name),
      );
      await expect.poll(machines, SLOWLY).toEqual(before);
    });

    it("moves the bounds of an autoscaler", async (context) => {
      const { expect } = context;
      const { ray, cli, client, ref } = await rayUser(sandbox, context);
      const flags = ["--max-workers=2", "--volume=results:/results", "--secret=hub"];
      await cli(["ray", "up", "a", "-f", "-", ...flags], { input: JSON.stringify(TINY) });
      await expect(ray.scale("a", { workers: 1 })).rejects.toThrow("--min-workers or --max-workers");
      await ray.scale("a", { minWorkers: 1 });
      const { spec } = await client.get(RayClusters, ref("a"));
      expect(spec).toMatchObject({
        enableInTreeAutoscaling: true,
        workerGroupSpecs: [{ replicas: 1, minReplicas: 1, maxReplicas: 2 }],
      });
      const pod = spec.workerGroupSpecs?.[0]?.template.spec;
      expect(pod?.volumes).toContainEqual({ name: "claim-results", persistentVolumeClaim: { claimName: "results" } });
      expect(pod?.containers[0]?.volumeMounts).toContainEqual({ name: "claim-results", mountPath: "/results" });
    });
  });
});
