// The pool of connections to the API server, as a kubeconfig describes it.
import { readFile } from "node:fs/promises";
import type { Agent } from "node:http";
import { InvalidInputError } from "../support/errors.js";
import { createAgent, isLoopback } from "../support/http.js";
import type { JsonObject } from "../support/json.js";
import { proxyFor } from "../support/proxy.js";
import { trustedAuthorities } from "../support/trust.js";
import type { Connection } from "./kubeconfig.js";

/** Each as PEM. */
export type Certificates = Readonly<Record<"ca" | "cert" | "key", string | undefined>>;

// Below the idle limit of the API server (90 s) and common load balancers (60 s), so that they never close first.
const IDLE_SOCKET_MS = 45_000;

export async function certificatesOf(cluster: JsonObject, user: JsonObject): Promise<Certificates> {
  const read = async (entry: JsonObject, field: string): Promise<string | undefined> => {
    if (entry[`${field}-data`]) return Buffer.from(String(entry[`${field}-data`]), "base64").toString();
    return entry[field] ? readFile(String(entry[field]), "utf8") : undefined;
  };
  return {
    ca: await read(cluster, "certificate-authority"),
    cert: await read(user, "client-certificate"),
    key: await read(user, "client-key"),
  };
}

export async function agentFor({ server, cluster }: Connection, { ca, cert, key }: Certificates): Promise<Agent> {
  const url = new URL(server);
  const insecure = cluster["insecure-skip-tls-verify"] === true;
  // `kubectl proxy` serves plain HTTP on loopback.
  if (url.protocol === "http:" && !isLoopback(url) && !insecure) {
    throw new InvalidInputError("it is plain HTTP, which needs insecure-skip-tls-verify");
  }
  const options = {
    ca: ca ?? trustedAuthorities(),
    cert,
    key,
    rejectUnauthorized: !insecure,
    ...(cluster["tls-server-name"] ? { servername: String(cluster["tls-server-name"]) } : {}),
    noDelay: true,
    maxFreeSockets: 32,
  };
  const proxy = cluster["proxy-url"] ? String(cluster["proxy-url"]) : isLoopback(url) ? undefined : proxyFor(url);
  if (!proxy?.startsWith("socks")) return createAgent(url, proxy, { ...options, timeout: IDLE_SOCKET_MS });
  const { SocksProxyAgent } = await import("socks-proxy-agent");
  return new SocksProxyAgent(proxy, { ...options, keepAlive: true });
}
