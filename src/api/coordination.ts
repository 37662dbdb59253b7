import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export const Leases = defineKind<Lease>("coordination.k8s.io/v1", "Lease", "leases");
