import { join } from "node:path";
import { SlipwayError } from "../../support/errors.js";
import { answersOk, call } from "../http.js";
import { freePort, LOOPBACK } from "../ports.js";
import type { Teardown } from "../teardown.js";
import { createPki, type Pki } from "./pki.js";
import { type ServerOptions, startServer } from "./server.js";

export interface Etcd {
  readonly url: string;
  /** Its own CA, so that a Kubernetes user's certificate does not open it. */
  readonly pki: Pki;
  /** Forgets all history before the present revision. */
  compact(): Promise<void>;
}

export async function startEtcd(
  command: string,
  options: ServerOptions,
  teardown: Teardown,
  signal: AbortSignal | undefined,
): Promise<Etcd> {
  const { directory } = options;
  const pki = await createPki(directory, "etcd");
  const url = `https://${LOOPBACK}:${await freePort()}`;
  const peerUrl = `https://${LOOPBACK}:${await freePort()}`;
  const flags = {
    "data-dir": join(directory, "etcd"),
    "listen-client-urls": url,
    "advertise-client-urls": url,
    "listen-peer-urls": peerUrl,
    "initial-advertise-peer-urls": peerUrl,
    "initial-cluster": `default=${peerUrl}`,
    "client-cert-auth": true,
    "trusted-ca-file": pki.files.ca,
    "cert-file": pki.files.cert,
    "key-file": pki.files.key,
    "peer-client-cert-auth": true,
    "peer-trusted-ca-file": pki.files.ca,
    "peer-cert-file": pki.files.cert,
    "peer-key-file": pki.files.key,
    "unsafe-no-fsync": true,
    // A lone member still waits out part of this before it elects itself.
    "election-timeout": 500,
    logger: "zap",
    "log-level": "warn",
  };
  const child = startServer("etcd", command, flags, options);
  teardown.add(() => child.kill());
  const tls = { ca: pki.authority.cert, ...pki.server };
  await child.until(() => answersOk(`${url}/health`, tls), signal);

  const post = async (path: string, content: object): Promise<{ header: { revision: string } }> => {
    const { status, body } = await call(`${url}/v3/kv/${path}`, {
      ...tls,
      method: "POST",
      body: JSON.stringify(content),
    });
    if (status !== 200) throw new SlipwayError(`etcd answered ${status}: ${body}`);
    return JSON.parse(body);
  };
  const compact = async (): Promise<void> => {
    // A write first, so that there is always a new revision to compact to.
    const { header } = await post("put", { key: btoa("/slipway/compaction") });
    await post("compaction", { revision: header.revision, physical: true });
  };
  return { url, pki, compact };
}
