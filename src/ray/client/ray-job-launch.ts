import { Secrets } from "../../api/core.js";
import { createFilesSecret } from "../../api/files-secret.js";
import { RAY_CLUSTER_LABEL, type RayClusterSpec, RayClusters, type RayJob, RayJobs } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { requireKind } from "../../kube/discovery.js";
import { ApiError } from "../../kube/errors.js";
import { manifest } from "../../kube/kind.js";
import type { KubeObject } from "../../kube/objects.js";
import { toYaml } from "../../support/documents.js";
import { InvalidInputError } from "../../support/errors.js";
import type { JsonObject } from "../../support/json.js";
import { formatBytes, MiB } from "../../support/streams.js";
import { hasOwnToken } from "../conventions.js";
import { packageOf } from "../jobs/packages.js";
import { isRemote, resolveRuntimeEnv } from "../jobs/runtime-env.js";
import { clusterMarks } from "./cluster-spec.js";
import { dryRunWrapped } from "./launch.js";
import { type Plan, placedSpec, planWorkload } from "./manifests.js";
import { findWithWrapper } from "./observe.js";
import { readOptions } from "./options.js";
import { preview } from "./own-token.js";
import { discoverQueueing } from "./queueing.js";
import { checkName, type Sizes } from "./shape.js";
import { ARCHIVE_KEY, FILES_DIRECTORY, submitterTemplate } from "./submitter.js";
import type { RayJobOptions, RayLaunch } from "./types.js";

/** The longest name of a RayJob. KubeRay adds six characters to it to name the job's cluster. */
const MAX_JOB_NAME = 47;
/** The most that a Secret holds. */
const MAX_FILES_BYTES = MiB;

const JOB_SIZES: Sizes = { headCpu: [2, 2], headMemory: ["8G", "8G"], workerCpu: [1, 1], workerMemory: ["2G", "2G"] };

export async function launchRayJob(client: KubeClient, options: RayJobOptions, dryRun?: boolean): Promise<RayLaunch> {
  check(options);
  const { name, namespace = client.namespace } = options;
  const { spec, runtimeEnv, files } = await commandOf(options);
  const secret = { name: `${name}-files`, namespace };
  await requireKind(client, RayJobs);
  const { live, wrapper } = await findWithWrapper(client, RayJobs, { name, namespace });
  const taken =
    (live ?? wrapper) ? `RayJob "${name}"` : files && (await client.find(Secrets, secret)) && `Secret "${secret.name}"`;
  if (taken) throw new ApiError(409, "AlreadyExists", `${taken} already exists in namespace ${namespace}`);

  const submission = { entrypoint: options.entrypoint, runtimeEnv, filesSecret: files && secret.name };
  const specFor: SpecFor = (cluster) => ({ ...spec, submitterPodTemplate: submitterTemplate(cluster, submission) });
  const plan = await (options.clusterName ? onExistingCluster : onOwnCluster)(
    client,
    { ...options, namespace },
    specFor,
  );
  await dryRunWrapped(client, plan);
  const created = await client.create(plan.kind, plan.object, { dryRun });
  if (!files || dryRun) return plan.launch;

  await createFilesSecret(
    client,
    { kind: plan.kind, object: created },
    { name: secret.name, key: ARCHIVE_KEY, archive: files },
  );
  return plan.launch;
}

function check({ name, entrypoint, cluster, clusterName, ...options }: RayJobOptions): void {
  checkName(name, MAX_JOB_NAME);
  if (!entrypoint?.trim()) throw new InvalidInputError("entrypoint: give the command to run");
  if (!cluster === !clusterName) {
    throw new InvalidInputError(
      "give exactly one of clusterName (a cluster that exists) and cluster (one for this job)",
    );
  }
  if (clusterName && options.ttlSecondsAfterFinished !== undefined) {
    throw new InvalidInputError("ttlSecondsAfterFinished: applies only to a cluster of the job's own");
  }
  for (const field of ["activeDeadlineSeconds", "ttlSecondsAfterFinished"] as const) {
    const seconds = options[field] ?? 0;
    if (!Number.isInteger(seconds) || seconds < 0)
      throw new InvalidInputError(`${field}: give whole seconds, 0 or more`);
  }
}

async function commandOf(
  options: RayJobOptions,
): Promise<{ spec: RayJob["spec"]; runtimeEnv: JsonObject; files: Uint8Array | undefined }> {
  const { excludes = [], ...env } = await resolveRuntimeEnv(options);
  if (!(env.py_modules ?? []).every(isRemote)) {
    throw new InvalidInputError(
      "py_modules: a RayJob takes only remote URIs; put local modules in the working directory",
    );
  }
  const local = env.working_dir && !isRemote(env.working_dir) ? env.working_dir : undefined;
  const files =
    local === undefined
      ? undefined
      : (await packageOf(local, { excludes, asModule: false, onNotice: options.onNotice })).bytes;
  if (files && files.length > MAX_FILES_BYTES) {
    const sizes = `${formatBytes(files.length)}, above a RayJob's limit of ${formatBytes(MAX_FILES_BYTES)}`;
    throw new InvalidInputError(`${local} packs to ${sizes}`, {
      hint: "Leave files out with --exclude, give a remote URI, or use `slipway job submit`, which takes 100 MiB.",
    });
  }
  if (files) env.working_dir = FILES_DIRECTORY;
  const isEmpty = Object.values(env).every((value) => value === undefined);
  const spec = {
    entrypoint: options.entrypoint,
    activeDeadlineSeconds: options.activeDeadlineSeconds || undefined,
    runtimeEnvYAML: isEmpty ? undefined : toYaml(env),
  };
  return { spec, runtimeEnv: env, files };
}

type NamespacedOptions = RayJobOptions & { readonly namespace: string };
type SpecFor = (cluster: RayClusterSpec) => RayJob["spec"];

async function onExistingCluster(client: KubeClient, options: NamespacedOptions, specFor: SpecFor): Promise<Plan> {
  const { name, namespace, clusterName = "" } = options;
  const cluster = await client.get(RayClusters, { name: clusterName, namespace });
  if (hasOwnToken(cluster.spec) && !cluster.spec.authOptions) throw tooOldForTokens();
  const spec = { ...specFor(cluster.spec), clusterSelector: { [RAY_CLUSTER_LABEL]: clusterName } };
  const object = manifest(RayJobs, { metadata: { name, namespace, labels: options.labels }, spec });
  return { kind: RayJobs, object, launch: { name, namespace, via: "plain", manifest: object } };
}

async function onOwnCluster(client: KubeClient, options: NamespacedOptions, specFor: SpecFor): Promise<Plan> {
  const { name, namespace, ttlSecondsAfterFinished = 0 } = options;
  const asked = readOptions(options.cluster, "cluster options");
  const cluster = { ...asked, name, labels: { ...asked.labels, ...options.labels }, idleTimeout: undefined };
  const namesake = await findWithWrapper(client, RayClusters, { name, namespace });
  if (namesake.live ?? namesake.wrapper) {
    const message = `Ray cluster "${name}" exists, and a RayJob of the same name would take its Service`;
    throw new ApiError(409, "AlreadyExists", message, `Choose another name, or run on it with --cluster ${name}.`);
  }
  const offered = await discoverQueueing(client, namespace, cluster);
  // A v1beta2 wrapper takes the end of a RayJob's pods for a failure, and runs it again. Kueue needs no wrapper.
  const queueing = offered.wrapper === "v1beta2" ? { queue: offered.queue } : offered;
  const rayClusterSpec = placedSpec(cluster, JOB_SIZES, queueing);
  const spec = { ...specFor(rayClusterSpec), rayClusterSpec, shutdownAfterJobFinishes: true, ttlSecondsAfterFinished };
  // KubeRay copies the job's labels and annotations to its cluster.
  const job = { metadata: { name, namespace, ...clusterMarks(cluster) }, spec };
  const plan = planWorkload(RayJobs, job, rayClusterSpec, cluster, queueing);
  if (rayClusterSpec.authOptions) {
    const stored = await preview(client, RayJobs, (plan.held ?? plan).object as KubeObject as RayJob);
    if (!stored.spec.rayClusterSpec?.authOptions) throw tooOldForTokens();
  }
  return plan;
}

/** An old KubeRay cannot send the token, so it would never learn that the job has ended. */
function tooOldForTokens(): InvalidInputError {
  return new InvalidInputError(
    "this cluster's KubeRay is older than 1.5.1, so it cannot run a RayJob with token auth",
    {
      hint: "Use `slipway ray up` and `slipway job submit`, which keep the token, or ask an admin to upgrade KubeRay.",
    },
  );
}
