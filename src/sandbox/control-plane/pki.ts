import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createAuthority, issueCertificate, type KeyPair } from "../../support/certificates.js";
import { LOOPBACK } from "../ports.js";

export const CREDENTIAL_LIFETIME_MS = 365 * 86_400_000;

/** A fresh CA, and a loopback certificate that it signed, in memory and as files. The CA's key is never written. */
export interface Pki {
  readonly authority: KeyPair;
  readonly server: KeyPair;
  readonly files: { readonly ca: string; readonly cert: string; readonly key: string };
}

export async function createPki(directory: string, name: string, moreHosts: readonly string[] = []): Promise<Pki> {
  const lifetimeMs = CREDENTIAL_LIFETIME_MS;
  const authority = await createAuthority({ commonName: `slipway-sandbox-${name}-ca`, lifetimeMs });
  const server = await issueCertificate(
    { commonName: name, hosts: [LOOPBACK, "localhost", ...moreHosts], lifetimeMs },
    authority,
  );
  await mkdir(join(directory, "pki"), { recursive: true, mode: 0o700 });
  const save = async (suffix: string, content: string): Promise<string> => {
    const path = join(directory, "pki", name + suffix);
    await writeFile(path, content, { mode: 0o600 });
    return path;
  };
  const files = {
    ca: await save("-ca.crt", authority.cert),
    cert: await save(".crt", server.cert),
    key: await save(".key", server.key),
  };
  return { authority, server, files };
}
