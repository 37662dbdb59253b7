import type { Kind } from "../../../kube/kind.js";
import type { JsonObject } from "../../../support/json.js";
import type { Step } from "../feature.js";
import type { Mesh } from "../mesh.js";

/** All that differs between the operators that install Istio. */
export interface MeshOperator {
  /** The cluster has this operator if it serves this kind. */
  readonly controlPlanes: Kind;
  /** The smallest control plane that will do. One that exists is left as it is. */
  minimalControlPlane(mesh: Mesh): Step[];
  /** What the control plane still lacks, or undefined once it is ready. */
  whyNotReady(mesh: Mesh): Promise<string | undefined>;
  /** Sees to it that there is an ingress gateway, with this Secret mounted. */
  ingressGateway(mesh: Mesh, mount: { secretName: string; mountPath: string } | undefined): Promise<Step[]>;
  join(mesh: Mesh, namespace: string): Promise<Step[]>;
  addProvider(mesh: Mesh, provider: JsonObject): Promise<Step[]>;
}
