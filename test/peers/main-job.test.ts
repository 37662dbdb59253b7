// The main job, by the CLI and as a user with rights in one namespace, on real controllers and real Ray.
import { expect, it } from "vitest";
import { ClusterMachines, MachineDeployments } from "../../src/api/cluster-api.js";
import { Nodes } from "../../src/api/core.js";
import { KueueV1beta2 } from "../../src/api/kueue.js";
import { MachineSets, Machines } from "../../src/api/machine-api.js";
import { OWNER_LABEL } from "../../src/api/machine-grant.js";
import { Pods } from "../../src/api/pod.js";
import { resolveKind } from "../../src/kube/discovery.js";
import { readDocuments } from "../../src/support/documents.js";
import { packagePath } from "../../src/support/package.js";
import {
  CLUSTER_API,
  describeWithPeers,
  KUBERAY,
  KUBERAY_OLD,
  KUEUE,
  MACHINESET,
  type Tenant,
  type TestSandbox,
  useSandbox,
} from "../support/index.js";

const parts = ["queue", "capacity", "ray"];

async function runMainJob(box: TestSandbox, user: Tenant, flags: string[], [sets, machines]) {
  const succeeds = async (...args: string[]) => {
    const result = await user.cli(args);
    expect(result.code, result.stderr).toBe(0);
    return result;
  };
  const bought = () => box.admin.list(Nodes, { labelSelector: OWNER_LABEL });
  const replicas = async () => (await box.admin.list(sets)).map(({ spec }) => spec.replicas);

  const up = await succeeds("ray", "up", "demo", "--workers=2", "--gpus=1", ...flags, "--wait", "--timeout=4m");
  const nodes = await bought();
  const pods = await box.admin.list(Pods, { namespace: user.namespace });
  expect(pods).toHaveLength(3);
  expect(new Set(pods.map(({ spec }) => spec.nodeName))).toEqual(new Set(nodes.map(({ metadata }) => metadata.name)));
  expect(nodes.filter(({ status }) => status.allocatable["nvidia.com/gpu"] === "1")).toHaveLength(2);
  expect((await replicas()).reduce((a, b) => a + b)).toBe(nodes.length);

  const workingDir = `--working-dir=${packagePath("examples", "gpu-tasks")}`;
  const job = await succeeds("job", "submit", "--cluster=demo", workingDir, "--", "python", "main.py");
  expect(job.stdout).toContain("tasks ran on 2 GPU workers");

  await succeeds("ray", "down", "demo");
  await expect.poll(() => box.admin.list(machines)).toEqual([]);
  await expect.poll(replicas).toEqual([0, 0, 0]);
  expect(await bought()).toEqual([]);
  expect(box.operator.log().match(/.*"level":"error".*/g)).toBeNull();
  return up;
}

for (const kuberay of [KUBERAY, KUBERAY_OLD]) {
  describeWithPeers("the main job on OpenShift", [kuberay, MACHINESET], (peers) => {
    const box = useSandbox({ peers, parts, ray: true });

    it("buys machines for an AppWrapper, runs a job, and returns them", async () => {
      await runMainJob(box, await box.tenant(), ["--machine-types=m5.xlarge,g4dn.xlarge"], [MachineSets, Machines]);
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
    const { stderr } = await runMainJob(box, user, ["--queue=on-demand"], [MachineDeployments, ClusterMachines]);
    expect(stderr).toContain("through Kueue queue on-demand");
  });
});
