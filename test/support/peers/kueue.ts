import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Namespaces, Secrets } from "../../../src/api/core.js";
import { freePort, LOOPBACK } from "../../../src/sandbox/ports.js";
import { toYaml } from "../../../src/support/documents.js";
import { type Peer, writeServingCertificate } from "./peer.js";

const namespace = "kueue-system";

/** Kueue without its admission webhooks, so create Jobs with `suspend: true`. */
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
    await writeServingCertificate(directory);
    const config = {
      apiVersion: "config.kueue.x-k8s.io/v1beta2",
      kind: "Configuration",
      namespace,
      health: { healthProbeBindAddress: probeAddress },
      metrics: { bindAddress: "0" },
      webhook: { host: LOOPBACK, port: await freePort(), certDir: directory },
      leaderElection: { leaderElect: false },
      clientConnection: { qps: 1000, burst: 2000 },
      featureGates: { VisibilityOnDemand: false },
      integrations: { frameworks: ["batch/job"] },
    };
    const file = join(directory, "config.yaml");
    await writeFile(file, toYaml(config));
    return { args: ["--config", file] };
  },
};
