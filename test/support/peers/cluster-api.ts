import { readFile } from "node:fs/promises";
import { MachineDeployments } from "../../../src/api/cluster-api.js";
import { Namespaces, Secrets, secretData } from "../../../src/api/core.js";
import type { KubeClient } from "../../../src/kube/client.js";
import { isConditionTrue } from "../../../src/kube/conditions.js";
import { defineKind } from "../../../src/kube/kind.js";
import { waitForObject } from "../../../src/kube/wait.js";
import { installCrds } from "../../../src/sandbox/crds.js";
import { freePort } from "../../../src/sandbox/ports.js";
import { CLUSTER_API_NAMESPACE, CLUSTER_NAME } from "../../../src/sandbox/stand-ins/cluster-api.js";
import { CLUSTER_NAME_LABEL, providerCrd, referenceTo } from "../../../src/sandbox/stand-ins/cluster-api-kinds.js";
import { type Peer, writeServingCertificate } from "./peer.js";

const Clusters = defineKind("cluster.x-k8s.io/v1beta2", "Cluster", "clusters");
const ControlPlanes = defineKind(
  "controlplane.cluster.x-k8s.io/v1beta2",
  "SandboxControlPlane",
  "sandboxcontrolplanes",
);
const cluster = { name: CLUSTER_NAME, namespace: CLUSTER_API_NAMESPACE };

/**
 * Cluster API's core controllers and their admission webhooks, managing the sandbox itself. The stand-ins play its
 * providers. It listens on every interface.
 */
export const CLUSTER_API: Peer = {
  variable: "SLIPWAY_CLUSTER_API",
  replaces: "cluster-api",
  async prepare({ plane: { admin, adminKubeconfig } }, { directory, probeAddress }) {
    if (!process.env.SLIPWAY_LOOPBACK_ONLY) throw new Error("Cluster API runs only under test/peers/isolate.sh");
    await installCrds(admin, [providerCrd(ControlPlanes)]);
    const [port, ca] = [await freePort(), await writeServingCertificate(directory)];
    const args = [
      `--health-addr=${probeAddress}`,
      "--diagnostics-address=0",
      `--webhook-port=${port}`,
      `--webhook-cert-dir=${directory}`,
      "--feature-gates=MachineTaintPropagation=true",
      "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
    ];
    async function started() {
      // Those that the sandbox began with have yet to get the webhook's defaults.
      for (const deployment of await admin.list(MachineDeployments))
        await admin.patch(MachineDeployments, deployment, {});
      await createCluster(admin, await readFile(adminKubeconfig, "utf8"));
    }
    return { args, started, webhooks: { port, ca } };
  },
};

/** A Cluster whose control plane someone else runs, as on EKS. Without one, Cluster API would drain no Node. */
async function createCluster(admin: KubeClient, kubeconfig: string): Promise<void> {
  await admin.apply(Namespaces, { metadata: { name: cluster.namespace } });
  await admin.apply(Secrets, {
    metadata: { ...cluster, name: `${CLUSTER_NAME}-kubeconfig`, labels: { [CLUSTER_NAME_LABEL]: CLUSTER_NAME } },
    data: secretData({ value: kubeconfig }),
  });
  await admin.apply(ControlPlanes, { metadata: cluster, spec: {} });
  const status = { initialization: { controlPlaneInitialized: true }, externalManagedControlPlane: true };
  await admin.patch(ControlPlanes, cluster, { status }, { subresource: "status" });
  await admin.apply(Clusters, {
    metadata: cluster,
    spec: { controlPlaneRef: referenceTo(ControlPlanes, CLUSTER_NAME) },
  });
  await waitForObject(
    admin,
    Clusters,
    cluster,
    (one) => isConditionTrue(one?.status?.conditions, "RemoteConnectionProbe"),
    {
      what: "Cluster API to reach the sandbox",
      timeoutMs: 120_000,
    },
  );
}
