import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Namespaces, Secrets } from "../../../src/api/core.js";
import { KueueV1beta2 } from "../../../src/api/kueue.js";
import { defineKind } from "../../../src/kube/kind.js";
import { freePort, LOOPBACK } from "../../../src/sandbox/ports.js";
import type { StandInQueue } from "../../../src/sandbox/stand-ins/kueue.js";
import { toYaml } from "../../../src/support/documents.js";
import type { TestSandbox } from "../sandbox.js";
import { type Peer, writeServingCertificate } from "./peer.js";

const namespace = "kueue-system";
const { LocalQueues } = KueueV1beta2;
const ClusterQueues = defineKind(LocalQueues.apiVersion, "ClusterQueue", "clusterqueues", "Cluster");

/** Kueue, for Jobs and Ray. Its stand-in has no webhook, so a suite for both creates Jobs with `suspend: true`. */
export const KUEUE: Peer = {
  variable: "SLIPWAY_KUEUE",
  replaces: "kueue",
  // Kueue insists on a conversion webhook to give its CA to. With a single version, that is never called.
  crdSpec: {
    conversion: {
      strategy: "Webhook",
      webhook: { conversionReviewVersions: ["v1"], clientConfig: { url: `https://${LOOPBACK}:1/convert` } },
    },
  },
  async prepare({ plane: { admin } }, { directory, probeAddress }) {
    await admin.apply(Namespaces, { metadata: { name: namespace } });
    await admin.apply(Secrets, { metadata: { name: "kueue-webhook-server-cert", namespace } });
    const [port, ca] = [await freePort(), await writeServingCertificate(directory)];
    const config = {
      apiVersion: "config.kueue.x-k8s.io/v1beta2",
      kind: "Configuration",
      namespace,
      health: { healthProbeBindAddress: probeAddress },
      metrics: { bindAddress: "0" },
      webhook: { host: LOOPBACK, port, certDir: directory },
      leaderElection: { leaderElect: false },
      clientConnection: { qps: 1000, burst: 2000 },
      featureGates: { VisibilityOnDemand: false },
      integrations: { frameworks: ["batch/job", "ray.io/raycluster", "ray.io/rayjob"] },
    };
    const file = join(directory, "config.yaml");
    await writeFile(file, toYaml(config));
    return { args: ["--config", file], webhooks: { port, ca, only: /-(kueue-x-k8s-io|batch-v1|ray-io)-/ } };
  },
};

/** Makes or changes a queue with ample quota, on the stand-in or on the real Kueue. Its flavor and checks must exist. */
export async function setQueue(box: TestSandbox, local: { name: string; namespace: string }, queue: StandInQueue) {
  const { name } = local;
  if (!box.peers.includes(KUEUE)) return box.kueue.setQueue(name, queue);
  const coveredResources = ["cpu", "memory", "nvidia.com/gpu"];
  const resources = coveredResources.map((resource) => ({ name: resource, nominalQuota: "1T" }));
  const admissionChecks = queue.checks.map((check) => ({ name: check }));
  const spec = {
    namespaceSelector: {},
    resourceGroups: [{ coveredResources, flavors: [{ name: queue.flavor, resources }] }],
    admissionChecksStrategy: admissionChecks.length > 0 ? { admissionChecks } : undefined,
    stopPolicy: queue.quota === false ? "HoldAndDrain" : "None",
  };
  await box.admin.apply(ClusterQueues, { metadata: { name }, spec });
  await box.admin.apply(LocalQueues, { metadata: local, spec: { clusterQueue: name } });
}
