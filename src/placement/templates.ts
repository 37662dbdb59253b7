// Where each kind of workload keeps its pod templates, and how many pods each makes.
import type { Manifest } from "../kube/objects.js";
import { isRecord, type JsonObject, valueAt } from "../support/json.js";
import { asCount, asObject, asObjects } from "./fields.js";

export interface TemplateLocation {
  /** The path inside the object, for messages. */
  readonly field: string;
  /** The template object inside the manifest itself, so that changing it changes the manifest. */
  readonly template: JsonObject;
  readonly count: number;
  /** Containers that the controller adds to each pod. */
  readonly addedContainers?: readonly JsonObject[];
}

type Finder = (spec: JsonObject, field: string) => TemplateLocation[];

function templateIn(parent: JsonObject, field: string, count: number): TemplateLocation[] {
  if (parent.template === undefined || parent.template === null) return [];
  return [{ field: `${field}.template`, template: asObject(parent.template, `${field}.template`), count }];
}

const replicated: Finder = (spec, field) => templateIn(spec, field, asCount(spec.replicas, `${field}.replicas`, 1));

const job: Finder = (spec, field) => {
  const parallelism = asCount(spec.parallelism, `${field}.parallelism`, 1);
  return templateIn(spec, field, Math.min(parallelism, asCount(spec.completions, `${field}.completions`, parallelism)));
};

const rayCluster: Finder = (spec, field) => [
  ...templateIn(asObject(spec.headGroupSpec, `${field}.headGroupSpec`), `${field}.headGroupSpec`, 1).map((head) =>
    spec.enableInTreeAutoscaling === true ? { ...head, addedContainers: [rayAutoscaler(spec, field)] } : head,
  ),
  ...asObjects(spec.workerGroupSpecs, `${field}.workerGroupSpecs`).flatMap((group, index) => {
    const at = `${field}.workerGroupSpecs[${index}]`;
    const count = (key: string, fallback: number): number => asCount(group[key], `${at}.${key}`, fallback);
    const replicas = Math.max(count("replicas", 0), count("minReplicas", 0));
    // KubeRay's default for maxReplicas is far above any count that we accept.
    const most = typeof group.maxReplicas === "number" ? group.maxReplicas : replicas;
    return templateIn(
      group,
      at,
      group.suspend === true ? 0 : Math.max(0, Math.min(replicas, most)) * count("numOfHosts", 1),
    );
  }),
];

function rayAutoscaler(spec: JsonObject, field: string): JsonObject {
  const { resources } = asObject(spec.autoscalerOptions, `${field}.autoscalerOptions`);
  return { name: "autoscaler", resources: resources ?? { limits: { cpu: "500m", memory: "512Mi" } } };
}

/** Kubeflow's jobs have a map of roles under `key`. They are sorted, since a file's order is lost once it is stored. */
function kubeflowJob(key: string): Finder {
  return (spec, field) => {
    const roles = asObject(spec[key], `${field}.${key}`);
    return Object.keys(roles)
      .sort()
      .flatMap((role) => replicated(asObject(roles[role], `${field}.${key}.${role}`), `${field}.${key}.${role}`));
  };
}

const jobSet: Finder = (spec, field) =>
  asObjects(spec.replicatedJobs, `${field}.replicatedJobs`).flatMap((entry, index) => {
    const at = `${field}.replicatedJobs[${index}]`;
    const jobs = asCount(entry.replicas, `${at}.replicas`, 1);
    const jobSpec = asObject(asObject(entry.template, `${at}.template`).spec, `${at}.template.spec`);
    return job(jobSpec, `${at}.template.spec`).map((found) => ({ ...found, count: found.count * jobs }));
  });

/**
 * A KServe predictor has its labels and its container inline. This presents it as a pod template, whose reads and
 * writes go to the predictor.
 */
const inferenceService: Finder = (spec, field) => {
  const at = `${field}.predictor`;
  const predictor = asObject(spec.predictor, at);
  const template = {
    get metadata(): JsonObject {
      return { labels: predictor.labels };
    },
    set metadata({ labels }: JsonObject) {
      predictor.labels = labels;
    },
    get spec(): JsonObject {
      const model = isRecord(predictor.model) ? [{ ...predictor.model, name: "kserve-container" }] : [];
      return { ...predictor, containers: [...model, ...asObjects(predictor.containers, `${at}.containers`)] };
    },
    set spec({ nodeSelector, tolerations, affinity }: JsonObject) {
      Object.assign(predictor, { nodeSelector, tolerations, affinity });
    },
  };
  return [{ field: at, template, count: Math.max(1, asCount(predictor.minReplicas, `${at}.minReplicas`, 1)) }];
};

const FINDERS = new Map<string, Finder>([
  ["apps/Deployment", replicated],
  ["apps/StatefulSet", replicated],
  ["batch/Job", job],
  ["ray.io/RayCluster", rayCluster],
  [
    "ray.io/RayJob",
    (spec, field) => rayCluster(asObject(spec.rayClusterSpec, `${field}.rayClusterSpec`), `${field}.rayClusterSpec`),
  ],
  ["kubeflow.org/PyTorchJob", kubeflowJob("pytorchReplicaSpecs")],
  ["kubeflow.org/TFJob", kubeflowJob("tfReplicaSpecs")],
  ["kubeflow.org/MPIJob", kubeflowJob("mpiReplicaSpecs")],
  ["kubeflow.org/JAXJob", kubeflowJob("jaxReplicaSpecs")],
  ["kubeflow.org/PaddleJob", kubeflowJob("paddleReplicaSpecs")],
  ["kubeflow.org/XGBoostJob", kubeflowJob("xgbReplicaSpecs")],
  ["jobset.x-k8s.io/JobSet", jobSet],
  ["serving.kserve.io/InferenceService", inferenceService],
]);

/** The API group of a manifest; empty for the core group. */
export function groupOf({ apiVersion }: { apiVersion: string }): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

export function isKubeflowJob(object: Manifest): boolean {
  return groupOf(object) === "kubeflow.org" && FINDERS.has(`kubeflow.org/${object.kind}`);
}

export function templatesOf(object: Manifest): TemplateLocation[] {
  const whole = object as Manifest & JsonObject;
  if (object.apiVersion === "v1" && object.kind === "Pod") return [{ field: "", template: whole, count: 1 }];
  const find = FINDERS.get(`${groupOf(object)}/${object.kind}`);
  if (find) return find(asObject(whole.spec, "spec"), "spec");
  // Other kinds that follow the Deployment's convention.
  const { spec } = whole;
  const isPodTemplate = isRecord(spec) && isRecord(spec.template) && isRecord(spec.template.spec);
  return isPodTemplate && "containers" in (spec.template as { spec: JsonObject }).spec ? replicated(spec, "spec") : [];
}

/** Whether the object has been told to run no pods. */
export function isSuspended(object: Manifest): boolean {
  return valueAt(object, ["spec", "suspend"]) === true || valueAt(object, ["spec", "runPolicy", "suspend"]) === true;
}

/** The template of the pod that submits a RayJob to its own cluster: the given one, or else what KubeRay would make. */
export function submitterOf(object: Manifest): JsonObject | undefined {
  if (groupOf(object) !== "ray.io" || object.kind !== "RayJob") return undefined;
  const spec = asObject((object as Manifest & JsonObject).spec, "spec");
  const head = valueAt(spec, ["rayClusterSpec", "headGroupSpec", "template", "spec"]);
  if (!isRecord(head) || (spec.submissionMode ?? "K8sJobMode") !== "K8sJobMode") return undefined;
  if (spec.submitterPodTemplate) return asObject(spec.submitterPodTemplate, "spec.submitterPodTemplate");
  const { image } = asObjects(head.containers, "containers")[0] ?? {};
  const resources = { requests: { cpu: "500m", memory: "200Mi" }, limits: { cpu: "1", memory: "1Gi" } };
  const { tolerations, imagePullSecrets } = head;
  const containers = [{ name: "ray-job-submitter", image, resources }];
  return { spec: { restartPolicy: "Never", containers, tolerations, imagePullSecrets } };
}
