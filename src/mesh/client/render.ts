import { AuthConfigs } from "../../api/authorino.js";
import type { KfDef } from "../../api/kfdef.js";
import { isDnsSubdomain } from "../../kube/names.js";
import type { Manifest } from "../../kube/objects.js";
import { InvalidInputError } from "../../support/errors.js";
import { describe, EMPTY_CLUSTER } from "../apply/cluster.js";
import { stepsOf } from "../features/feature.js";
import { USUAL_AUDIENCE } from "../features/identity.js";
import { enabledFeatures } from "../features/list.js";
import { meshOf, type Platform } from "../features/mesh.js";
import { sail } from "../features/operators/sail.js";
import { serviceMesh2 } from "../features/operators/service-mesh-2.js";
import { type RenderedApplication, type RenderOptions, Workspace } from "../render/workspace.js";
import { type Definition, type MeshPlugin, parseDefinition } from "../spec.js";
import { withSecretsHidden } from "./hide.js";

/** The facts that the operator would discover, for rendering without a cluster. */
export interface Assumptions {
  readonly platform: "openshift" | "kubernetes";
  /** Default: Service Mesh 2 on OpenShift, else Sail. */
  readonly meshOperator?: "service-mesh-2" | "sail" | undefined;
  readonly domain?: string | undefined;
}

export interface Preview {
  /** In the order in which they would be applied to an empty cluster, with secrets hidden. */
  readonly objects: Manifest[];
  /** Objects that would be changed where they are. */
  readonly edited: string[];
}

export async function renderKfDef(kfdef: KfDef, assumptions: Assumptions, options: RenderOptions): Promise<Preview> {
  const definition = parseDefinition(kfdef);
  const { plugin } = definition;
  const mesh = plugin && meshOf(definition, plugin, assumedPlatform(plugin, assumptions), EMPTY_CLUSTER);
  const steps = mesh ? (await Promise.all(enabledFeatures(mesh).map((feature) => stepsOf(feature, mesh)))).flat() : [];
  const objects = [
    ...steps.flatMap((step) => ("object" in step ? step.object : [])),
    ...(await renderOnce(definition, options)).flatMap((application) => application.objects),
  ];
  const edited = steps.flatMap((step) => ("target" in step ? describe(step.target) : []));
  return { objects: objects.map(withSecretsHidden), edited: [...new Set(edited)] };
}

export async function renderOnce(definition: Definition, options: RenderOptions): Promise<RenderedApplication[]> {
  const workspace = new Workspace();
  try {
    return [...(await workspace.render(definition, options)).applications];
  } finally {
    await workspace.clear();
  }
}

function assumedPlatform(plugin: MeshPlugin, { platform, meshOperator, domain: given }: Assumptions): Platform {
  const domain = plugin.mesh.domain ?? given;
  if (!domain || !isDnsSubdomain(domain)) {
    throw new InvalidInputError("the mesh plugin needs the cluster's domain", {
      hint: "Pass --domain with a name such as apps.example.com, or set mesh.domain in the plugin.",
    });
  }
  const isOpenShift = platform === "openshift";
  const { oidc, authorino } = plugin.auth;
  const issuer = oidc?.issuer ?? `https://oauth-openshift.${domain}`;
  const oauth = { issuer, authorizationEndpoint: `${issuer}/oauth/authorize`, tokenEndpoint: `${issuer}/oauth/token` };
  const isSail = meshOperator ? meshOperator === "sail" : !isOpenShift;
  return {
    operator: isSail ? sail : serviceMesh2,
    domain,
    isOpenShift,
    oauth: oidc ? { ...oauth, clientSecret: "hidden" } : isOpenShift ? oauth : undefined,
    audiences: authorino.audiences ?? [USUAL_AUDIENCE],
    authConfigs: AuthConfigs,
  };
}
