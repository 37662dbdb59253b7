// Who logs users in, and which tokens the cluster accepts.
import { Secrets, secretValue } from "../../api/core.js";
import { OAUTH_DISCOVERY_PATH } from "../../api/openshift-login.js";
import { isNotFound } from "../../kube/errors.js";
import { SlipwayError } from "../../support/errors.js";
import { tryParseJson, valueAt } from "../../support/json.js";
import { MiB } from "../../support/streams.js";
import type { Cluster } from "../apply/cluster.js";
import { Failure, Waiting } from "../outcomes.js";
import { openHttp } from "../repo/fetch.js";
import type { MeshSettings } from "../settings.js";
import type { MeshPlugin } from "../spec.js";

export const OIDC_DISCOVERY_PATH = "/.well-known/openid-configuration";
/** The audience of OpenShift's and EKS's API servers. That of most others is their issuer. */
export const USUAL_AUDIENCE = "https://kubernetes.default.svc";

export interface OAuthServer {
  readonly issuer: string;
  readonly authorizationEndpoint: string;
  readonly tokenEndpoint: string;
  /** Of a client that the admin registered with an OIDC provider. On OpenShift, Slipway registers its own. */
  readonly clientSecret?: string;
}

export async function discoverAudiences(cluster: Cluster): Promise<string[]> {
  const issuer = valueAt(await askApiServer(cluster, OIDC_DISCOVERY_PATH), ["issuer"]);
  return [...new Set([USUAL_AUDIENCE, ...(typeof issuer === "string" ? [issuer] : [])])];
}

/**
 * Finds OpenShift's OAuth server. Only a 404 means that there is none: mistaking an outage for that would remove the
 * login.
 */
export async function discoverOAuth(cluster: Cluster, settings: MeshSettings): Promise<OAuthServer | undefined> {
  const { oauthDiscoveryUrl: url } = settings;
  const document = await (url ? askOutside(cluster, url, settings) : askApiServer(cluster, OAUTH_DISCOVERY_PATH));
  return document === undefined ? undefined : parseOAuthServer(document);
}

export async function discoverOidc(
  cluster: Cluster,
  { issuer, clientSecretName: name }: NonNullable<MeshPlugin["auth"]["oidc"]>,
  namespace: string,
  settings: MeshSettings,
): Promise<OAuthServer> {
  const document = await askOutside(cluster, issuer.replace(/\/$/, "") + OIDC_DISCOVERY_PATH, settings);
  if (document === undefined) throw new Failure("InvalidSpec", `auth.oidc.issuer: it has no ${OIDC_DISCOVERY_PATH}`);
  const server = parseOAuthServer(document);
  if (server.issuer !== issuer)
    throw new Failure("InvalidSpec", `auth.oidc.issuer: the provider calls itself ${server.issuer}`);
  if (![server.tokenEndpoint, server.authorizationEndpoint].every((url) => url.startsWith("https:")))
    throw new Failure("InvalidSpec", "auth.oidc.issuer: its endpoints are not https URLs");
  const clientSecret = secretValue(await cluster.find(Secrets, { name, namespace }), "clientSecret")?.trim();
  if (!clientSecret)
    throw new Waiting("WaitingForObject", `waiting for the Secret ${namespace}/${name} to hold clientSecret`);
  return { ...server, clientSecret };
}

function askApiServer({ client }: Cluster, path: string): Promise<unknown> {
  return client
    .request({ method: "GET", path })
    .catch((error: unknown) => (isNotFound(error) ? undefined : Promise.reject(error)));
}

/** Undefined for a 404, and for nothing else. */
async function askOutside({ client }: Cluster, address: string, settings: MeshSettings): Promise<unknown> {
  const url = new URL(address);
  const http = await openHttp(settings);
  try {
    const { status, body } = await http.send({ url, signal: client.signal, timeoutMs: 10_000, maxBytes: MiB });
    if (status === 404) return undefined;
    if (status !== 200) throw new SlipwayError(`OAuth discovery at ${url.host} answered ${status}`);
    return tryParseJson(body.toString()) ?? {};
  } finally {
    http.close();
  }
}

function parseOAuthServer(document: unknown): OAuthServer {
  const url = (field: string): string => {
    const value = valueAt(document, [field]);
    if (typeof value === "string" && URL.canParse(value)) return value;
    throw new SlipwayError(`OAuth discovery gives no ${field}`);
  };
  const issuer = url("issuer");
  return { issuer, authorizationEndpoint: url("authorization_endpoint"), tokenEndpoint: url("token_endpoint") };
}
