// Ways in which work on bought machines stops without its wrapper being deleted. After each, they must go back.
import { WRAPPER_LABEL } from "../../src/api/appwrapper.js";
import { MACHINE_API_NAMESPACE, MachineSets } from "../../src/api/machine-api.js";
import { grantName, MachineGrants, OWNER_LABEL } from "../../src/api/machine-grant.js";
import { Pods } from "../../src/api/pod.js";
import { RayClusters, RayJobs } from "../../src/api/ray.js";
import { Deployments, Jobs } from "../../src/api/workloads.js";
import { defineKind } from "../../src/kube/kind.js";
import { POD_STATE_ANNOTATION } from "../../src/sandbox/stand-ins/kubelets.js";
import { pause } from "../../src/support/async.js";
import { deployment, GPU, job, podTemplate } from "../support/wrappers.js";
import { retry, type SoakCluster } from "./cluster.js";
import { submitWrapper } from "./load.js";
import { choose } from "./plan.js";

const Budgets = defineKind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
/** How long an ending waits for its workload to get a machine. */
const PATIENCE_MS = 40_000;

const requests = { [GPU]: 1 };
const gpuJob = (name, spec = {}, pod = {}) => {
  const made = job(name, { requests, pod });
  return { ...made, spec: { ...made.spec, ...spec } };
};
const tracked = (generictemplate) => ({ generictemplate, completionstatus: "Complete" });
const ray = (kind, name, spec) => ({ apiVersion: "ray.io/v1", kind, metadata: { name }, spec });
const rayClusterSpec = { headGroupSpec: { rayStartParams: {}, template: podTemplate(requests) } };
const setPod = (state) => (admin, _, pod) =>
  admin.patch(Pods, pod, { metadata: { annotations: { [POD_STATE_ANNOTATION]: state } } });
const change = (kind, spec) => (admin, item) => admin.patch(kind, item, { spec });

/** The wrapper's items, and what happens to the first of them once its pod is on a bought machine. */
type Ending = [items: (name: string) => object[], end: (admin, item, pod, cluster: SoakCluster) => unknown];

export const ENDINGS: Record<string, Ending> = {
  "Job deleted by hand": [
    (name) => [gpuJob(name)],
    (admin, item) => admin.delete(Jobs, item, { propagationPolicy: "Background" }),
  ],
  "Job deleted by its TTL": [(name) => [gpuJob(name, { ttlSecondsAfterFinished: 0 })], setPod("succeeded")],
  "Job that should be Complete fails": [(name) => [tracked(gpuJob(name, { backoffLimit: 0 }))], setPod("failed")],
  "Job with no completionstatus succeeds": [(name) => [gpuJob(name)], setPod("succeeded")],
  "Job suspended": [(name) => [gpuJob(name)], change(Jobs, { suspend: true })],
  "Deployment at zero": [(name) => [deployment(name, { requests })], change(Deployments, { replicas: 0 })],
  "RayCluster suspended": [(name) => [ray("RayCluster", name, rayClusterSpec)], change(RayClusters, { suspend: true })],
  "RayCluster deleted by hand": [
    (name) => [ray("RayCluster", name, rayClusterSpec)],
    (admin, item) => admin.delete(RayClusters, item),
  ],
  "RayJob finishes and leaves its cluster": [
    (name) => [ray("RayJob", name, { entrypoint: "true", rayClusterSpec })],
    (admin, item) => {
      const status = { jobStatus: "SUCCEEDED", jobDeploymentStatus: "Complete" };
      return admin.patch(RayJobs, item, { status }, { subresource: "status" });
    },
  ],
  "part of a gang never starts": [
    (name) => [gpuJob(name), gpuJob(`${name}-2`, {}, { schedulerName: "absent" })],
    () => {},
  ],
  "Deployment runs on after the work": [
    (name) => [tracked(gpuJob(name)), deployment(`${name}-board`, { requests })],
    setPod("succeeded"),
  ],
  "image cannot be pulled": [
    (name) => {
      const made = gpuJob(name);
      made.spec.template.metadata = { annotations: { [POD_STATE_ANNOTATION]: "image-pull-error" } };
      return [made];
    },
    () => {},
  ],
  "stranger's budget blocks the drain": [
    (name) => [gpuJob(name)],
    async (admin, item, pod, { tenants }) => {
      const { namespace } = tenants.find((tenant) => tenant.namespace !== item.namespace);
      const metadata = { name: `guard-${item.name}`, namespace, labels: { guard: item.name } };
      await admin.create(Budgets, { metadata, spec: { minAvailable: 1, selector: { matchLabels: metadata.labels } } });
      await admin.create(Pods, { metadata, ...podTemplate({}, { nodeName: pod.spec.nodeName }) });
      await setPod("succeeded")(admin, item, pod);
    },
  ],
  "copy deleted with --cascade=orphan": [
    (name) => [gpuJob(name)],
    async (admin, item, pod, { snapshot }) => {
      const claim = snapshot.claims.find(({ status }) =>
        status?.machines.some(({ node }) => node === pod.spec.nodeName),
      );
      if (claim?.spec.strategy === "duplicate") {
        const copy = { name: claim.spec.set, namespace: MACHINE_API_NAMESPACE };
        await admin.delete(MachineSets, copy, { propagationPolicy: "Orphan" });
      }
      await setPod("succeeded")(admin, item, pod);
    },
  ],
  "grant deleted by hand": [
    (name) => [gpuJob(name)],
    async (admin, item, pod) => {
      await admin.delete(MachineGrants, { name: grantName(pod.spec.nodeSelector[OWNER_LABEL]) });
      await setPod("succeeded")(admin, item, pod);
    },
  ],
};

/** Returns false if the faults or the limit kept the workload from starting in time. */
export async function playEnding(cluster: SoakCluster, ending: string, pick: number): Promise<boolean> {
  const [items, end] = ENDINGS[ending];
  const name = `end-${pick}`;
  const giveUpAt = Date.now() + PATIENCE_MS;
  const { namespace } = await retry(async () => {
    const tenant = choose(pick, cluster.tenants);
    const submitted = submitWrapper(tenant, name, { types: cluster.stock.type, items: items(name) });
    await submitted.catch((error) => error.status === 409 || Date.now() > giveUpAt || Promise.reject(error));
    return tenant;
  });
  const isOwn = ({ metadata, spec }) =>
    metadata.namespace === namespace &&
    metadata.labels?.[WRAPPER_LABEL] === name &&
    metadata.labels.resourceName === name &&
    spec.nodeName;
  while (Date.now() < giveUpAt) {
    const pod = cluster.snapshot?.pods.find(isOwn);
    if (pod) {
      await end(cluster.box.admin, { name, namespace }, pod, cluster);
      return true;
    }
    await pause(250);
  }
  return false;
}
