// The authorities that this machine trusts. Node knows only its own list, where kubectl and curl use the system's.
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { rootCertificates } from "node:tls";

/** Debian and Alpine, Fedora and RHEL, openSUSE, and macOS. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** PEM: Node's own, `NODE_EXTRA_CA_CERTS`, `SSL_CERT_DIR`, and `SSL_CERT_FILE` or else the system's bundle. */
export function trustedAuthorities(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR = "", NODE_EXTRA_CA_CERTS } = process.env;
  const inDirectories = SSL_CERT_DIR.split(delimiter).flatMap((directory) =>
    ifReadable(() => readdirSync(directory).map((name) => join(directory, name))),
  );
  const files = [NODE_EXTRA_CA_CERTS ?? "", ...(SSL_CERT_FILE ? [SSL_CERT_FILE] : SYSTEM_BUNDLES), ...inDirectories];
  const pem = [...rootCertificates, ...files.flatMap((file) => ifReadable(() => [readFileSync(file, "utf8")]))].join(
    "\n",
  );
  // These places mostly hold the same certificates, and parsing one takes a millisecond.
  const certificates = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const distinct = new Map(certificates.map((one) => [one.replace(/\s/g, ""), one]));
  // A match is a slice that keeps the whole text in memory, which is over a megabyte. A clone is not.
  return structuredClone([...distinct.values()]);
}

/** The same, but only if a variable names more than Node knows. A list costs time at each new connection. */
export function authoritiesIfNamed(): string[] | undefined {
  return process.env.SSL_CERT_FILE || process.env.SSL_CERT_DIR ? trustedAuthorities() : undefined;
}

// As for kubectl, a file that is missing adds no trust and is no error.
function ifReadable(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
