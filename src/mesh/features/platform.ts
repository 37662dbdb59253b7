import { AuthConfigs, AuthConfigVersions } from "../../api/authorino.js";
import { CustomResourceDefinitions } from "../../api/crd.js";
import { IngressConfigs } from "../../api/openshift-login.js";
import { Routes } from "../../api/route.js";
import type { Kind } from "../../kube/kind.js";
import type { Cluster } from "../apply/cluster.js";
import { Failure } from "../outcomes.js";
import type { MeshSettings } from "../settings.js";
import type { MeshPlugin } from "../spec.js";
import { discoverAudiences, discoverOAuth, discoverOidc } from "./identity.js";
import type { Platform } from "./mesh.js";
import { sail } from "./operators/sail.js";
import { serviceMesh2 } from "./operators/service-mesh-2.js";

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
