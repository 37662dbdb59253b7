// The objects by which OpenShift describes itself.
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { JsonObject } from "../support/json.js";

export interface ClusterVersion extends KubeObject {
  spec: { clusterID: string };
  status?: { desired?: { version?: string } };
}

export interface Infrastructure extends KubeObject {
  spec?: JsonObject;
  status?: { controlPlaneTopology?: string };
}

export const ClusterVersions = defineKind<ClusterVersion>(
  "config.openshift.io/v1",
  "ClusterVersion",
  "clusterversions",
  "Cluster",
);
export const Infrastructures = defineKind<Infrastructure>(
  "config.openshift.io/v1",
  "Infrastructure",
  "infrastructures",
  "Cluster",
);

export const SecurityContextConstraints = defineKind<KubeObject & JsonObject>(
  "security.openshift.io/v1",
  "SecurityContextConstraints",
  "securitycontextconstraints",
  "Cluster",
);
