// AppWrappers for tests, showing only the fields that matter.
import { AppWrappers } from "../../src/api/appwrapper.js";
import { grantSummary } from "../../src/api/grant-summary.js";
import { allow, MANAGE, RoleBindings, Roles } from "../../src/api/rbac.js";
import { causeOf } from "../../src/api/reasons.js";
import { uniqueName } from "./cluster.js";

export const GPU = "nvidia.com/gpu";

export function podTemplate(requests = {}, spec = {}) {
  return { spec: { containers: [{ name: "main", image: "none", resources: { limits: requests } }], ...spec } };
}

export function job(name, { pods = 1, requests = { cpu: "10m" } as object, pod = {} } = {}) {
  const template = podTemplate(requests, { restartPolicy: "Never", ...pod });
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name },
    spec: { parallelism: pods, completions: pods, template },
  };
}

export function deployment(name, { pods = 1, requests = { cpu: "10m" } as object, pod = {} } = {}) {
  const template = { metadata: { labels: { app: name } }, ...podTemplate(requests, pod) };
  const spec = { replicas: pods, selector: { matchLabels: { app: name } }, template };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec };
}

/** An item is a manifest, or a GenericItem that holds one. */
export function wrapper(name, items, { types = undefined as string | undefined, ...spec } = {}) {
  const GenericItems = items.map((item) => (item.kind ? { generictemplate: item } : item));
  return {
    metadata: { name, labels: types ? { orderedinstance: types } : {} },
    spec: { resources: { GenericItems }, ...spec },
  };
}

/** A tenant who may also create Jobs and Deployments, with helpers for their wrappers. */
export async function wrapperUser(box, context) {
  const tenant = await box.tenant(context);
  const { namespace, client, user } = tenant;
  const metadata = { name: "workloads", namespace };
  const rules = [
    allow(MANAGE, { group: "batch", plural: "jobs" }),
    allow(MANAGE, { group: "apps", plural: "deployments" }),
  ];
  await box.admin.create(Roles, { metadata, rules });
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: metadata.name };
  await box.admin.create(RoleBindings, { metadata, roleRef, subjects: [{ kind: "User", name: user }] });
  const get = (name) => client.get(AppWrappers, { name, namespace });
  return {
    ...tenant,
    get,
    ref: (name) => ({ name, namespace }),
    submit: (made) => client.create(AppWrappers, { ...made, metadata: { ...made.metadata, namespace } }),
    remove: (name) => client.delete(AppWrappers, { name, namespace }),
    status: async (name) => (await get(name)).status,
    state: async (name) => (await get(name)).status?.state,
    cause: async (name) => causeOf(await get(name)),
    summary: async (name) => grantSummary(await get(name)),
    exists: async (name) => (await client.find(AppWrappers, { name, namespace })) !== undefined,
  };
}

/** Nodes that only pods with `pod` in their spec can use, which keeps concurrent tests apart. */
export function privateNodes(box, context) {
  const zone = uniqueName("zone");
  return {
    pod: { nodeSelector: { zone }, tolerations: [{ key: "zone", value: zone }] },
    async add({ cpu = 4.5, gpus = 0, taints = [] } = {}) {
      const shape = { name: uniqueName(zone), cpu, memoryMb: 16_384, gpus, labels: { zone } };
      const node = await box.kubelets.addNode({
        ...shape,
        taints: [{ key: "zone", value: zone, effect: "NoSchedule" }, ...taints],
      });
      context.onTestFinished(
        async () => void (await box.admin.request({ method: "DELETE", path: `/api/v1/nodes/${node.metadata.name}` })),
      );
      return node;
    },
  };
}
