import type { Configured } from "../../api/service-mesh.js";
import type { Kind } from "../../kube/kind.js";
import type { JsonObject } from "../../support/json.js";
import type { Reader } from "../apply/cluster.js";
import type { Definition, MeshPlugin } from "../spec.js";
import type { OAuthServer } from "./identity.js";
import type { Step } from "./steps.js";

/** All that differs between the operators that install Istio. */
export interface MeshOperator {
  /** The cluster has this operator if it serves this kind. */
  readonly controlPlanes: Kind;
  /** The smallest control plane that will do. One that exists is left as it is. */
  minimalControlPlane(mesh: Mesh): Step[];
  /** What the control plane still lacks, or undefined once it is ready. */
  whyNotReady(mesh: Mesh): Promise<string | undefined>;
  /** Ensures that there is an ingress gateway with this Secret mounted. */
  ingressGateway(mesh: Mesh, mount: { secretName: string; mountPath: string } | undefined): Promise<Step[]>;
  join(mesh: Mesh, namespace: string): Promise<Step[]>;
  addProvider(mesh: Mesh, provider: JsonObject): Promise<Step[]>;
}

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
