import { createPrivateKey, X509Certificate } from "node:crypto";
import { mkdir, readdir, readFile, rm, rmdir } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Secrets, secretValue } from "../../api/core.js";
import type { RayCluster } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { isDnsSubdomain } from "../../kube/names.js";
import { issueCertificate, type KeyPair } from "../../support/certificates.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { writeAtomically } from "../../support/files.js";
import { childNames } from "../conventions.js";
import type { Ref } from "./observe.js";

export interface CertificateOptions {
  /** How many days a new certificate lasts. Default: 30. */
  readonly days?: number | undefined;
  /** Issues a new certificate even if the present one is still good. */
  readonly force?: boolean | undefined;
}

const DAY_MS = 86_400_000;
const RENEW_BEFORE_MS = DAY_MS / 2;

/** The directory for a cluster's certificates. It is the same one that CodeFlare's SDK uses. */
function certificateDirectory({ name, namespace }: Ref): string {
  if (![name, namespace].every(isDnsSubdomain)) throw new InvalidInputError(`"${name}" is not a valid name`);
  const { CODEFLARE_TLS_DIR, XDG_DATA_HOME } = process.env;
  const base = CODEFLARE_TLS_DIR || join(XDG_DATA_HOME || join(homedir(), ".local", "share"), "codeflare", "tls");
  return resolve(base, `${name}-${namespace}`);
}

/** Makes sure of a client certificate from the cluster's present CA, and returns Ray's variables for it. */
export async function clientCertificate(
  client: KubeClient,
  cluster: RayCluster,
  { days = 30, force }: CertificateOptions,
): Promise<Record<string, string>> {
  if (!(days >= 1 && days <= 365)) throw new InvalidInputError("days: give a number from 1 to 365");
  const { name, namespace = "" } = cluster.metadata;
  const authority = await readAuthority(client, cluster);
  refuseExpired(authority, name);
  const directory = certificateDirectory({ name, namespace });
  const paths = pathsIn(directory);

  await mkdir(directory, { recursive: true, mode: 0o700 });
  if (force || !(await isStillGood(paths, authority))) {
    const issued = await issueCertificate({ commonName: name, lifetimeMs: days * DAY_MS, rsaBits: 3072 }, authority);
    await writeAtomically(paths.key, issued.key);
    await writeAtomically(paths.cert, issued.cert);
  }
  await writeAtomically(paths.ca, authority.cert);
  return {
    RAY_USE_TLS: "1",
    RAY_TLS_SERVER_CERT: paths.cert,
    RAY_TLS_SERVER_KEY: paths.key,
    RAY_TLS_CA_CERT: paths.ca,
  };
}

/** Removes only what `clientCertificate` wrote for this cluster: `a` in `b-c` and `a-b` in `c` share a directory. */
export async function removeCertificates(ref: Ref): Promise<void> {
  const directory = certificateDirectory(ref);
  const paths = pathsIn(directory);
  const subject = await readFile(paths.cert)
    .then((pem) => new X509Certificate(pem).subject)
    .catch(() => undefined);
  if (subject !== `CN=${ref.name}`) return;
  for (const path of [paths.key, paths.ca, paths.cert]) await rm(path, { force: true });
  if ((await readdir(directory)).length === 0) await rmdir(directory);
}

function pathsIn(directory: string): Record<"ca" | "cert" | "key", string> {
  return { ca: join(directory, "ca.crt"), cert: join(directory, "tls.crt"), key: join(directory, "tls.key") };
}

async function readAuthority(client: KubeClient, cluster: RayCluster): Promise<KeyPair> {
  const name = childNames(cluster).caSecret;
  const secret = await client.find(Secrets, { name, namespace: cluster.metadata.namespace });
  const cert = secretValue(secret, "ca.crt") ?? secretValue(secret, "tls.crt");
  const key = secretValue(secret, "ca.key") ?? secretValue(secret, "tls.key");
  if (cert && key) return { cert, key };
  throw new SlipwayError(`Secret "${name}" does not hold the cluster's certificate authority`, {
    hint: "The operator creates it. Check that the operator is running.",
  });
}

/** Throws if the CA has expired, since Ray's client would only report a timeout. */
function refuseExpired({ cert }: KeyPair, name: string): void {
  const end = new Date(new X509Certificate(cert).validTo);
  if (end.getTime() > Date.now()) return;
  throw new SlipwayError(`the certificate authority of Ray cluster "${name}" expired at ${end.toISOString()}`, {
    hint: "The operator renews it. Check that it runs, with `slipway doctor`.",
  });
}

/** False for a file that is missing or damaged, a certificate near its end, or one from an earlier cluster's CA. */
async function isStillGood(paths: { cert: string; key: string }, authority: KeyPair): Promise<boolean> {
  try {
    const certificate = new X509Certificate(await readFile(paths.cert));
    return (
      certificate.verify(new X509Certificate(authority.cert).publicKey) &&
      certificate.checkPrivateKey(createPrivateKey(await readFile(paths.key))) &&
      Date.parse(certificate.validTo) - Date.now() > RENEW_BEFORE_MS
    );
  } catch {
    return false;
  }
}
