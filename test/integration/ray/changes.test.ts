// A cluster that changes, as a user who holds only the shipped role.
import { describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { QUEUE_NAME_LABEL } from "../../../src/api/kueue.js";
import { Pods } from "../../../src/api/pod.js";
import { RayClusters } from "../../../src/api/ray.js";
import { describeWithPeers, KUBERAY, useSandbox } from "../../support/index.js";
import { PODS_ONLY, rayUser, TINY } from "./fixtures.js";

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
