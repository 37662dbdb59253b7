// A peer is another project's controller, built by the developer, that takes the place of a stand-in.
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../../../src/api/admission.js";
import { type CustomResourceDefinition, CustomResourceDefinitions } from "../../../src/api/crd.js";
import { logFileOf } from "../../../src/sandbox/control-plane/server.js";
import { answersOk } from "../../../src/sandbox/http.js";
import { freePort, LOOPBACK } from "../../../src/sandbox/ports.js";
import { Child } from "../../../src/sandbox/process.js";
import type { Sandbox } from "../../../src/sandbox/sandbox.js";
import type { Replaceable } from "../../../src/sandbox/stand-ins/stand-in.js";
import { issueCertificate } from "../../../src/support/certificates.js";
import { readDocuments } from "../../../src/support/documents.js";

export interface Peer {
  /** The variable that holds its program's path. The directory `PATH-crds` holds its CRDs and webhook configurations. */
  readonly variable: string;
  /** Undefined if nothing stands in for it. */
  readonly replaces?: Replaceable;
  /** Laid over the spec of each of its CRDs. */
  readonly crdSpec?: object;
  /** Creates what it needs in order to start, and says how to run it. `KUBECONFIG` is set already. */
  prepare(sandbox: Sandbox, place: PeerPlace): Promise<PeerCommand>;
}

export interface PeerPlace {
  /** A new directory of its own. */
  readonly directory: string;
  /** The `host:port` at which it must serve `/readyz`. */
  readonly probeAddress: string;
}

export interface PeerCommand {
  readonly args: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  /** Where it serves admission webhooks, and which of them to register. Default: all. */
  readonly webhooks?: { readonly port: number; readonly ca: string; readonly only?: RegExp };
  /** False for a program with no plain `/readyz`, which is then not awaited. */
  readonly probed?: boolean;
  /** Runs once it is ready. */
  started?(): Promise<unknown>;
  /** Runs once it has ended. */
  stopped?(): unknown;
}

export function programOf({ variable }: Peer): string | undefined {
  return process.env[variable] || undefined;
}

/** The objects in the peer's `PATH-crds`. */
async function manifestsOf(peer: Peer): Promise<Array<{ kind; metadata; spec?; webhooks? }>> {
  const directory = `${programOf(peer)}-crds`;
  const files = (await readdir(directory)).filter((name) => /\.ya?ml$/.test(name));
  return (await Promise.all(files.map((name) => readDocuments(join(directory, name))))).flat() as never;
}

/** The peer's CRDs with their stored version alone, so that nothing needs converting. */
export async function crdsOf(peer: Peer): Promise<CustomResourceDefinition[]> {
  return (await manifestsOf(peer))
    .filter(({ kind }) => kind === CustomResourceDefinitions.kind)
    .map(({ metadata: { name }, spec }) => {
      const versions = spec.versions.filter(({ storage }) => storage);
      return { metadata: { name }, spec: { ...spec, versions, conversion: undefined, ...peer.crdSpec } };
    });
}

/** Starts it as the cluster's admin, once its CRDs are served. Its log is `logs/VARIABLE.log` in the sandbox. */
export async function startPeer(peer: Peer, sandbox: Sandbox, { admission = true } = {}): Promise<Child> {
  const { plane } = sandbox;
  const name = peer.variable;
  const place = { directory: join(plane.directory, name), probeAddress: `${LOOPBACK}:${await freePort()}` };
  await mkdir(place.directory, { recursive: true });
  const { args, env, webhooks, probed = true, started, stopped } = await peer.prepare(sandbox, place);
  const child = new Child({
    name,
    args,
    command: programOf(peer) as string,
    env: { KUBECONFIG: plane.adminKubeconfig, ...env },
    logFile: logFileOf(plane.directory, name),
  });
  void child.exited.then(stopped);
  if (probed) await child.until(() => answersOk(`http://${place.probeAddress}/readyz`));
  if (webhooks && admission) await registerWebhooks(peer, sandbox, webhooks);
  await started?.();
  return child;
}

async function registerWebhooks(peer: Peer, { plane }: Sandbox, { port, ca, only = /./ }: PeerCommand["webhooks"]) {
  const manifests = await manifestsOf(peer);
  for (const kind of [MutatingWebhookConfigurations, ValidatingWebhookConfigurations]) {
    const configuration = manifests.find((manifest) => manifest.kind === kind.kind);
    if (!configuration) throw new Error(`${programOf(peer)}-crds holds no ${kind.kind}`);
    const webhooks = configuration.webhooks
      .filter(({ clientConfig }) => only.test(clientConfig.service.path))
      .map((webhook) => ({
        ...webhook,
        clientConfig: { url: `https://${LOOPBACK}:${port}${webhook.clientConfig.service.path}`, caBundle: btoa(ca) },
      }));
    await plane.admin.apply(kind, { metadata: { name: peer.replaces }, webhooks });
  }
}

/** Writes the `tls.crt` and `tls.key` that a webhook server needs, and returns the certificate. */
export async function writeServingCertificate(directory: string): Promise<string> {
  const { cert, key } = await issueCertificate({ commonName: "peer", hosts: [LOOPBACK], lifetimeMs: 86_400_000 });
  await writeFile(join(directory, "tls.crt"), cert);
  await writeFile(join(directory, "tls.key"), key, { mode: 0o600 });
  return cert;
}
