// What Slipway relies on in KubeRay. A difference between the stand-in and a real release is the stand-in's bug.
import { beforeAll, describe, it, type TestContext } from "vitest";
import { Secrets, Services, secretValue } from "../../src/api/core.js";
import { Pods } from "../../src/api/pod.js";
import { Jobs } from "../../src/api/workloads.js";
import { RayClusters, RayJobs } from "../../src/sandbox/stand-ins/kuberay/kinds.js";
import { describeWithPeers, KUBERAY, KUBERAY_OLD, useSandbox } from "../support/index.js";
import { startJobsApi } from "../support/jobs-api.js";

const template = { spec: { containers: [{ name: "ray", image: "ray:1" }] } };
const clusterSpec = (group = {}, rest = {}) => ({
  rayVersion: "2.55.1",
  headGroupSpec: { rayStartParams: {}, template },
  workerGroupSpecs: [
    { groupName: "g", replicas: 1, minReplicas: 0, maxReplicas: 3, rayStartParams: {}, template, ...group },
  ],
  ...rest,
});

for (const [title, peer] of [
  ["KubeRay", KUBERAY],
  ["KubeRay before 1.5.1", KUBERAY_OLD],
] as const) {
  describeWithPeers(title, [peer], (peers) => {
    const isOld = peer === KUBERAY_OLD;
    const box = useSandbox({ peers, parts: [] });
    beforeAll(() => (isOld && peers.length === 0 ? box.kuberay.playOldRelease("1.4") : undefined));

    async function place(context: TestContext) {
      const { namespace } = await box.tenant(context);
      const pods = async (labelSelector: string) =>
        (await box.admin.list(Pods, { namespace, labelSelector })).filter(
          ({ metadata }) => !metadata.deletionTimestamp,
        );
      return { namespace, pods, ref: (name: string) => ({ name, namespace }) };
    }

    describe.concurrent("a RayCluster", () => {
      it(isOld ? "loses its authOptions" : "has a token Secret named by its last 50 characters", async (context) => {
        const { expect } = context;
        const { namespace, pods, ref } = await place(context);
        const name = `abc1${"n".repeat(49)}`;
        const spec = clusterSpec({}, { authOptions: { mode: "token" } });
        const cluster = await box.admin.create(
          RayClusters,
          { metadata: ref(name), spec },
          { fieldValidation: "Ignore" },
        );
        expect(cluster.spec.authOptions?.mode).toBe(isOld ? undefined : "token");
        await expect
          .poll(async () => (await box.admin.get(RayClusters, cluster)).status)
          .toMatchObject({ state: "ready", readyWorkerReplicas: 1, head: { serviceName: `${name}-head-svc` } });

        const secrets = (await box.admin.list(Secrets, { namespace })).map(({ metadata }) => metadata.name);
        expect(secrets).toEqual(isOld ? [] : [`r${"n".repeat(49)}`]);
        const [head] = await pods("ray.io/node-type=head");
        const token = head?.spec.containers[0]?.env?.find((variable) => variable.name === "RAY_AUTH_TOKEN");
        expect(token?.valueFrom?.secretKeyRef?.name).toBe(secrets[0]);
        expect(head?.metadata.generateName).toBe(`${name.slice(0, 50)}-head-`);
      });

      it("scales within its bounds, keeps its pods when a template changes, and has none while suspended", async (context) => {
        const { expect } = context;
        const { pods, ref } = await place(context);
        const cluster = await box.admin.create(RayClusters, { metadata: ref("a"), spec: clusterSpec() });
        const set = (path: string, value: unknown) =>
          box.admin.patch(RayClusters, cluster, [{ op: "add", path, value }]);
        const images = async () => (await pods("ray.io/group=g")).map(({ spec }) => spec.containers[0]?.image).sort();
        const status = async () => (await box.admin.get(RayClusters, cluster)).status;
        await expect.poll(images).toEqual(["ray:1"]);

        await set("/spec/workerGroupSpecs/0/template/spec/containers/0/image", "ray:2");
        await set("/spec/workerGroupSpecs/0/replicas", 9);
        await expect.poll(status).toMatchObject({ desiredWorkerReplicas: 3, readyWorkerReplicas: 3 });
        expect(await images()).toEqual(["ray:1", "ray:2", "ray:2"]);
        await set("/spec/workerGroupSpecs/0/replicas", 1);
        await expect.poll(images).toHaveLength(1);

        await set("/spec/suspend", true);
        const condition = (type: string, holds: string) => expect.objectContaining({ type, status: holds });
        const conditions = [condition("RayClusterSuspended", "True"), condition("HeadPodReady", "False")];
        await expect.poll(status).toMatchObject({ state: "suspended", conditions: expect.arrayContaining(conditions) });
        expect(await pods("ray.io/cluster=a")).toEqual([]);
        await set("/spec/suspend", false);
        await expect.poll(status).toMatchObject({ state: "ready" });
        expect(await images()).toEqual(["ray:2"]);
      });

      it("under the autoscaler loses only the workers that are named", async (context) => {
        const { expect } = context;
        const { pods, ref } = await place(context);
        const spec = clusterSpec({ replicas: 3 }, { enableInTreeAutoscaling: true });
        const cluster = await box.admin.create(RayClusters, { metadata: ref("a"), spec });
        const workers = async () => (await pods("ray.io/group=g")).map(({ metadata }) => metadata.name);
        await expect.poll(workers).toHaveLength(3);
        const [first, second, third] = await workers();
        const { workerGroupSpecs } = clusterSpec({ replicas: 1, scaleStrategy: { workersToDelete: [second] } });
        await box.admin.patch(RayClusters, cluster, { spec: { workerGroupSpecs } });
        await expect
          .poll(async () => (await box.admin.get(RayClusters, cluster)).status)
          .toMatchObject({ desiredWorkerReplicas: 1, readyWorkerReplicas: 2 });
        expect(await workers()).toEqual([first, third]);
      });
    });

    describe.concurrent("a RayJob", () => {
      const jobSpec = (rest = {}) => ({
        entrypoint: "x",
        shutdownAfterJobFinishes: true,
        rayClusterSpec: clusterSpec(),
        ...rest,
      });

      it("is pasted into a submitter Job's shell command, and ends once Ray and that Job both have", async (context) => {
        const { expect } = context;
        const { namespace, pods, ref } = await place(context);
        const rayClusterSpec = clusterSpec({}, { authOptions: { mode: "token" } });
        const spec = jobSpec({ rayClusterSpec, entrypoint: "a 'b' && c", runtimeEnvYAML: "env_vars: {A: $(id)}" });
        const job = await box.admin.create(RayJobs, { metadata: ref("j"), spec }, { fieldValidation: "Ignore" });
        const status = async () => (await box.admin.get(RayJobs, job)).status ?? {};
        await expect.poll(status).toMatchObject({ jobDeploymentStatus: "Running" });
        const { jobId = "", rayClusterName = "" } = await status();

        const [submitter] = (await box.admin.get(Jobs, ref("j"))).spec.template.spec.containers;
        expect(submitter).toMatchObject({ image: "ray:1", command: ["/bin/bash", "-ce", "--"] });
        const environment = String.raw`--runtime-env-json "{\"env_vars\":{\"A\":\"$(id)\"}}"`;
        expect(submitter?.args?.[0]).toContain(`${environment} --submission-id ${jobId} -- a 'b' && c ; fi`);
        const address = `${rayClusterName}-head-svc.${namespace}.svc.cluster.local:8265`;
        expect(submitter?.env).toContainEqual({ name: "RAY_DASHBOARD_ADDRESS", value: address });
        expect(submitter?.env).toContainEqual({ name: "RAY_JOB_SUBMISSION_ID", value: jobId });
        expect(submitter?.env?.some(({ name }) => name === "RAY_AUTH_TOKEN")).toBe(!isOld);

        const api = await startJobsApi(secretValue(await box.admin.find(Secrets, ref(rayClusterName)), "auth_token"));
        context.onTestFinished(api.close);
        api.jobs.set(jobId, { type: "SUBMISSION", submission_id: jobId, status: "SUCCEEDED", entrypoint: "", log: "" });
        for (const head of await pods("ray.io/node-type=head")) box.network.publish(head, { 8265: api.port });
        await expect.poll(status).toMatchObject({ jobStatus: "SUCCEEDED" });

        expect(await status()).toMatchObject({ jobDeploymentStatus: "Running" });
        box.kubelets.setPods({ namespace, labels: { "job-name": "j" } }, "succeeded");
        await expect.poll(status).toMatchObject({ jobDeploymentStatus: "Complete" });
        await expect.poll(() => box.admin.list(RayClusters, { namespace })).toEqual([]);
        expect(await box.admin.find(Jobs, ref("j"))).toBeDefined();
      });

      it(`${isOld ? "leaves alone" : "takes"} the Service of a cluster of its name, and gives all up when suspended`, async (context) => {
        const { expect } = context;
        const { namespace, ref } = await place(context);
        await box.admin.create(RayClusters, { metadata: ref("a"), spec: clusterSpec() });
        const target = async () =>
          (await box.admin.find(Services, ref("a-head-svc")))?.spec?.selector?.["ray.io/cluster"];
        await expect.poll(target).toBe("a");
        const submitterPodTemplate = {
          spec: { restartPolicy: "Never", containers: [{ name: "own", image: "own", command: ["own"] }] },
        };
        const job = await box.admin.create(RayJobs, { metadata: ref("a"), spec: jobSpec({ submitterPodTemplate }) });
        const status = async () => (await box.admin.get(RayJobs, job)).status ?? {};
        await expect.poll(status).toMatchObject({ jobDeploymentStatus: "Running" });
        await expect.poll(target).toBe(isOld ? "a" : (await status()).rayClusterName);
        const [submitter] = (await box.admin.get(Jobs, ref("a"))).spec.template.spec.containers;
        expect([submitter?.command, submitter?.args]).toEqual([["own"], undefined]);

        await box.admin.patch(RayJobs, job, { spec: { suspend: true } });
        await expect.poll(status).toMatchObject({ jobDeploymentStatus: "Suspended" });
        expect(await box.admin.list(RayClusters, { namespace })).toMatchObject([{ metadata: { name: "a" } }]);
        expect(await box.admin.list(Jobs, { namespace })).toEqual([]);
      });

      it("fails at its deadline", async (context) => {
        const { ref } = await place(context);
        const job = await box.admin.create(RayJobs, {
          metadata: ref("j"),
          spec: jobSpec({ activeDeadlineSeconds: 1 }),
        });
        await context.expect
          .poll(async () => (await box.admin.get(RayJobs, job)).status)
          .toMatchObject({ jobDeploymentStatus: "Failed", reason: "DeadlineExceeded" });
      });
    });
  });
}
