import { HttpRoutes } from "../../api/gateway.js";
import { Ingresses } from "../../api/networking.js";
import type { RayCluster } from "../../api/ray.js";
import { Routes } from "../../api/route.js";
import { view } from "../../runtime/index.js";
import { CHILD_LABEL, MANAGED_LABEL } from "../conventions.js";
import type { RaySettings } from "./settings.js";

export const CHILDREN = { labels: { matchExpressions: [{ key: CHILD_LABEL, operator: "Exists" }] } };

export const ChildRoutes = view(Routes, CHILDREN);
export const ChildIngresses = view(Ingresses, CHILDREN);
export const ChildHttpRoutes = view(HttpRoutes, CHILDREN);

/** With `manageAll`, the label set to `false` still keeps a cluster out. */
export function isManaged({ metadata }: RayCluster, { manageAll }: RaySettings): boolean {
  const label = metadata.labels?.[MANAGED_LABEL];
  return manageAll ? label !== "false" : label === "true";
}
