// What users and admins do during a soak. A call may fail because of a fault, as theirs would.
import { AppWrappers, MARKET_ANNOTATION, WRAPPER_LABEL } from "../../src/api/appwrapper.js";
import { KfDefs } from "../../src/api/kfdef.js";
import { QUEUE_NAME_LABEL } from "../../src/api/kueue.js";
import { Accounts } from "../../src/api/nim.js";
import { NUMA_OPERATOR_NAME, NumaResourcesOperators } from "../../src/api/numa.js";
import { Pods } from "../../src/api/pod.js";
import { Deployments, Jobs } from "../../src/api/workloads.js";
import { POD_STATE_ANNOTATION } from "../../src/sandbox/stand-ins/kubelets.js";
import { readDocument } from "../../src/support/documents.js";
import { packagePath } from "../../src/support/package.js";
import { deployment, GPU, job, wrapper } from "../support/wrappers.js";
import { KUEUE_QUEUE, NUMA_POOLS, type SoakCluster, type Tenant } from "./cluster.js";
import { choose } from "./plan.js";

/** No workload needs more, so an owner that has more was served twice. */
export const MOST_MACHINES_EACH = 2;
export const KFDEF = { name: "portal", namespace: "demo" };

export const BACKEND_SETTINGS = [
  ...["machine-api", "cluster-api"].flatMap((backend) =>
    ["duplicate", "reuse"].map((strategy) => ({ backend, strategy })),
  ),
  ...["ocm", "karpenter", "provisioning-request", "auto"].map((backend) => ({ backend, strategy: "duplicate" })),
];

const SMALL_RAY = {
  headCpuRequests: "10m",
  headMemoryRequests: "10Mi",
  workerCpuRequests: "10m",
  workerMemoryRequests: "10Mi",
};

/** With InstaScale's affinity for the wrapper's name, its pods cannot run on a machine that is there already. */
function onOwnMachines(name, items) {
  const nodeSelectorTerms = [{ matchExpressions: [{ key: name, operator: "In", values: [name] }] }];
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  return JSON.parse(JSON.stringify(items), (_, value) => (value?.containers ? { ...value, affinity } : value));
}

export function submitWrapper(
  { client, namespace }: Tenant,
  name,
  { types = undefined, pods = 1, items = undefined, market = undefined } = {},
) {
  const requests = types ? { [GPU]: 1 } : { cpu: "10m" };
  items ??= [{ generictemplate: job(name, { pods, requests }), completionstatus: "Complete" }];
  const { metadata, spec } = wrapper(name, types ? onOwnMachines(name, items) : items, { types });
  return client.create(AppWrappers, {
    metadata: { ...metadata, namespace, annotations: { [MARKET_ANNOTATION]: market } },
    spec,
  });
}

export async function applyKfDef({ box }: SoakCluster, greeting: string) {
  const kfdef = await readDocument(packagePath("examples", "mesh", "kfdef.yaml"));
  kfdef.spec.applications[0].kustomizeConfig.parameters[0].value = greeting;
  return box.admin.apply(KfDefs, kfdef);
}

export function setNumaPools({ box }: SoakCluster, pools: readonly string[]) {
  const nodeGroups = pools.map((poolName) => ({ poolName }));
  return box.admin.apply(NumaResourcesOperators, { metadata: { name: NUMA_OPERATOR_NAME }, spec: { nodeGroups } });
}

async function deleteOne(kind, { client, namespace }: Tenant, pick) {
  const target = choose(pick, await client.list(kind, { namespace }));
  if (target) await client.delete(kind, target);
}

type Action = (cluster: SoakCluster, tenant: Tenant, pick: number) => Promise<unknown>;

/** Each with its weight. */
export const LOAD: Record<string, [number, Action]> = {
  "wrapper on machines": [
    2,
    ({ stock }, tenant, pick) => submitWrapper(tenant, `gpu-${pick}`, { types: stock.type, pods: 1 + (pick % 2) }),
  ],
  "wrapper on spot": [
    1,
    ({ stock }, tenant, pick) => submitWrapper(tenant, `spot-${pick}`, { types: stock.type, market: "spot-first" }),
  ],
  "Deployment on machines": [
    1,
    ({ stock }, tenant, pick) => {
      const name = `serve-${pick}`;
      return submitWrapper(tenant, name, { types: stock.type, items: [deployment(name, { requests: { [GPU]: 1 } })] });
    },
  ],
  "resize a Deployment": [
    3,
    async (_, { client, namespace }, pick) => {
      const target = choose(pick, await client.list(Deployments, { namespace, labelSelector: WRAPPER_LABEL }));
      if (target) await client.patch(Deployments, target, { spec: { replicas: pick % (MOST_MACHINES_EACH + 1) } });
    },
  ],
  "wrapper on the cluster": [3, (_, tenant, pick) => submitWrapper(tenant, `cpu-${pick}`)],
  "delete a wrapper": [5, (_, tenant, pick) => deleteOne(AppWrappers, tenant, pick)],
  "finish running pods": [
    6,
    async ({ box }, { namespace }) => {
      const metadata = { annotations: { [POD_STATE_ANNOTATION]: "succeeded" } };
      const running = { namespace, labelSelector: "job-name", fieldSelector: "status.phase=Running" };
      for (const pod of await box.admin.list(Pods, running)) await box.admin.patch(Pods, pod, { metadata });
    },
  ],
  "Kueue job": [
    2,
    ({ stock }, { client, namespace }, pick) => {
      const pod = { nodeSelector: { "node.kubernetes.io/instance-type": stock.type } };
      return client.create(Jobs, {
        metadata: { name: `kueue-${pick}`, namespace, labels: { [QUEUE_NAME_LABEL]: KUEUE_QUEUE } },
        spec: { ...job("", { pod, requests: { [GPU]: 1 } }).spec, suspend: true },
      });
    },
  ],
  "delete a job": [2, (_, tenant, pick) => deleteOne(Jobs, tenant, pick)],
  "ray up": [
    2,
    ({ stock }, { ray }, pick) => {
      const way = choose(pick, [
        { via: "plain" },
        { via: "appwrapper" },
        { workerGpus: 1, machineTypes: [stock.type] },
      ]);
      return ray.up({ name: `ray-${pick}`, ...SMALL_RAY, ...way });
    },
  ],
  "ray down": [
    2,
    async (_, { ray }, pick) => {
      const cluster = choose(pick, await ray.list());
      if (cluster) await ray.down(cluster.name);
    },
  ],
  "Account, or a new key": [2, ({ addAccount }, { client, namespace }, pick) => addAccount(client, namespace, pick)],
  "delete an Account": [1, (_, tenant, pick) => deleteOne(Accounts, tenant, pick)],
  "change NUMA pools": [1, (cluster, _, pick) => setNumaPools(cluster, NUMA_POOLS.slice(pick % NUMA_POOLS.length))],
  "change or delete the KfDef": [
    1,
    (cluster, _, pick) =>
      pick % 3 === 0 ? cluster.box.admin.delete(KfDefs, KFDEF) : applyKfDef(cluster, `hello ${pick}`),
  ],
  "switch backend": [
    3,
    ({ box }, _, pick) => box.sandbox.operator.writeSettings({ capacity: choose(pick, BACKEND_SETTINGS) }),
  ],
};
