import { createPrivateKey, X509Certificate } from "node:crypto";
import { Secrets, secretData, secretValue } from "../../api/core.js";
import { issueCertificate, type KeyPair } from "../../support/certificates.js";
import { isOwnedBy } from "../apply/ownership.js";
import type { Steps } from "./feature.js";
import { create } from "./steps.js";

const DAY_MS = 86_400_000;
const LIFETIME_MS = 365 * DAY_MS;
const RENEW_EARLY_MS = 30 * DAY_MS;

/** A self-signed certificate for the host. One that somebody else put there is theirs to renew. */
export const gatewayCertificate: Steps = async ({ controlPlane, definition, host, home, reader }) => {
  if (!controlPlane.certificate.generate) return [];
  const metadata = { name: controlPlane.certificate.name, namespace: controlPlane.namespace };
  const live = await reader.find(Secrets, metadata);
  const isTracked = live?.metadata.ownerReferences?.some(({ kind }) => kind === "OssmResourceTracker");
  if (live && !isTracked && !isOwnedBy(live, definition)) return [];

  const current = { cert: secretValue(live, "tls.crt") ?? "", key: secretValue(live, "tls.key") ?? "" };
  const request = { commonName: home, organizations: ["opendatahub-self-signed"], hosts: [host] };
  const pair =
    renewalTime(current, host) > Date.now()
      ? current
      : await issueCertificate({ ...request, lifetimeMs: LIFETIME_MS, rsaBits: 2048 });
  const data = secretData({ "tls.crt": pair.cert, "tls.key": pair.key });
  return [
    { ...create(Secrets, { metadata, type: "kubernetes.io/tls", data }, "leave"), renewAt: renewalTime(pair, host) },
  ];
};

/** When to renew the certificate. The time is in the past if the pair is damaged or is for another host. */
function renewalTime({ cert, key }: KeyPair, host: string): number {
  try {
    const certificate = new X509Certificate(cert);
    const fits = certificate.checkHost(host) && certificate.checkPrivateKey(createPrivateKey(key));
    return fits ? Date.parse(certificate.validTo) - RENEW_EARLY_MS : 0;
  } catch {
    return 0;
  }
}
