import { readFile } from "node:fs/promises";
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../../../src/api/admission.js";
import { Namespaces, Secrets, secretData } from "../../../src/api/core.js";
import type { KubeClient } from "../../../src/kube/client.js";
import { isConditionTrue } from "../../../src/kube/conditions.js";
import { defineKind } from "../../../src/kube/kind.js";
import { waitForObject } from "../../../src/kube/wait.js";
import { installCrds } from "../../../src/sandbox/crds.js";
import { freePort, LOOPBACK } from "../../../src/sandbox/ports.js";
import { CLUSTER_API_NAMESPACE, CLUSTER_NAME } from "../../../src/sandbox/stand-ins/cluster-api.js";
import { CLUSTER_NAME_LABEL, providerCrd, referenceTo } from "../../../src/sandbox/stand-ins/cluster-api-kinds.js";
import { manifestsOf, type Peer, writeServingCertificate } from "./peer.js";

const Clusters = defineKind("cluster.x-k8s.io/v1beta2", "Cluster", "clusters");
const ControlPlanes = defineKind(
  "controlplane.cluster.x-k8s.io/v1beta2",
  "SandboxControlPlane",
  "sandboxcontrolplanes",
);
const cluster = { name: CLUSTER_NAME, namespace: CLUSTER_API_NAMESPACE };

/**
 * Cluster API's core controllers and their admission webhooks, managing the sandbox itself. The stand-ins play its
 * providers. Its `PATH-crds` also holds its webhook configurations. It listens on every interface.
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
      await installWebhooks(admin, `https://${LOOPBACK}:${port}`, ca);
      await createCluster(admin, await readFile(adminKubeconfig, "utf8"));
    }
    return { args, started };
  },
};

async function installWebhooks(admin: KubeClient, origin: string, ca: string): Promise<void> {
  const manifests = await manifestsOf(CLUSTER_API);
  for (const kind of [MutatingWebhookConfigurations, ValidatingWebhookConfigurations]) {
    const configuration = manifests.find((manifest) => manifest.kind === kind.kind);
    if (!configuration) throw new Error(`${process.env.SLIPWAY_CLUSTER_API}-crds holds no ${kind.kind}`);
    const webhooks = configuration.webhooks.map((webhook) => ({
      ...webhook,
      clientConfig: { url: origin + webhook.clientConfig.service.path, caBundle: btoa(ca) },
    }));
    await admin.apply(kind, { metadata: { name: "cluster-api" }, webhooks });
  }
}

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
