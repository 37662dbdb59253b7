import { ConfigMaps, Secrets, ServiceAccounts, Services } from "../../api/core.js";
import { HttpRoutes } from "../../api/gateway.js";
import { Ingresses, NetworkPolicies } from "../../api/networking.js";
import type { RayCluster } from "../../api/ray.js";
import { ClusterRoleBindings } from "../../api/rbac.js";
import { Routes } from "../../api/route.js";
import { view } from "../../runtime/index.js";
import { CHILD_LABEL, MANAGED_LABEL } from "../conventions.js";
import type { RaySettings } from "./settings.js";

const CHILDREN = { labels: { matchExpressions: [{ key: CHILD_LABEL, operator: "Exists" }] } };

export const ChildRoutes = view(Routes, CHILDREN);
export const ChildIngresses = view(Ingresses, CHILDREN);
export const ChildHttpRoutes = view(HttpRoutes, CHILDREN);
export const ChildPolicies = view(NetworkPolicies, CHILDREN);
export const ChildConfigMaps = view(ConfigMaps, CHILDREN);
export const ChildSecrets = view(Secrets, { ...CHILDREN, metadataOnly: true });
export const ChildServices = view(Services, CHILDREN);
export const ChildAccounts = view(ServiceAccounts, CHILDREN);
export const ChildBindings = view(ClusterRoleBindings, CHILDREN);

/** With `manageAll`, the label set to `false` still keeps a cluster out. */
export function isManaged({ metadata }: RayCluster, { manageAll }: RaySettings): boolean {
  const label = metadata.labels?.[MANAGED_LABEL];
  return manageAll ? label !== "false" : label === "true";
}
