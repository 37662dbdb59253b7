// Pure: the AppWrapper of a run. It holds an indexed Job, and the Service by which the pods find the first of them.
import { type AppWrapper, AppWrappers, MACHINE_TYPES_LABEL, MARKET_ANNOTATION } from "../api/appwrapper.js";
import { Services } from "../api/core.js";
import { JOB_INDEX_ANNOTATION, JOB_LABEL, KEEP_LOG_LABEL } from "../api/job-log.js";
import type { Container, EnvVar, PodSpec } from "../api/pod.js";
import { RUN_LABEL } from "../api/run.js";
import { Jobs } from "../api/workloads.js";
import { manifest } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";
import { RESTRICTED } from "../ray/conventions.js";
import type { Run } from "./options.js";

export const ARCHIVE_KEY = "files.tar.gz";

const RENDEZVOUS_PORT = "29500";
const UNPRIVILEGED_ID = 1000;
const FILES = { name: "files", mountPath: "/slipway/work" };
const ARCHIVE = { name: "archive", mountPath: "/slipway/archive", readOnly: true };
const HOME = { name: "home", mountPath: "/slipway/home" };
/** A container gets 64 MB of shared memory by default, which is too little for PyTorch's data loaders and NCCL. */
const SHARED_MEMORY = { name: "shared-memory", mountPath: "/dev/shm" };

export interface Platform {
  /** OpenShift gives each pod a uid, and refuses one that names its own. */
  readonly assignsUids: boolean;
}

export function filesSecretName(run: string): string {
  return `${run}-files`;
}

export function wrapperFor(run: Run, namespace: string, platform: Platform): AppWrapper & Manifest {
  const { name, nodes, machineTypes: [type] = [], market, deadlineSeconds } = run;
  const labels = { ...run.labels, [RUN_LABEL]: "true" };
  const service = manifest(Services, {
    metadata: { name, namespace },
    spec: { clusterIP: "None", selector: { [JOB_LABEL]: name }, publishNotReadyAddresses: true },
  });
  const job = manifest(Jobs, {
    metadata: { name, namespace, labels },
    spec: {
      completionMode: "Indexed",
      completions: nodes,
      parallelism: nodes,
      // The other ranks cannot go on without one that has failed.
      backoffLimit: 0,
      // The Job's condition then names the pod and its exit code, which would otherwise go with the machine.
      podFailurePolicy: { rules: [{ action: "FailJob", onExitCodes: { operator: "NotIn", values: [0] } }] },
      template: { metadata: { labels: { [KEEP_LOG_LABEL]: "true" } }, spec: podSpec(run, platform) },
    },
  });
  const GenericItems = [{ generictemplate: job, completionstatus: "Complete,Failed" }, { generictemplate: service }];
  return manifest(AppWrappers, {
    metadata: {
      name,
      namespace,
      labels: { ...labels, ...(type && { [MACHINE_TYPES_LABEL]: type }) },
      annotations: market && { [MARKET_ANNOTATION]: market },
    },
    spec: {
      schedulingSpec: deadlineSeconds ? { dispatchDuration: { limit: deadlineSeconds } } : undefined,
      resources: { GenericItems },
    },
  });
}

function podSpec(run: Run, { assignsUids }: Platform): PodSpec {
  const { name, image, command, cpus, memory, gpus, runAsRoot } = run;
  const claims = [...new Set(Object.values(run.volumes))];
  const hasFiles = run.workingDir !== undefined;
  const scratch = [...(runAsRoot ? [] : [HOME]), ...(hasFiles ? [FILES] : [])];
  const requests = { cpu: cpus ?? "1", memory: memory ?? "2G" };
  const limits = { ...(cpus && { cpu: cpus }), ...(memory && { memory }) };
  const common = { image, securityContext: runAsRoot ? undefined : RESTRICTED };
  const main: Container = {
    name: "main",
    ...common,
    command: (typeof command === "string" ? ["sh", "-c", command] : command).map(asText),
    workingDir: hasFiles ? FILES.mountPath : undefined,
    env: variablesOf(run),
    envFrom: run.secrets.map((secret) => ({ secretRef: { name: secret } })),
    resources: { requests, limits: { ...limits, ...(gpus > 0 && { "nvidia.com/gpu": gpus }) } },
    volumeMounts: [
      SHARED_MEMORY,
      ...scratch,
      ...Object.entries(run.volumes).map(([mountPath, claim]) => ({
        name: `claim-${claims.indexOf(claim)}`,
        mountPath,
      })),
    ],
  };
  const unpack: Container = {
    name: "unpack-files",
    ...common,
    command: ["tar", "-xzf", `${ARCHIVE.mountPath}/${ARCHIVE_KEY}`, "-C", FILES.mountPath],
    // An init container of the main one's size passes any quota that the main one passes, and adds nothing to the pod's
    // request.
    resources: { requests, limits },
    volumeMounts: [ARCHIVE, FILES],
  };
  // Most training images run as root, which `runAsNonRoot` would refuse only after the machines were paid for. So we
  // name a user.
  const user = { runAsUser: UNPRIVILEGED_ID, fsGroup: UNPRIVILEGED_ID, fsGroupChangePolicy: "OnRootMismatch" };
  return {
    restartPolicy: "Never",
    subdomain: name,
    securityContext: runAsRoot || assignsUids ? undefined : user,
    imagePullSecrets: run.imagePullSecrets.map((secret) => ({ name: secret })),
    initContainers: hasFiles ? [unpack] : undefined,
    containers: [main],
    volumes: [
      { name: SHARED_MEMORY.name, emptyDir: { medium: "Memory" } },
      ...scratch.map((mount) => ({ name: mount.name, emptyDir: {} })),
      ...(hasFiles ? [{ name: ARCHIVE.name, secret: { secretName: filesSecretName(name) } }] : []),
      ...claims.map((claimName, index) => ({ name: `claim-${index}`, persistentVolumeClaim: { claimName } })),
    ],
  };
}

/** `torchrun` reads its flags from the `PET_` variables, and a script that is started without it reads the others. */
function variablesOf({ name, nodes, gpus, runAsRoot, env }: Run): EnvVar[] {
  const firstPod = `${name}-0.${name}`;
  const values = {
    MASTER_ADDR: firstPod,
    MASTER_PORT: RENDEZVOUS_PORT,
    WORLD_SIZE: String(nodes),
    PET_MASTER_ADDR: firstPod,
    PET_MASTER_PORT: RENDEZVOUS_PORT,
    PET_NNODES: String(nodes),
    PET_NPROC_PER_NODE: String(Math.max(gpus, 1)),
    PYTHONUNBUFFERED: "1",
    // The image knows no such user, and libraries want a name and a home for their caches.
    ...(!runAsRoot && { HOME: HOME.mountPath, USER: "slipway" }),
    ...env,
  };
  const valueFrom = { fieldRef: { fieldPath: `metadata.annotations['${JOB_INDEX_ANNOTATION}']` } };
  const ranks = ["RANK", "NODE_RANK", "PET_NODE_RANK"].filter((variable) => !Object.hasOwn(env, variable));
  return [
    ...ranks.map((variable) => ({ name: variable, valueFrom })),
    ...Object.entries(values).map(([variable, value]) => ({ name: variable, value: asText(value) })),
  ];
}

/** A kubelet would expand `$(NAME)` and `$$`. */
function asText(text: string): string {
  return text.replaceAll("$", "$$$$");
}
