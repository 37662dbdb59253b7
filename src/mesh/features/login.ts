// The browser login: Envoy's OAuth2 filter on the ingress gateway, against OpenShift's OAuth server or an OIDC provider.
import { type Secret, Secrets, secretData, secretValue } from "../../api/core.js";
import { OAuthClients } from "../../api/openshift-login.js";
import { EnvoyFilters } from "../../api/service-mesh.js";
import { parseDocuments, toYaml } from "../../support/documents.js";
import { type JsonObject, valueAt } from "../../support/json.js";
import { INGRESS_SELECTOR, MODEL_PATHS } from "../names.js";
import { randomAlphanumerics } from "../random.js";
import type { Steps } from "./feature.js";
import type { OAuthServer } from "./identity.js";
import type { Mesh } from "./mesh.js";
import { create, type Step } from "./steps.js";

export const SIGN_OUT_PATH = "/oauth/sign_out";
/** Where Envoy keeps an OIDC login's ID token. The API server accepts that one, and not the access token. */
export const ID_TOKEN_COOKIE = "IdToken";
const OAUTH_CLUSTER = "oauth-openshift";
/** This file is in every pod. On OpenShift it also holds the CA of the router, which serves the OAuth server. */
const CLUSTER_CA_FILE = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
const TYPE = "type.googleapis.com/envoy.extensions";

/** The files from which Envoy reads its two secrets. */
const TOKEN = { name: "token", file: "token-secret.yaml", field: "inline_string" };
const HMAC = { name: "hmac", file: "hmac-secret.yaml", field: "inline_bytes" };
type SecretFile = typeof TOKEN;

// A header that the caller sent is dropped even when there is no cookie to replace it.
const propagateToken = (cookie: string): string => `function envoy_on_request(handle)
  local headers = handle:headers()
  headers:remove("x-forwarded-access-token")
  local token = string.match("; " .. (headers:get("cookie") or ""), ';%s*${cookie}="?([^;"]+)')
  if token then
    headers:add("x-forwarded-access-token", token)
  end
end
`;

const clientName = ({ home, auth }: Mesh): string => auth.oidc?.clientId ?? `${home}-oauth2-client`;

export function tokensMount({ home }: Mesh): { secretName: string; mountPath: string } {
  const secretName = `${home}-oauth2-tokens`;
  return { secretName, mountPath: `/etc/istio/${secretName}` };
}

/** The OAuthClient takes its values from the Secret, so the Secret is written first. */
export const oauthClient: Steps = async (mesh) => {
  if (!mesh.oauth) return [];
  const metadata = { name: tokensMount(mesh).secretName, namespace: mesh.controlPlane.namespace };
  const live = await mesh.reader.find(Secrets, metadata);
  const token = mesh.oauth.clientSecret ?? readValue(live, TOKEN) ?? randomAlphanumerics(32);
  const hmac = readValue(live, HMAC) ?? randomAlphanumerics(32);
  const data = secretData({ [TOKEN.file]: fileWith(TOKEN, token), [HMAC.file]: fileWith(HMAC, hmac) });
  if (mesh.auth.oidc) return [create(Secrets, { metadata, data })];
  return [
    create(Secrets, { metadata, data }),
    create(OAuthClients, {
      metadata: { name: clientName(mesh) },
      secret: token,
      redirectURIs: [`https://${mesh.host}`],
      grantMethod: "prompt",
    }),
  ];
};

export const loginFilters: Steps = (mesh) => {
  const { oauth, controlPlane, auth } = mesh;
  if (!oauth) return [];
  const filter = (name: string, priority: number, configPatches: JsonObject[]): Step =>
    create(EnvoyFilters, {
      metadata: { name, namespace: controlPlane.namespace },
      spec: { priority, workloadSelector: { labels: INGRESS_SELECTOR }, configPatches },
    });
  const lua = {
    "@type": `${TYPE}.filters.http.lua.v3.Lua`,
    inlineCode: propagateToken(auth.oidc ? ID_TOKEN_COOKIE : "BearerToken"),
  };
  return [
    filter("oauth2-ingress", 10, [
      oauthCluster(oauth, auth.oidc?.caFile ?? CLUSTER_CA_FILE),
      insertFilter("oauth2", oauth2(mesh, oauth)),
    ]),
    filter("propagate-token", 20, [insertFilter("lua", lua, "router")]),
  ];
};

function fileWith({ name, field }: SecretFile, value: string): string {
  const type = `${TYPE}.transport_sockets.tls.v3.Secret`;
  return toYaml({ resources: [{ "@type": type, name, generic_secret: { secret: { [field]: value } } }] });
}

function readValue(secret: Secret | undefined, { file, field }: SecretFile): string | undefined {
  try {
    const resources = valueAt(parseDocuments(secretValue(secret, file) ?? "", file)[0], ["resources"]);
    const value = Array.isArray(resources) && valueAt(resources[0], ["generic_secret", "secret", field]);
    return typeof value === "string" && value ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Inserts an Envoy filter. Without `before` it goes first, ahead of the authorization filter that needs its token. */
function insertFilter(name: string, config: JsonObject, before?: string): JsonObject {
  const subFilter = before && { name: `envoy.filters.http.${before}` };
  const filter = { name: "envoy.filters.network.http_connection_manager", subFilter };
  return {
    applyTo: "HTTP_FILTER",
    match: { context: "GATEWAY", listener: { filterChain: { filter } } },
    patch: { operation: "INSERT_BEFORE", value: { name: `envoy.filters.http.${name}`, typed_config: config } },
  };
}

function oauthCluster({ tokenEndpoint }: OAuthServer, caFile: string): JsonObject {
  const { hostname, port } = new URL(tokenEndpoint);
  const address = { socket_address: { address: hostname, port_value: Number(port || 443) } };
  const value = {
    name: OAUTH_CLUSTER,
    type: "LOGICAL_DNS",
    dns_lookup_family: "V4_PREFERRED",
    connect_timeout: "10s",
    load_assignment: { cluster_name: OAUTH_CLUSTER, endpoints: [{ lb_endpoints: [{ endpoint: { address } }] }] },
    transport_socket: {
      name: "envoy.transport_sockets.tls",
      typed_config: {
        "@type": `${TYPE}.transport_sockets.tls.v3.UpstreamTlsContext`,
        sni: hostname,
        common_tls_context: {
          validation_context: {
            trusted_ca: { filename: caFile },
            match_typed_subject_alt_names: [{ san_type: "DNS", matcher: { exact: hostname } }],
          },
        },
      },
    },
  };
  return { applyTo: "CLUSTER", match: { context: "GATEWAY" }, patch: { operation: "ADD", value } };
}

function oauth2(mesh: Mesh, { tokenEndpoint, authorizationEndpoint }: OAuthServer): JsonObject {
  const sds = ({ name, file }: SecretFile): JsonObject => ({
    name,
    sds_config: { path_config_source: { path: `${tokensMount(mesh).mountPath}/${file}` } },
  });
  const ownHost = { safe_regex: { regex: `(?i)${mesh.host.replaceAll(".", "\\.")}(:[0-9]+)?` } };
  const config = {
    token_endpoint: { cluster: OAUTH_CLUSTER, uri: tokenEndpoint, timeout: "10s" },
    authorization_endpoint: authorizationEndpoint,
    redirect_uri: "https://%REQ(:authority)%/callback",
    redirect_path_matcher: { path: { exact: "/callback" } },
    signout_path: { path: { exact: SIGN_OUT_PATH } },
    credentials: { client_id: clientName(mesh), token_secret: sds(TOKEN), hmac_secret: sds(HMAC) },
    auth_scopes: mesh.auth.oidc ? [...new Set(["openid", ...mesh.auth.oidc.scopes])] : ["user:full"],
    forward_bearer_token: true,
    pass_through_matcher: [
      { name: ":authority", string_match: ownHost, invert_match: true },
      // A caller that brings a token needs no login. Authorino checks the token.
      { name: "authorization", string_match: { prefix: "Bearer ", ignore_case: true } },
      ...MODEL_PATHS.map((prefix) => ({ name: ":path", string_match: { prefix } })),
    ],
  };
  return { "@type": `${TYPE}.filters.http.oauth2.v3.OAuth2`, config };
}
