// Jobs that run a model's image without a GPU.
import { type Pod, type PodSpec, Pods } from "../../api/pod.js";
import { type Job, Jobs } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import { findCondition, isConditionTrue } from "../../kube/conditions.js";
import { manifest, objectPath } from "../../kube/kind.js";
import { fitName } from "../../kube/names.js";
import { isDeleting, type Manifest } from "../../kube/objects.js";
import { byName } from "../../kube/selector.js";
import { SlipwayError } from "../../support/errors.js";
import { digest } from "../../support/json.js";
import { MiB, readAtMost } from "../../support/streams.js";
import { deployedMetadata, type Platform, podFor, podSecurity, variables } from "./plan.js";
import { podCause } from "./state.js";
import type { Image, Target } from "./target.js";
import type { NimJobOptions } from "./types.js";
import { waitForAll } from "./wait.js";

/** Prints the image's model manifest, trying the newer of its two locations first. */
const PRINT_MANIFEST =
  'for f in /opt/nim/etc/default/model_manifest.yaml /etc/nim/config/model_manifest.yaml; do [ -f "$f" ] && exec cat "$f"; done; echo "this image has no model manifest" >&2; exit 1';
const MAX_LOG_BYTES = 32 * MiB;

/** The Job's name is derived from its content, so a command that was interrupted finds its Job again. */
function jobFor(
  prefix: string,
  namespace: string,
  pod: PodSpec,
  platform: Platform,
  options: NimJobOptions,
  backoffLimit: number,
): Job & Manifest {
  const spec: PodSpec = {
    ...pod,
    containers: pod.containers.map((container) => ({
      ...container,
      // NVIDIA's images ask the container runtime for all of the node's GPUs, whatever the pod requests.
      env: [...(container.env ?? []), ...variables({ ...options.env, NVIDIA_VISIBLE_DEVICES: "void" })],
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
    })),
    restartPolicy: "Never",
    automountServiceAccountToken: false,
    securityContext: podSecurity(platform),
    nodeSelector: options.nodeSelector,
    tolerations: options.tolerations && [...options.tolerations],
  };
  return manifest(Jobs, {
    metadata: deployedMetadata(`${fitName(prefix, 50)}-${digest(spec, 8)}`, namespace),
    spec: { backoffLimit, ttlSecondsAfterFinished: 3600, template: { spec } },
  });
}

export function manifestJob(
  { image }: Image,
  namespace: string,
  platform: Platform,
  options: NimJobOptions,
): Job & Manifest {
  const { pullSecret } = platform.credentials;
  const size = { cpu: "100m", memory: "128Mi" };
  const pod = {
    imagePullSecrets: pullSecret ? [{ name: pullSecret }] : undefined,
    containers: [
      { name: "manifest", image, command: ["sh", "-c", PRINT_MANIFEST], resources: { requests: size, limits: size } },
    ],
  };
  return jobFor("nim-profiles", namespace, pod, platform, options, 0);
}

export function downloadJob(
  target: Target,
  profiles: readonly string[],
  platform: Platform,
  options: NimJobOptions,
): Job & Manifest {
  const {
    containers: [server],
    ...rest
  } = podFor(target, platform);
  const container = {
    name: "download",
    image: target.image,
    command: ["download-to-cache"],
    args: ["--profiles", ...profiles],
    env: server?.env,
    volumeMounts: server?.volumeMounts,
    resources: { requests: { cpu: "500m", memory: "2Gi" }, limits: { cpu: "4", memory: "8Gi" } },
  };
  return jobFor(
    `nim-cache-${target.name}`,
    target.namespace,
    { ...rest, containers: [container] },
    platform,
    options,
    2,
  );
}

/**
 * Waits for the Job, hands its pod to `use`, and deletes it: even a finished pod keeps its claim from being deleted.
 * After a timeout or an interrupt the Job runs on.
 */
export async function finishJob<R>(
  client: KubeClient,
  { metadata }: Job,
  options: NimJobOptions,
  use: (pod: Pod | undefined) => Promise<R>,
): Promise<R> {
  const { name } = metadata;
  const { namespace } = client;
  const job = await waitForAll<{ jobs: Job[]; pods: Pod[] }, Job>(
    client,
    {
      jobs: { kinds: [Jobs], options: { namespace, fieldSelector: byName(name) }, required: true },
      pods: { kinds: [Pods], options: { namespace, labelSelector: `job-name=${name}` } },
    },
    ({ jobs: [found] = [], pods: all = [] }) => {
      if (!found || isDeleting(found)) throw new SlipwayError(`the Job ${name} was deleted`);
      const ended = ["Complete", "Failed"].some((type) => isConditionTrue(found.status?.conditions, type));
      if (ended) return found;
      return `Job ${name}: ${podCause(all)?.message ?? "it has no pod yet"}`;
    },
    { ...options, what: `the Job ${name}` },
  );
  try {
    // The watch of the pods may be behind that of the Job.
    const latest = await client.list(Pods, { namespace: client.namespace, labelSelector: `job-name=${name}` });
    const inPhase = (phase: string): Pod | undefined => latest.findLast((pod) => pod.status?.phase === phase);
    if (isConditionTrue(job.status?.conditions, "Complete")) return await use(inPhase("Succeeded"));
    const failed = inPhase("Failed");
    const log = failed && (await readLog(client, failed, 5).catch(() => ""));
    const why = (failed && podCause([failed])?.message) ?? findCondition(job.status?.conditions, "Failed")?.message;
    throw new SlipwayError(`the Job ${name} failed: ${why}`, {
      hint: log ? `Its log ends:\n${log.trim()}` : undefined,
    });
  } finally {
    await client.delete(Jobs, job, { propagationPolicy: "Background" });
  }
}

export async function readLog(client: KubeClient, pod: Pod, tailLines?: number): Promise<string> {
  const query = { container: pod.spec.containers[0]?.name, tailLines };
  const path = objectPath(Pods, pod.metadata, "log");
  const log = await readAtMost(
    await client.transport.stream({ method: "GET", path, query, signal: client.signal }),
    MAX_LOG_BYTES,
  );
  if (!log) throw new SlipwayError(`the log of the pod ${pod.metadata.name} is larger than 32 MiB`);
  return log.toString();
}
