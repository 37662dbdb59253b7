// KubeRay's RayJob controller. It runs the submitter's steps itself, and makes no Kubernetes Job.
import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { Secrets, secretValue } from "../../../api/core.js";
import { controllerReference, type Stored } from "../../../kube/objects.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAfter,
} from "../../../runtime/index.js";
import { parseDocuments } from "../../../support/documents.js";
import { call } from "../../http.js";
import { LOOPBACK } from "../../ports.js";
import type { PodNetwork } from "../pod-network.js";
import type { StandInEnvironment } from "../stand-in.js";
import { prepareContainer, runContainer, runToEnd } from "./container.js";
import { CLUSTER_LABEL, RAY_PORTS, type RayCluster, RayClusters, type RayJob, RayJobs } from "./kinds.js";
import { headService, tokenSecretName } from "./objects.js";

type Context = ObjectContext<RayJob>;

const POLL_MS = 500;
const VERDICTS: Readonly<Record<string, string>> = { SUCCEEDED: "Complete", STOPPED: "Complete", FAILED: "Failed" };

export function rayJobController({ ray, plane }: StandInEnvironment, network: PodNetwork): Controller {
  return defineController(RayJobs, {
    name: "kuberay-jobs",
    owns: [RayClusters],
    backoff: { firstMs: 50, maxMs: 2000 },
    async reconcile(job, context): Promise<Result> {
      const { cache, client, setStatus } = context;
      const { metadata, spec, status = {} } = job;
      const [own] = cache.ownedBy(job, RayClusters);
      const problem = problemOf(job);
      if (problem) return setStatus({ jobDeploymentStatus: "ValidationFailed", message: problem });
      if (status.endTime) {
        const dueInMs = Date.parse(status.endTime) + (spec.ttlSecondsAfterFinished ?? 0) * 1000 - Date.now();
        if (!own || !spec.shutdownAfterJobFinishes) return;
        return dueInMs > 0 ? requeueAfter(dueInMs) : void (await client.delete(RayClusters, own));
      }
      if (spec.suspend) {
        if (own) await client.delete(RayClusters, own);
        return setStatus({ jobDeploymentStatus: own ? "Suspending" : "Suspended" });
      }

      const jobId = `${metadata.name}-${metadata.uid.slice(0, 5)}`;
      const ref = { name: spec.clusterSelector?.[CLUSTER_LABEL] ?? jobId, namespace: metadata.namespace };
      const known = { jobId, rayClusterName: ref.name };
      const cluster = cache.get(RayClusters, ref);
      if (!cluster && spec.rayClusterSpec) {
        const marks = { labels: metadata.labels, annotations: metadata.annotations };
        const ownerReferences = [controllerReference(job)];
        await client.create(RayClusters, {
          metadata: { ...ref, ...marks, ownerReferences },
          spec: spec.rayClusterSpec,
        });
      }
      if (cluster?.status?.state !== "ready") {
        await setStatus({ ...known, jobDeploymentStatus: "Initializing" });
        return spec.clusterSelector ? requeueAfter(POLL_MS) : undefined;
      }
      // Without Ray a job runs for ever, as its pods do.
      const report = ray ? await runOn(cluster, job, jobId, { ray, scratch: plane.directory, network }, context) : {};
      const verdict = VERDICTS[report.status ?? ""];
      const endTime = verdict && new Date().toISOString();
      await setStatus({
        ...known,
        jobDeploymentStatus: verdict ?? "Running",
        jobStatus: report.status,
        message: report.message,
        endTime,
      });
      return ray ? requeueAfter(POLL_MS) : undefined;
    },
  });
}

function problemOf({ metadata, spec }: RayJob): string | undefined {
  if (metadata.name.length > 47) return "a RayJob's name must be no more than 47 characters";
  if (!spec.rayClusterSpec && !spec.clusterSelector) return "one of rayClusterSpec or clusterSelector must be set";
  if (spec.suspend && !spec.shutdownAfterJobFinishes) return "only a job that shuts its cluster down can be suspended";
  if (spec.ttlSecondsAfterFinished && !spec.shutdownAfterJobFinishes) return "a TTL needs shutdownAfterJobFinishes";
  return undefined;
}

/** Submits the job unless Ray knows it, and returns what Ray says of it. */
async function runOn(
  cluster: RayCluster,
  { metadata: { namespace = "" }, spec }: Stored<RayJob>,
  jobId: string,
  { ray, scratch, network }: { ray: string; scratch: string; network: PodNetwork },
  { client }: Context,
): Promise<{ status?: string; message?: string }> {
  const service = headService(cluster).metadata.name;
  const port = await network.resolve({ namespace, service, port: RAY_PORTS.dashboard });
  if (!port) return {};
  const address = `http://${LOOPBACK}:${port}`;
  const name = tokenSecretName(cluster);
  const token = name && secretValue(await client.get(Secrets, { name, namespace }), "auth_token");
  const reply = await call(`${address}/api/jobs/${jobId}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
  });
  if (reply.status !== 404) return JSON.parse(reply.body);

  const podSpec = spec.submitterPodTemplate?.spec ?? { containers: [] };
  const pod = { client, namespace, spec: podSpec, directory: await mkdtemp(join(scratch, "submitter-")) };
  try {
    for (const init of podSpec.initContainers ?? []) await runContainer(ray, pod, init);
    const { env, relocate } = await prepareContainer(pod, podSpec.containers[0]);
    const [runtimeEnv = {}] = parseDocuments(relocate(spec.runtimeEnvYAML ?? ""), "runtimeEnvYAML");
    const flags = ["--address", address, "--submission-id", jobId, "--runtime-env-json", JSON.stringify(runtimeEnv)];
    const auth = {
      ...env,
      RAY_USAGE_STATS_ENABLED: "0",
      ...(token && { RAY_AUTH_MODE: "token", RAY_AUTH_TOKEN: token }),
    };
    // As in KubeRay, a shell splits the entrypoint into words.
    const script = `ray job submit --no-wait "$@" -- ${spec.entrypoint}`;
    await runToEnd({ ray, pod, env: auth }, ["sh", "-c", script, "sh", ...flags]);
    return {};
  } finally {
    await rm(pod.directory, { recursive: true, force: true });
  }
}
