import { AppWrappers } from "../../api/appwrapper.js";
import { CoreEvents, Secrets, Services } from "../../api/core.js";
import { HttpRoutes } from "../../api/gateway.js";
import { KueueV1beta2 } from "../../api/kueue.js";
import { Ingresses } from "../../api/networking.js";
import { Pods } from "../../api/pod.js";
import { RayClusters, RayJobs } from "../../api/ray.js";
import { allow, MANAGE, type PolicyRule, READ } from "../../api/rbac.js";
import { Routes } from "../../api/route.js";

const WORKLOADS = [RayClusters, RayJobs, AppWrappers];
const QUEUES = [KueueV1beta2.LocalQueues, KueueV1beta2.Workloads];

export const USER_RULES: readonly PolicyRule[] = [
  ...WORKLOADS.map((kind) => allow(MANAGE, kind)),
  ...[Routes, Ingresses].map((kind) => allow([...READ, "create"], kind)),
  ...[HttpRoutes, ...QUEUES, Pods, Services, CoreEvents].map((kind) => allow(READ, kind)),
  allow(["get"], Pods, { subresource: "log" }),
  allow(["get", "create"], Pods, { subresource: "portforward" }),
  allow(["get", "create"], Secrets),
];

export const VIEWER_RULES: readonly PolicyRule[] = [...WORKLOADS, ...QUEUES].map((kind) => allow(READ, kind));

export function operatorRules(): PolicyRule[] {
  return [
    allow([...READ, "patch"], RayClusters),
    allow(["update"], RayClusters, { subresource: "finalizers" }),
    ...[Routes, Ingresses, HttpRoutes].map((kind) => allow(MANAGE, kind)),
  ];
}
