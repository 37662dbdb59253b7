import { type Condition, isConditionTrue } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface Route extends KubeObject {
  spec: {
    /** Left out, OpenShift generates one. Setting it needs `create` on `routes/custom-host`. */
    host?: string;
    path?: string;
    to: { kind: "Service"; name: string; weight?: number };
    port?: { targetPort: string | number };
    tls?: {
      termination: "edge" | "reencrypt" | "passthrough";
      insecureEdgeTerminationPolicy?: "None" | "Allow" | "Redirect";
    };
    wildcardPolicy?: string;
  };
  status?: { ingress?: Array<{ host?: string; routerName?: string; conditions?: Condition[] }> };
}

export const Routes = defineKind<Route>("route.openshift.io/v1", "Route", "routes");

/** The hosts under which a router has accepted the Route. `spec.host` alone promises nothing. */
export function admittedHosts(route: Route): string[] {
  const admitted = route.status?.ingress?.filter(({ conditions }) => isConditionTrue(conditions, "Admitted")) ?? [];
  return [...new Set(admitted.flatMap(({ host }) => host ?? []))];
}
