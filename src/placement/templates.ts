// Where each kind of workload keeps its pod templates, and how many pods each makes.
import type { Manifest } from "../kube/objects.js";
import { isRecord, type JsonObject } from "../support/json.js";
import { asCount, asObject, asObjects } from "./fields.js";

export interface TemplateSite {
  /** The path inside the object, for messages. */
  readonly field: string;
  /** The very object inside the manifest, not a copy. */
  readonly template: JsonObject;
  readonly count: number;
}

type Finder = (spec: JsonObject, field: string) => TemplateSite[];

function site(parent: JsonObject, field: string, count: number): TemplateSite[] {
  if (parent.template === undefined || parent.template === null) return [];
  return [{ field: `${field}.template`, template: asObject(parent.template, `${field}.template`), count }];
}

const replicated: Finder = (spec, field) => site(spec, field, asCount(spec.replicas, `${field}.replicas`, 1));

const job: Finder = (spec, field) => {
  const parallelism = asCount(spec.parallelism, `${field}.parallelism`, 1);
  return site(spec, field, Math.min(parallelism, asCount(spec.completions, `${field}.completions`, parallelism)));
};

const rayCluster: Finder = (spec, field) => [
  ...site(asObject(spec.headGroupSpec, `${field}.headGroupSpec`), `${field}.headGroupSpec`, 1),
  ...asObjects(spec.workerGroupSpecs, `${field}.workerGroupSpecs`).flatMap((group, index) => {
    const at = `${field}.workerGroupSpecs[${index}]`;
    const count = (key: string, fallback: number): number => asCount(group[key], `${at}.${key}`, fallback);
    return site(group, at, Math.max(count("replicas", 0), count("minReplicas", 0)) * count("numOfHosts", 1));
  }),
];

const pyTorchJob: Finder = (spec, field) =>
  ["Master", "Worker"].flatMap((role) => {
    const at = `${field}.pytorchReplicaSpecs`;
    return replicated(asObject(asObject(spec.pytorchReplicaSpecs, at)[role], `${at}.${role}`), `${at}.${role}`);
  });

const jobSet: Finder = (spec, field) =>
  asObjects(spec.replicatedJobs, `${field}.replicatedJobs`).flatMap((entry, index) => {
    const at = `${field}.replicatedJobs[${index}]`;
    const jobs = asCount(entry.replicas, `${at}.replicas`, 1);
    const jobSpec = asObject(asObject(entry.template, `${at}.template`).spec, `${at}.template.spec`);
    return job(jobSpec, `${at}.template.spec`).map((found) => ({ ...found, count: found.count * jobs }));
  });

const FINDERS = new Map<string, Finder>([
  ["apps/Deployment", replicated],
  ["apps/StatefulSet", replicated],
  ["batch/Job", job],
  ["ray.io/RayCluster", rayCluster],
  [
    "ray.io/RayJob",
    (spec, field) => rayCluster(asObject(spec.rayClusterSpec, `${field}.rayClusterSpec`), `${field}.rayClusterSpec`),
  ],
  ["kubeflow.org/PyTorchJob", pyTorchJob],
  ["jobset.x-k8s.io/JobSet", jobSet],
]);

/** The API group of a manifest; empty for the core group. */
export function groupOf({ apiVersion }: { apiVersion: string }): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

export function templatesOf(object: Manifest): TemplateSite[] {
  const whole = object as Manifest & JsonObject;
  if (object.apiVersion === "v1" && object.kind === "Pod") return [{ field: "", template: whole, count: 1 }];
  const find = FINDERS.get(`${groupOf(object)}/${object.kind}`);
  if (find) return find(asObject(whole.spec, "spec"), "spec");
  // Other kinds that follow the Deployment's convention.
  const { spec } = whole;
  const isPodTemplate = isRecord(spec) && isRecord(spec.template) && isRecord(spec.template.spec);
  return isPodTemplate && "containers" in (spec.template as { spec: JsonObject }).spec ? replicated(spec, "spec") : [];
}
