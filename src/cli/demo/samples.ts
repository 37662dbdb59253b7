// What `demo --keep` leaves behind: something to see in every part.
import { AppWrappers, MACHINE_TYPES_LABEL } from "../../api/appwrapper.js";
import { Secrets, secretData } from "../../api/core.js";
import { type KfDef, KfDefs } from "../../api/kfdef.js";
import { Accounts, API_KEY_FIELD } from "../../api/nim.js";
import { NUMA_OPERATOR_NAME, NumaResourcesOperators } from "../../api/numa.js";
import type { PodSpec } from "../../api/pod.js";
import { Jobs } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import { manifest } from "../../kube/kind.js";
import { SANDBOX_NGC_KEY } from "../../sandbox/stand-ins/ngc-server.js";
import { readDocument } from "../../support/documents.js";
import { packagePath } from "../../support/package.js";
import type { DemoContext } from "./job.js";

const GPU = "nvidia.com/gpu";

interface Sample {
  readonly name: string;
  readonly pods: number;
  readonly limits: Record<string, string | number>;
  readonly machineType?: string;
  readonly pod?: Partial<PodSpec>;
}

const JOBS: readonly Sample[] = [
  { name: "fine-tune", pods: 1, limits: { cpu: 20, memory: "256Gi", [GPU]: 5 }, machineType: "p4d.24xlarge" },
  { name: "embed-corpus", pods: 2, limits: { cpu: 2, memory: "8Gi", [GPU]: 1 }, machineType: "g4dn.xlarge" },
  // These two stay queued. Neither asks for machines, or it would hold up the user's own requests.
  { name: "sweep", pods: 16, limits: { cpu: 2, [GPU]: 1 } },
  { name: "evaluate", pods: 1, limits: { [GPU]: 1 }, pod: { nodeSelector: { "nvidia.com/gpu.product": "H100" } } },
];

export async function createSamples({ user, admin, log, signal }: DemoContext): Promise<void> {
  const { namespace } = user;
  log.step("Leaving something to see in every part");
  for (const sample of JOBS) await submit(admin, namespace, sample);
  await user.ray.up(
    { name: "notebook", numWorkers: 0, headCpuRequests: "500m", headMemoryRequests: "2Gi" },
    { signal },
  );
  log.detail("A Ray cluster, two jobs on machines of their own, and two that wait");

  const key = { name: "ngc-key", namespace };
  await admin.create(Secrets, { metadata: key, data: secretData({ [API_KEY_FIELD]: SANDBOX_NGC_KEY }) });
  await admin.create(Accounts, { metadata: { name: "nim", namespace }, spec: { apiKeySecret: key } });
  const nodeGroups = [{ poolName: "worker" }];
  await admin.create(NumaResourcesOperators, { metadata: { name: NUMA_OPERATOR_NAME }, spec: { nodeGroups } });
  await admin.create(KfDefs, (await readDocument(packagePath("examples", "mesh", "kfdef.yaml"))) as KfDef);
  log.detail("A NIM Account, NUMA exporters, and a KfDef with a service mesh");
}

async function submit(admin: KubeClient, namespace: string, sample: Sample): Promise<void> {
  const { name, pods, limits, machineType, pod } = sample;
  const containers = [{ name: "main", image: "example.com/trainer", resources: { limits } }];
  const template = { spec: { containers, restartPolicy: "Never", ...pod } };
  const job = manifest(Jobs, { metadata: { name }, spec: { parallelism: pods, completions: pods, template } });
  await admin.create(AppWrappers, {
    metadata: { name, namespace, labels: machineType ? { [MACHINE_TYPES_LABEL]: machineType } : {} },
    spec: { resources: { GenericItems: [{ generictemplate: job }] } },
  });
}
