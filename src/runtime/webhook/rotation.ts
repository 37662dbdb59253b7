// A certificate is replaced in two steps, so that the API server trusts the next one before any replica serves it.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { CLOCK_SKEW_MS, createAuthority, issueCertificate, type KeyPair } from "../../support/certificates.js";

/** A serving certificate and the CA that signed it. The CA's key is thrown away, so it can sign nothing else. */
export interface Issued extends KeyPair {
  readonly ca: string;
}

export interface RotationState {
  readonly current?: Issued | undefined;
  readonly next?: Issued | undefined;
  /** Whether every webhook configuration holds the CA of `next`. */
  readonly nextIsTrusted: boolean;
}

export type RotationStep =
  { readonly step: "issue" | "stage" | "promote" } | { readonly step: "wait"; readonly until: number };

/** API servers learn of a new CA through a watch of their own, which nothing outside can observe. */
const MAX_PROPAGATION_MS = 60_000;

export function planRotation(
  { current, next, nextIsTrusted }: RotationState,
  hosts: readonly string[],
  now: number,
): RotationStep {
  const serving = validity(current, hosts, now);
  const staged = validity(next, hosts, now);
  if (!serving) return { step: staged ? "promote" : "issue" };

  const lifetime = serving.to - serving.from;
  if (!staged) {
    const stageAt = serving.from + (lifetime * 2) / 3;
    return now >= stageAt ? { step: "stage" } : { step: "wait", until: stageAt };
  }
  if (!nextIsTrusted) return { step: "wait", until: serving.to };
  const promoteAt = staged.from + Math.min(lifetime / 6, MAX_PROPAGATION_MS);
  return now >= promoteAt ? { step: "promote" } : { step: "wait", until: promoteAt };
}

/** When the certificate was issued and when it ends, if it can be served for `hosts` now. */
export function validity(
  issued: Issued | undefined,
  hosts: readonly string[],
  now: number,
): { from: number; to: number } | undefined {
  if (!issued) return undefined;
  try {
    const certificate = new X509Certificate(issued.cert);
    const to = Date.parse(certificate.validTo);
    const usable =
      now < to &&
      hosts.every((host) => (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host))) &&
      certificate.checkPrivateKey(createPrivateKey(issued.key)) &&
      certificate.verify(new X509Certificate(issued.ca).publicKey);
    return usable ? { from: Date.parse(certificate.validFrom) + CLOCK_SKEW_MS, to } : undefined;
  } catch {
    return undefined;
  }
}

export async function issue(hosts: readonly string[], lifetimeMs: number): Promise<Issued> {
  const authority = await createAuthority({ commonName: "Slipway webhook CA", lifetimeMs: lifetimeMs * 2 });
  return {
    ...(await issueCertificate({ commonName: "Slipway webhook", hosts, lifetimeMs }, authority)),
    ca: authority.cert,
  };
}
