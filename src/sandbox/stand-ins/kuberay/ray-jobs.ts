// KubeRay's RayJob controller: a cluster, then a submitter Job, then the dashboard's word on the job.
import { Secrets, Services, secretValue } from "../../../api/core.js";
import { Jobs } from "../../../api/workloads.js";
import { isConditionTrue } from "../../../kube/conditions.js";
import { controllerReference, type Stored } from "../../../kube/objects.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAfter,
  view,
} from "../../../runtime/index.js";
import { digest } from "../../../support/json.js";
import { call } from "../../http.js";
import type { PodNetwork } from "../pod-network.js";
import {
  CLUSTER_LABEL,
  ORIGIN_LABELS,
  RAY_PORTS,
  type RayCluster,
  RayClusters,
  type RayJob,
  RayJobs,
} from "./kinds.js";
import { headService, tokenSecretName } from "./objects.js";
import type { Release } from "./releases.js";
import { resolveService } from "./service-names.js";
import { submitterJob } from "./submitter.js";

type Context = ObjectContext<RayJob>;
type Status = NonNullable<RayJob["status"]>;

const POLL_MS = 500;
const VERDICTS: Readonly<Record<string, string>> = { SUCCEEDED: "Complete", STOPPED: "Complete", FAILED: "Failed" };
const Submitters = view(Jobs, { labels: { matchLabels: { [ORIGIN_LABELS.kind]: "RayJob" } } });

export function rayJobController(network: PodNetwork, release: () => Release): Controller {
  return defineController(RayJobs, {
    name: "kuberay-jobs",
    owns: [RayClusters, Submitters],
    backoff: { firstMs: 50, maxMs: 2000 },
    async reconcile(job, context): Promise<Result> {
      const { cache, client, setStatus } = context;
      const { spec, status = {} } = job;
      const [own] = cache.ownedBy(job, RayClusters);
      const [submitter] = cache.ownedBy(job, Submitters);
      const problem = problemOf(job);
      if (problem) return setStatus({ jobDeploymentStatus: "ValidationFailed", message: problem });
      if (status.endTime) {
        const dueInMs = Date.parse(status.endTime) + (spec.ttlSecondsAfterFinished ?? 0) * 1000 - Date.now();
        if (!own || !spec.shutdownAfterJobFinishes) return;
        return dueInMs > 0 ? requeueAfter(dueInMs) : void (await client.delete(RayClusters, own));
      }
      if (spec.suspend) {
        if (own) await client.delete(RayClusters, own);
        if (submitter) await client.delete(Jobs, submitter);
        return setStatus({ jobDeploymentStatus: (own ?? submitter) ? "Suspending" : "Suspended" });
      }
      const next = await advance(job, { network, release: release() }, context);
      const hasEnded = next.jobDeploymentStatus === "Complete" || next.jobDeploymentStatus === "Failed";
      await setStatus({ ...next, endTime: hasEnded ? new Date().toISOString() : undefined });
      return requeueAfter(POLL_MS);
    },
  });
}

function problemOf({ metadata, spec }: RayJob): string | undefined {
  if (metadata.name.length > 47) return "a RayJob's name must be no more than 47 characters";
  if (!spec.rayClusterSpec && !spec.clusterSelector) return "one of rayClusterSpec or clusterSelector must be set";
  if (spec.suspend && !spec.shutdownAfterJobFinishes) return "only a job that shuts its cluster down can be suspended";
  if (spec.ttlSecondsAfterFinished && !spec.shutdownAfterJobFinishes) return "a TTL needs shutdownAfterJobFinishes";
  if ((spec.activeDeadlineSeconds ?? 1) <= 0) return "activeDeadlineSeconds must be a positive integer";
  return undefined;
}

/** Makes what the job lacks, and returns its status. */
async function advance(
  job: Stored<RayJob>,
  { network, release }: { network: PodNetwork; release: Release },
  context: Context,
): Promise<Status> {
  const { cache, client } = context;
  const { metadata, spec, status = {} } = job;
  // Each run has names of its own.
  const jobId = status.jobId ?? `${metadata.name}-${digest([metadata.uid, metadata.generation], 5)}`;
  const ref = { name: spec.clusterSelector?.[CLUSTER_LABEL] ?? jobId, namespace: metadata.namespace };
  const startTime = status.startTime ?? new Date().toISOString();
  const known = { ...status, jobId, rayClusterName: ref.name, startTime };
  const failed = (reason: string, message: string): Status => {
    return { ...known, jobDeploymentStatus: "Failed", reason, message };
  };
  if (Date.now() - Date.parse(startTime) > (spec.activeDeadlineSeconds ?? Number.POSITIVE_INFINITY) * 1000) {
    return failed("DeadlineExceeded", "the RayJob has passed its activeDeadlineSeconds");
  }

  const cluster = cache.get(RayClusters, ref);
  if (!cluster && spec.rayClusterSpec) {
    const marks = { labels: metadata.labels, annotations: metadata.annotations };
    const ownerReferences = [controllerReference(job)];
    await client.create(RayClusters, { metadata: { ...ref, ...marks, ownerReferences }, spec: spec.rayClusterSpec });
  }
  const [submitter] = cache.ownedBy(job, Submitters);
  if (!cluster || (!submitter && cluster.status?.state !== "ready")) {
    return { ...known, jobDeploymentStatus: "Initializing" };
  }
  const address = `${headService(cluster, release).metadata.name}.${ref.namespace}.svc.cluster.local:${RAY_PORTS.dashboard}`;
  if (!submitter) {
    if (release.jobService && !spec.clusterSelector) await pointService(job, cluster, release, context);
    await client.create(Jobs, submitterJob(job, cluster, address, jobId));
  }
  const conditions = submitter?.status?.conditions;
  if (isConditionTrue(conditions, "Failed")) return failed("SubmissionFailed", "the submitter Job has failed");

  const report = await askRay(cluster, await resolveService(network, address), jobId, context);
  // The job has ended only once its submitter has too.
  const verdict = isConditionTrue(conditions, "Complete") ? VERDICTS[report?.status ?? ""] : undefined;
  const said = report && { jobStatus: report.status, message: report.message };
  return { ...known, ...said, dashboardURL: address, jobDeploymentStatus: verdict ?? "Running" };
}

/** As KubeRay does, it takes over a Service of this name, whoever made it. */
async function pointService(
  job: Stored<RayJob>,
  cluster: RayCluster,
  release: Release,
  { client }: Context,
): Promise<void> {
  const { spec } = headService(cluster, release);
  const ref = { name: `${job.metadata.name}-head-svc`, namespace: job.metadata.namespace };
  if (await client.find(Services, ref)) await client.patch(Services, ref, { spec });
  else await client.create(Services, { metadata: { ...ref, ownerReferences: [controllerReference(job)] }, spec });
}

/** It sends a token only if `authOptions` asks for one. Undefined unless Ray answers. */
async function askRay(
  cluster: RayCluster,
  address: string | undefined,
  jobId: string,
  { client }: Context,
): Promise<{ status?: string; message?: string } | undefined> {
  if (!address) return undefined;
  const name = tokenSecretName(cluster);
  const secret = name ? await client.get(Secrets, { name, namespace: cluster.metadata.namespace }) : undefined;
  const headers = secret ? { "x-ray-authorization": `Bearer ${secretValue(secret, "auth_token")}` } : {};
  const reply = await call(`http://${address}/api/jobs/${jobId}`, { headers });
  return reply.status === 200 ? JSON.parse(reply.body) : undefined;
}
