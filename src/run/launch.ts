import { AppWrappers } from "../api/appwrapper.js";
import { Services } from "../api/core.js";
import { createFilesSecret } from "../api/files-secret.js";
import { RUN_LABEL } from "../api/run.js";
import { Jobs } from "../api/workloads.js";
import type { KubeClient } from "../kube/client.js";
import { servedKinds, serves } from "../kube/discovery.js";
import { ApiError } from "../kube/errors.js";
import type { Kind } from "../kube/kind.js";
import { controllerOf, isDeleting, type KubeObject } from "../kube/objects.js";
import { readDirectory } from "../ray/jobs/local-files.js";
import { InvalidInputError, SlipwayError } from "../support/errors.js";
import { formatBytes, MiB } from "../support/streams.js";
import { ARCHIVE_KEY, filesSecretName, wrapperFor } from "./manifest.js";
import { readRun } from "./options.js";
import type { RunLaunch, RunOptions } from "./types.js";

/** The most that a Secret holds. */
const MAX_ARCHIVE_BYTES = MiB;
const MAX_UNPACKED_BYTES = 100 * MiB;

export async function launchRun(client: KubeClient, options: RunOptions, dryRun?: boolean): Promise<RunLaunch> {
  const run = readRun(options);
  const { name, namespace = client.namespace } = run;
  const archive = run.workingDir === undefined ? undefined : await pack(run.workingDir, options);
  if (!(await serves(client, AppWrappers))) {
    throw new SlipwayError("a run waits in Slipway's queue, and this cluster serves no v1beta1 AppWrappers", {
      hint: "Ask an admin to turn on the operator's queue part. Under Kueue, submit a Job to a LocalQueue instead.",
    });
  }
  await checkFree(client, name, namespace);
  const assignsUids = (await servedKinds(client, "security.openshift.io/v1")).length > 0;
  const wrapper = wrapperFor(run, namespace, { assignsUids });
  // Check the Job with a dry run. Otherwise the API server would first see it after its machines were bought.
  const job = wrapper.spec.resources.GenericItems?.[0]?.generictemplate as KubeObject;
  await client.create(
    Jobs as Kind,
    { ...job, metadata: { name: "", namespace, generateName: "run-" } },
    { dryRun: true },
  );
  const created = await client.create(AppWrappers, wrapper, { dryRun });
  const launch = { name, namespace, manifest: wrapper };
  if (!archive || dryRun) return launch;

  await createFilesSecret(
    client,
    { kind: AppWrappers, object: created },
    { name: filesSecretName(name), key: ARCHIVE_KEY, archive },
  );
  return launch;
}

async function checkFree(client: KubeClient, name: string, namespace: string): Promise<void> {
  const kinds: Kind[] = [AppWrappers, Jobs, Services];
  const [wrapper, ...items] = await Promise.all(kinds.map((kind) => client.find(kind, { name, namespace })));
  // Objects left by an earlier wrapper of this name are no clash: the queue waits until the garbage collector has
  // removed them.
  const taken = wrapper ?? items.find((item) => item && controllerOf(item)?.kind !== AppWrappers.kind);
  if (!taken) return;
  const isRun = taken === wrapper && taken.metadata.labels?.[RUN_LABEL] !== undefined;
  const hint = isDeleting(taken)
    ? "It is being deleted. Try again in a moment."
    : `Choose another name${isRun ? `, or remove it with: slipway run stop ${name} -n ${namespace}` : "."}`;
  throw new ApiError(
    409,
    "AlreadyExists",
    `${isRun ? "run" : taken.kind} "${name}" already exists in namespace ${namespace}`,
    hint,
  );
}

/** A tar file, since few images have `unzip`. It holds the files that a Ray job's upload would. */
async function pack(directory: string, { excludes, onNotice }: RunOptions): Promise<Buffer> {
  const files = await readDirectory(directory, { excludes, onNotice, maxBytes: MAX_UNPACKED_BYTES });
  if (files.length === 0) throw new InvalidInputError(`workingDir: ${directory} holds no file to run`);
  const { create } = await import("tar");
  // Without the dot, the library would take a name that starts with @ for an archive to include.
  const paths = files.map(({ path }) => `./${path}`);
  const archive = await create(
    { cwd: directory, gzip: true, portable: true, follow: true, noDirRecurse: true },
    paths,
  ).concat();
  if (archive.length <= MAX_ARCHIVE_BYTES) return archive;
  throw new InvalidInputError(
    `${directory} packs to ${formatBytes(archive.length)}, above a run's limit of ${formatBytes(MAX_ARCHIVE_BYTES)}`,
    { hint: "Leave files out with --exclude. Put data on a volume, and mount it with --volume." },
  );
}
