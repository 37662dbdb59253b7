import { Secrets } from "../../api/core.js";
import type { PodTemplate } from "../../api/pod.js";
import { RAY_CLUSTER_LABEL, type RayClusterSpec, RayClusters, type RayJob, RayJobs } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { requireKind } from "../../kube/discovery.js";
import { ApiError } from "../../kube/errors.js";
import { manifest } from "../../kube/kind.js";
import { toYaml } from "../../support/documents.js";
import { InvalidInputError } from "../../support/errors.js";
import { formatBytes, MiB } from "../../support/streams.js";
import { packageOf } from "../jobs/packages.js";
import { isRemote, resolveRuntimeEnv } from "../jobs/runtime-env.js";
import { clusterMarks } from "./cluster-spec.js";
import { checkHeld } from "./launch.js";
import { type Plan, placedSpec, planWorkload } from "./manifests.js";
import { findHeld } from "./observe.js";
import { readOptions } from "./options.js";
import { checkName, type Sizes } from "./shape.js";
import type { RayJobOptions, RayLaunch } from "./types.js";
import { discoverWay } from "./way.js";

/** KubeRay adds six characters to name the job's cluster. */
const MAX_JOB_NAME = 47;
/** The most that a Secret holds. */
const MAX_FILES_BYTES = MiB;
const FILES_DIRECTORY = "/home/ray/files";
const ARCHIVE_KEY = "working_dir.zip";
const UNZIP = `import os, sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
for entry in archive.infolist():
    os.chmod(archive.extract(entry, sys.argv[2]), entry.external_attr >> 16 & 0o777 or 0o755)
`;

const JOB_SIZES: Sizes = { headCpu: [2, 2], headMemory: ["8G", "8G"], workerCpu: [1, 1], workerMemory: ["2G", "2G"] };

export async function launchRayJob(client: KubeClient, options: RayJobOptions, dryRun?: boolean): Promise<RayLaunch> {
  check(options);
  const { name, namespace = client.namespace } = options;
  const { spec, files } = await commandOf(options);
  const secret = { name: `${name}-files`, namespace };
  await requireKind(client, RayJobs);
  const { live, wrapper } = await findHeld(client, RayJobs, { name, namespace });
  const taken =
    (live ?? wrapper) ? `RayJob "${name}"` : files && (await client.find(Secrets, secret)) && `Secret "${secret.name}"`;
  if (taken) throw new ApiError(409, "AlreadyExists", `${taken} already exists in namespace ${namespace}`);

  const withFiles = (cluster: RayClusterSpec): RayJob["spec"] =>
    files ? { ...spec, submitterPodTemplate: submitter(cluster, secret.name) } : spec;
  const plan = await (options.clusterName ? onExistingCluster : onOwnCluster)(
    client,
    { ...options, namespace },
    withFiles,
  );
  await checkHeld(client, plan);
  const created = await client.create(plan.kind, plan.object, { dryRun });
  if (!files || dryRun) return plan.launch;

  // Its owner must exist first. The submitter's pod waits for the Secret.
  const ownerReferences = [{ apiVersion: created.apiVersion, kind: created.kind, name, uid: created.metadata.uid }];
  const data = { [ARCHIVE_KEY]: Buffer.from(files).toString("base64") };
  try {
    await client.create(Secrets, { metadata: { ...secret, ownerReferences }, data });
  } catch (error) {
    // Also after an abort: a job without its files would hold its cluster and never run.
    await client.with({ signal: new AbortController().signal }).delete(plan.kind, created);
    throw error;
  }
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

async function commandOf(options: RayJobOptions): Promise<{ spec: RayJob["spec"]; files: Uint8Array | undefined }> {
  const { excludes = [], ...env } = await resolveRuntimeEnv(options);
  if (!(env.py_modules ?? []).every(isRemote)) {
    throw new InvalidInputError(
      "py_modules: a RayJob takes only remote URIs; put local modules in the working directory",
    );
  }
  const local = env.working_dir && !isRemote(env.working_dir) ? env.working_dir : undefined;
  const files = local === undefined ? undefined : (await packageOf(local, { excludes, asModule: false })).bytes;
  if (files && files.length > MAX_FILES_BYTES) {
    const sizes = `${formatBytes(files.length)}, above a RayJob's limit of ${formatBytes(MAX_FILES_BYTES)}`;
    throw new InvalidInputError(`${local} packs to ${sizes}`, {
      hint: "Leave files out with --exclude, give a remote URI, or use `slipway job submit`, which takes 100 MiB.",
    });
  }
  if (files) env.working_dir = FILES_DIRECTORY;
  const isEmpty = Object.values(env).every((value) => value === undefined);
  const { entrypoint, activeDeadlineSeconds } = options;
  return { spec: { entrypoint, activeDeadlineSeconds, runtimeEnvYAML: isEmpty ? undefined : toYaml(env) }, files };
}

type Placed = RayJobOptions & { readonly namespace: string };
type SpecFor = (cluster: RayClusterSpec) => RayJob["spec"];

async function onExistingCluster(client: KubeClient, options: Placed, specFor: SpecFor): Promise<Plan> {
  const { name, namespace, clusterName = "" } = options;
  const cluster = await client.get(RayClusters, { name: clusterName, namespace });
  const spec = { ...specFor(cluster.spec), clusterSelector: { [RAY_CLUSTER_LABEL]: clusterName } };
  const object = manifest(RayJobs, { metadata: { name, namespace }, spec });
  return { kind: RayJobs, object, launch: { name, namespace, via: "plain", manifest: object } };
}

async function onOwnCluster(client: KubeClient, options: Placed, specFor: SpecFor): Promise<Plan> {
  const { name, namespace, ttlSecondsAfterFinished = 0 } = options;
  const cluster = { ...readOptions(options.cluster, "cluster options"), name, idleTimeout: undefined };
  const way = await discoverWay(client, namespace, cluster);
  const rayClusterSpec = placedSpec(cluster, JOB_SIZES, way);
  const spec = { ...specFor(rayClusterSpec), rayClusterSpec, shutdownAfterJobFinishes: true, ttlSecondsAfterFinished };
  // KubeRay copies the job's labels and annotations to its cluster.
  const job = { metadata: { name, namespace, ...clusterMarks(cluster) }, spec };
  return planWorkload(RayJobs, job, rayClusterSpec, cluster, way);
}

/** KubeRay fills in the command, `ray job submit`. That cannot upload a zip file, so a first step unpacks it. */
function submitter({ headGroupSpec }: RayClusterSpec, secretName: string): PodTemplate {
  const { containers, imagePullSecrets } = headGroupSpec.template.spec;
  const common = {
    image: containers[0]?.image,
    resources: { requests: { cpu: "500m", memory: "200Mi" }, limits: { cpu: 1, memory: "1Gi" } },
  };
  const files = { name: "files", mountPath: FILES_DIRECTORY };
  const archive = { name: "archive", mountPath: "/home/ray/archive", readOnly: true };
  const command = ["python", "-c", UNZIP, `${archive.mountPath}/${ARCHIVE_KEY}`, files.mountPath];
  return {
    spec: {
      restartPolicy: "Never",
      imagePullSecrets,
      initContainers: [{ name: "unpack-files", ...common, command, volumeMounts: [archive, files] }],
      containers: [{ name: "ray-job-submitter", ...common, volumeMounts: [files] }],
      volumes: [
        { name: archive.name, secret: { secretName } },
        { name: files.name, emptyDir: {} },
      ],
    },
  };
}
