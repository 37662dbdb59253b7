import { AuthConfigs, AuthConfigVersions } from "../../api/authorino.js";
import { CustomResourceDefinitions } from "../../api/crd.js";
import { IngressConfigs } from "../../api/openshift-login.js";
import { Routes } from "../../api/route.js";
import type { Configured } from "../../api/service-mesh.js";
import type { Kind } from "../../kube/kind.js";
import type { Cluster, Reader } from "../apply/cluster.js";
import { Failure } from "../outcomes.js";
import type { MeshSettings } from "../settings.js";
import type { Definition, MeshPlugin } from "../spec.js";
import { discoverAudiences, discoverOAuth, discoverOidc, type OAuthServer } from "./identity.js";
import type { MeshOperator } from "./operators/operator.js";
import { sail } from "./operators/sail.js";
import { serviceMesh2 } from "./operators/service-mesh-2.js";

/** What differs from cluster to cluster. */
export interface Platform {
  readonly operator: MeshOperator;
  readonly domain: string;
  readonly isOpenShift: boolean;
  /** Without one there is no browser login. */
  readonly oauth: OAuthServer | undefined;
  /** A token must be meant for one of these. */
  readonly audiences: readonly string[];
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
  home: string,
  settings: MeshSettings,
): Promise<Platform> {
  // Installing or upgrading an operator changes the answers.
  cluster.observe(CustomResourceDefinitions);
  const operator = await firstServed(cluster, [serviceMesh2, sail], ({ controlPlanes }) => controlPlanes);
  if (!operator) throw new Failure("MissingOperator", "neither Service Mesh 2 nor the Sail operator is installed");
  const domain = plugin.mesh.domain ?? (await cluster.find(IngressConfigs, { name: "cluster" }))?.spec?.domain;
  if (!domain) throw new Failure("InvalidSpec", "mesh.domain is required, because the cluster names no domain");
  const { oidc, authorino } = plugin.auth;
  return {
    operator,
    domain,
    isOpenShift: (await cluster.kindOf(Routes)) !== undefined,
    oauth: await (oidc ? discoverOidc(cluster, oidc, home, settings) : discoverOAuth(cluster, settings)),
    audiences: authorino.audiences ?? (await discoverAudiences(cluster)),
    authConfigs: (await firstServed(cluster, AuthConfigVersions, (kind) => kind)) ?? AuthConfigs,
  };
}

async function firstServed<T>(cluster: Cluster, options: T[], kindOf: (option: T) => Kind): Promise<T | undefined> {
  for (const option of options) if (await cluster.kindOf(kindOf(option))) return option;
  return undefined;
}
