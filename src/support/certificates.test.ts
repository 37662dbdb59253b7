import { createPrivateKey, X509Certificate } from "node:crypto";
import { expect, it } from "vitest";
import { createAuthority, issueCertificate } from "./certificates.js";

it.each([
  [undefined, 2048],
  [2048, undefined],
])("signs with an authority of RSA size %s for a key of size %s", async (caBits, rsaBits) => {
  const authority = await createAuthority({ commonName: "ca", lifetimeMs: 60_000, rsaBits: caBits });
  const request = { commonName: "a, O=system:masters", hosts: ["a.test", "127.0.0.1"], lifetimeMs: 60_000, rsaBits };
  const pair = await issueCertificate(request, authority);

  const certificate = new X509Certificate(pair.cert);
  expect(certificate.verify(new X509Certificate(authority.cert).publicKey)).toBe(true);
  expect(certificate.checkPrivateKey(createPrivateKey(pair.key))).toBe(true);
  expect(certificate.subjectAltName).toBe("DNS:a.test, IP Address:127.0.0.1");
  expect(certificate.toLegacyObject().subject).toEqual({ CN: "a, O=system:masters" });
  expect(certificate.ca).toBe(false);
});
