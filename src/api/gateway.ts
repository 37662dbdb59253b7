// The Gateway API: the fields that Slipway reads or writes.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface ParentReference {
  name: string;
  namespace?: string;
  /** The listener. */
  sectionName?: string;
}

export interface HttpRoute extends KubeObject {
  spec: {
    parentRefs?: ParentReference[];
    hostnames?: string[];
    rules?: Array<{
      matches?: Array<{ path?: { type: string; value: string } }>;
      filters?: Array<{ type: string; urlRewrite?: { path: { type: string; replacePrefixMatch: string } } }>;
      backendRefs?: Array<{ name: string; namespace?: string; port?: number }>;
    }>;
  };
  status?: { parents?: Array<{ parentRef: ParentReference; controllerName: string; conditions?: Condition[] }> };
}

export interface Gateway extends KubeObject {
  spec?: { listeners?: Array<{ name: string; hostname?: string }> };
  status?: { addresses?: Array<{ value: string }> };
}

export const HttpRoutes = defineKind<HttpRoute>("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
export const Gateways = defineKind<Gateway>("gateway.networking.k8s.io/v1", "Gateway", "gateways");
