import { createPrivateKey, createPublicKey, generateKeyPair, type KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { promisify } from "node:util";

/** A certificate and its private key, both PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface CertificateRequest {
  readonly commonName: string;
  /** Kubernetes reads these as the user's groups. */
  readonly organizations?: readonly string[];
  /** DNS names and IP addresses. */
  readonly hosts?: readonly string[];
  readonly lifetimeMs: number;
  /** Default: ECDSA P-256, which is made in a millisecond where RSA takes hundreds. */
  readonly rsaBits?: 2048 | 3072 | 4096;
}

/** Certificates start this long ago, so that a peer with a slow clock accepts them. */
export const CLOCK_SKEW_MS = 5 * 60_000;

export function createAuthority(request: CertificateRequest): Promise<KeyPair> {
  return createCertificate(request, true, undefined);
}

/** A new certificate for the same name and key, under which all that the authority has signed stays valid. */
export async function renewAuthority(authority: KeyPair, lifetimeMs: number): Promise<string> {
  const { x509 } = await import("./x509.js");
  x509.cryptoProvider.set(webcrypto);
  const { subjectName: name, publicKey, extensions } = new x509.X509Certificate(authority.cert);
  const renewed = await x509.X509CertificateGenerator.create({
    subject: name,
    issuer: name,
    notBefore: new Date(Date.now() - CLOCK_SKEW_MS),
    notAfter: new Date(Date.now() + lifetimeMs),
    publicKey,
    extensions,
    signingKey: await signingKey(createPrivateKey(authority.key)),
    signingAlgorithm: { hash: "SHA-256" },
  });
  return `${renewed.toString("pem")}\n`;
}

/** A certificate for both server and client use, signed by `authority`, or by itself without one. */
export function issueCertificate(request: CertificateRequest, authority?: KeyPair): Promise<KeyPair> {
  return createCertificate(request, false, authority);
}

async function createCertificate(request: CertificateRequest, isCa: boolean, issuer?: KeyPair): Promise<KeyPair> {
  const { x509 } = await import("./x509.js");
  x509.cryptoProvider.set(webcrypto);
  const key = await generateKey(request.rsaBits);
  const publicKey = new x509.PublicKey(createPublicKey(key).export({ type: "spki", format: "der" }));
  const subject = new x509.Name([
    ...(request.organizations ?? []).map((o) => ({ O: [o] })),
    { CN: [request.commonName] },
  ]);
  const issuerCert = issuer && new x509.X509Certificate(issuer.cert);
  const issuerKeyId = issuerCert?.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const names = (request.hosts ?? []).map((value) => ({ type: isIP(value) ? x509.IP : x509.DNS, value }) as const);
  const { digitalSignature, keyCertSign, cRLSign, keyEncipherment } = x509.KeyUsageFlags;
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const usage = digitalSignature | (isCa ? keyCertSign | cRLSign : request.rsaBits ? keyEncipherment : 0);

  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuerCert?.subjectName ?? subject,
    notBefore: new Date(Date.now() - CLOCK_SKEW_MS),
    notAfter: new Date(Date.now() + request.lifetimeMs),
    publicKey,
    signingKey: await signingKey(issuer ? createPrivateKey(issuer.key) : key),
    signingAlgorithm: { hash: "SHA-256" },
    extensions: [
      new x509.BasicConstraintsExtension(isCa, undefined, true),
      new x509.KeyUsagesExtension(usage, true),
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      ...(issuerKeyId ? [new x509.AuthorityKeyIdentifierExtension(issuerKeyId)] : []),
      ...(isCa ? [] : [new x509.ExtendedKeyUsageExtension([serverAuth, clientAuth])]),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return { cert: `${certificate.toString("pem")}\n`, key: key.export({ type: "pkcs8", format: "pem" }).toString() };
}

async function generateKey(rsaBits: number | undefined): Promise<KeyObject> {
  const generate = promisify(generateKeyPair);
  const pair = await (rsaBits ? generate("rsa", { modulusLength: rsaBits }) : generate("ec", { namedCurve: "P-256" }));
  return pair.privateKey;
}

function signingKey(key: KeyObject): Promise<webcrypto.CryptoKey> {
  const algorithm =
    key.asymmetricKeyType === "rsa"
      ? { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" }
      : { name: "ECDSA", namedCurve: key.export({ format: "jwk" }).crv ?? "P-256" };
  return webcrypto.subtle.importKey("pkcs8", key.export({ type: "pkcs8", format: "der" }), algorithm, false, ["sign"]);
}
