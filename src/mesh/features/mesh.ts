import { AuthConfigs, AuthConfigVersions } from "../../api/authorino.js";
import { CustomResourceDefinitions } from "../../api/crd.js";
import { IngressConfigs, OAUTH_DISCOVERY_PATH } from "../../api/openshift-login.js";
import { Routes } from "../../api/route.js";
import type { Configured } from "../../api/service-mesh.js";
import { isNotFound } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import { SlipwayError } from "../../support/errors.js";
import { tryParseJson, valueAt } from "../../support/json.js";
import { MiB } from "../../support/streams.js";
import type { Cluster, Reader } from "../apply/cluster.js";
import { Failure } from "../outcomes.js";
import { openHttp } from "../repo/fetch.js";
import type { MeshSettings } from "../settings.js";
import type { Definition, MeshPlugin } from "../spec.js";
import type { MeshOperator } from "./operators/operator.js";
import { sail } from "./operators/sail.js";
import { serviceMesh2 } from "./operators/service-mesh-2.js";

export interface OAuthServer {
  readonly issuer: string;
  readonly authorizationEndpoint: string;
  readonly tokenEndpoint: string;
}

/** What differs from cluster to cluster. */
export interface Platform {
  readonly operator: MeshOperator;
  readonly domain: string;
  readonly isOpenShift: boolean;
  /** Without one there is no browser login. */
  readonly oauth: OAuthServer | undefined;
  readonly authConfigs: Kind<Configured>;
}

/** All that a feature's resources are made from. */
export interface Mesh extends Platform {
  readonly definition: Definition;
  readonly controlPlane: MeshPlugin["mesh"];
  readonly auth: MeshPlugin["auth"];
  /** The KfDef's namespace. */
  readonly home: string;
  /** The name under which the gateway serves the applications. */
  readonly host: string;
  readonly reader: Reader;
}

export function meshOf(definition: Definition, plugin: MeshPlugin, platform: Platform, reader: Reader): Mesh {
  const home = definition.namespace;
  const host = `${home}.${platform.domain}`;
  return { ...platform, definition, controlPlane: plugin.mesh, auth: plugin.auth, home, host, reader };
}

export async function discoverPlatform(
  cluster: Cluster,
  plugin: MeshPlugin,
  settings: MeshSettings,
): Promise<Platform> {
  // Installing or upgrading an operator changes the answers.
  cluster.observe(CustomResourceDefinitions);
  const operator = await firstServed(cluster, [serviceMesh2, sail], ({ controlPlanes }) => controlPlanes);
  if (!operator) throw new Failure("MissingOperator", "neither Service Mesh 2 nor the Sail operator is installed");
  const domain = plugin.mesh.domain ?? (await cluster.find(IngressConfigs, { name: "cluster" }))?.spec?.domain;
  if (!domain) throw new Failure("InvalidSpec", "mesh.domain is required, because the cluster names no domain");
  return {
    operator,
    domain,
    isOpenShift: (await cluster.kindOf(Routes)) !== undefined,
    oauth: await discoverOAuth(cluster, settings),
    authConfigs: (await firstServed(cluster, AuthConfigVersions, (kind) => kind)) ?? AuthConfigs,
  };
}

async function firstServed<T>(cluster: Cluster, options: T[], kindOf: (option: T) => Kind): Promise<T | undefined> {
  for (const option of options) if (await cluster.kindOf(kindOf(option))) return option;
  return undefined;
}

/** Only a 404 means that there is none: taking an outage for that would remove the login. */
async function discoverOAuth({ client }: Cluster, settings: MeshSettings): Promise<OAuthServer | undefined> {
  if (!settings.oauthDiscoveryUrl) {
    return client.request({ method: "GET", path: OAUTH_DISCOVERY_PATH }).then(parseOAuthServer, (error: unknown) => {
      if (isNotFound(error)) return undefined;
      throw error;
    });
  }
  const url = new URL(settings.oauthDiscoveryUrl);
  const http = await openHttp(settings);
  try {
    const { status, body } = await http.send({ url, signal: client.signal, timeoutMs: 10_000, maxBytes: MiB });
    if (status === 404) return undefined;
    if (status !== 200) throw new SlipwayError(`OAuth discovery at ${url.host} answered ${status}`);
    return parseOAuthServer(tryParseJson(body.toString()));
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
