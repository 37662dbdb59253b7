// Runs a real Kueue beside a control plane, without its admission webhooks: create Jobs with `suspend: true`.
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Namespaces, Secrets } from "../../src/api/core.js";
import { CustomResourceDefinitions } from "../../src/api/crd.js";
import type { ControlPlane } from "../../src/sandbox/control-plane/control-plane.js";
import { installCrds } from "../../src/sandbox/crds.js";
import { answersOk } from "../../src/sandbox/http.js";
import { freePort, LOOPBACK } from "../../src/sandbox/ports.js";
import { Child } from "../../src/sandbox/process.js";
import { issueCertificate } from "../../src/support/certificates.js";
import { readDocument, toYaml } from "../../src/support/documents.js";

/** The path of a Kueue binary, and of its `config/components/crd/bases`. */
export const realKueue = process.env.SLIPWAY_KUEUE && {
  program: process.env.SLIPWAY_KUEUE,
  crds: process.env.SLIPWAY_KUEUE_CRDS ?? `${process.env.SLIPWAY_KUEUE}-crds`,
};

export async function startKueue(
  { admin, adminKubeconfig, directory }: Pick<ControlPlane, "admin" | "adminKubeconfig" | "directory">,
  { program, crds }: { program: string; crds: string },
): Promise<Child> {
  const [namespace, port, probes] = ["kueue-system", await freePort(), await freePort()];
  for (const file of await readdir(crds)) {
    const crd = (await readDocument(join(crds, file))) as never as { metadata; spec };
    // Kueue insists on a conversion webhook to give its CA to. With a single version, that is never called.
    const webhook = { conversionReviewVersions: ["v1"], clientConfig: { url: `https://${LOOPBACK}:${port}/convert` } };
    const versions = crd.spec.versions.filter(({ storage }) => storage);
    const wanted = {
      metadata: { name: crd.metadata.name },
      spec: { ...crd.spec, versions, conversion: { strategy: "Webhook", webhook } },
    };
    const existing = await admin.find(CustomResourceDefinitions, wanted);
    if (existing) await admin.replace(CustomResourceDefinitions, { ...existing, spec: wanted.spec });
    else await installCrds(admin, [wanted]);
  }
  await admin.apply(Namespaces, { metadata: { name: namespace } });
  await admin.apply(Secrets, { metadata: { name: "kueue-webhook-server-cert", namespace } });

  const certDir = join(directory, "kueue");
  const { cert, key } = await issueCertificate({ commonName: "kueue", hosts: [LOOPBACK], lifetimeMs: 86_400_000 });
  const config = {
    apiVersion: "config.kueue.x-k8s.io/v1beta2",
    kind: "Configuration",
    namespace,
    health: { healthProbeBindAddress: `${LOOPBACK}:${probes}` },
    metrics: { bindAddress: "0" },
    webhook: { host: LOOPBACK, port, certDir },
    leaderElection: { leaderElect: false },
    clientConnection: { qps: 1000, burst: 2000 },
    featureGates: { VisibilityOnDemand: false },
    integrations: { frameworks: ["batch/job"] },
  };
  await mkdir(certDir, { recursive: true });
  for (const [name, content] of Object.entries({ "tls.crt": cert, "tls.key": key, "config.yaml": toYaml(config) })) {
    await writeFile(join(certDir, name), content, { mode: 0o600 });
  }
  const args = ["--config", join(certDir, "config.yaml")];
  const env = { KUBECONFIG: adminKubeconfig };
  const kueue = new Child({ name: "Kueue", command: program, args, env, logFile: join(certDir, "log") });
  await kueue.until(() => answersOk(`http://${LOOPBACK}:${probes}/readyz`));
  return kueue;
}
