// The main job, by the CLI and as a user with rights in one namespace, on real controllers and real Ray.
import { expect, it } from "vitest";
import { ClusterMachines, MachineDeployments } from "../../src/api/cluster-api.js";
import { Nodes } from "../../src/api/core.js";
import { NodeClaims } from "../../src/api/karpenter.js";
import { KueueV1beta2 } from "../../src/api/kueue.js";
import { MachineSets, Machines } from "../../src/api/machine-api.js";
import { OWNER_LABEL } from "../../src/api/machine-grant.js";
import { Pods } from "../../src/api/pod.js";
import { resolveKind } from "../../src/kube/discovery.js";
import { readDocuments } from "../../src/support/documents.js";
import { packagePath } from "../../src/support/package.js";
import {
  addNodePool,
  CLUSTER_API,
  describeWithPeers,
  KARPENTER,
  KUBERAY,
  KUBERAY_OLD,
  KUEUE,
  MACHINESET,
  type Tenant,
  type TestSandbox,
  useSandbox,
} from "../support/index.js";

const parts = ["queue", "capacity", "ray"];

async function runMainJob(box: TestSandbox, user: Tenant, flags: string[], [machines, sets]) {
  const succeeds = async (...args: string[]) => {
    const result = await user.cli(args);
    expect(result.code, result.stderr).toBe(0);
    return result;
  };
  const bought = () => box.admin.list(Nodes, { labelSelector: OWNER_LABEL });
  const replicas = async () =>
    (sets ? await box.admin.list(sets) : []).reduce((all, { spec }) => all + spec.replicas, 0);

  const up = await succeeds("ray", "up", "demo", "--workers=2", "--gpus=1", ...flags, "--wait", "--timeout=4m");
  const nodes = await bought();
  const pods = await box.admin.list(Pods, { namespace: user.namespace });
  expect(pods).toHaveLength(3);
  expect(new Set(pods.map(({ spec }) => spec.nodeName))).toEqual(new Set(nodes.map(({ metadata }) => metadata.name)));
  expect(nodes.filter(({ status }) => status.allocatable["nvidia.com/gpu"] === "1")).toHaveLength(2);
  expect(await box.admin.list(machines)).toHaveLength(nodes.length);

  const workingDir = `--working-dir=${packagePath("examples", "gpu-tasks")}`;
  const job = await succeeds("job", "submit", "--cluster=demo", workingDir, "--", "python", "main.py");
  expect(job.stdout).toContain("tasks ran on 2 GPU workers");

  await succeeds("ray", "down", "demo");
  await expect.poll(() => box.admin.list(machines)).toEqual([]);
  await expect.poll(replicas).toBe(0);
  expect(await bought()).toEqual([]);
  expect(box.operator.log().match(/.*"level":"error".*/g)).toBeNull();
  return up;
}

for (const kuberay of [KUBERAY, KUBERAY_OLD]) {
  describeWithPeers("the main job on OpenShift", [kuberay, MACHINESET], (peers) => {
    const box = useSandbox({ peers, parts, ray: true });

    it("buys machines for an AppWrapper, runs a job, and returns them", async () => {
      await runMainJob(box, await box.tenant(), ["--machine-types=m5.xlarge,g4dn.xlarge"], [Machines, MachineSets]);
    });
  });
}

describeWithPeers("the main job on Kubernetes", [KUBERAY, CLUSTER_API, KUEUE], (peers) => {
  const box = useSandbox({ peers, parts, ray: true, platform: "kubernetes" });

  it("buys machines for a Kueue Workload, runs a job, and returns them", async () => {
    const user = await box.tenant();
    for (const object of await readDocuments(packagePath("examples", "queue", "kueue-admin.yaml"))) {
      if (object.kind === KueueV1beta2.LocalQueues.kind) object.metadata.namespace = user.namespace;
      await box.admin.apply(await resolveKind(box.admin, object), object);
    }
    const { stderr } = await runMainJob(box, user, ["--queue=on-demand"], [ClusterMachines, MachineDeployments]);
    expect(stderr).toContain("through Kueue queue on-demand");
  });
});

describeWithPeers("the main job on Karpenter", [KUBERAY, KARPENTER], (peers) => {
  const box = useSandbox({ peers, parts, ray: true, platform: "karpenter" });

  it("chooses machines from the example NodePool, runs a job, and returns them", async () => {
    const [{ metadata, spec }] = await readDocuments(packagePath("examples", "queue", "karpenter-nodepool.yaml"));
    const { requirements } = spec.template.spec;
    // Karpenter would remove an empty Node of this pool at once.
    await addNodePool(box, metadata.name, [], { requirements, limits: spec.limits, consolidateAfter: "0s" });
    await runMainJob(box, await box.tenant(), ["--machine-types=auto"], [NodeClaims]);
  });
});
