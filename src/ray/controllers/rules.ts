import { AppWrappers } from "../../api/appwrapper.js";
import { ConfigMaps, CoreEvents, Secrets, ServiceAccounts, Services } from "../../api/core.js";
import { HttpRoutes } from "../../api/gateway.js";
import { KueueV1beta2 } from "../../api/kueue.js";
import { Ingresses, NetworkPolicies } from "../../api/networking.js";
import { Pods } from "../../api/pod.js";
import { PriorityClasses } from "../../api/priority-class.js";
import { RayClusters, RayJobs } from "../../api/ray.js";
import { allow, ClusterRoleBindings, ClusterRoles, MANAGE, type PolicyRule, READ } from "../../api/rbac.js";
import { Routes } from "../../api/route.js";
import { Jobs } from "../../api/workloads.js";
import { AUTH_DELEGATOR } from "./oauth.js";
import type { RaySettings } from "./settings.js";

const WORKLOADS = [RayClusters, RayJobs, AppWrappers];
const QUEUES = [KueueV1beta2.LocalQueues, KueueV1beta2.Workloads];

export const USER_RULES: readonly PolicyRule[] = [
  ...WORKLOADS.map((kind) => allow(MANAGE, kind)),
  ...[Routes, Ingresses].map((kind) => allow([...READ, "create"], kind)),
  ...[HttpRoutes, ...QUEUES, Pods, Services, CoreEvents].map((kind) => allow(READ, kind)),
  allow(["get"], Pods, { subresource: "log" }),
  ...["portforward", "exec"].map((subresource) => allow(["get", "create"], Pods, { subresource })),
  allow(["get", "create"], Secrets),
  // To find a RayJob's log, and what was kept of it.
  allow(READ, Jobs),
  allow(["get"], ConfigMaps),
  // The Python SDK reads a RayJob's status there, and makes the job the blocking owner of its files.
  allow(["get"], RayJobs, { subresource: "status" }),
  allow(["update"], RayJobs, { subresource: "finalizers" }),
];

/**
 * The rights of users. With `manageAll` they may list Secrets, because the Python SDK finds a cluster's CA that way,
 * and otherwise waits five minutes.
 */
export function userRules({ manageAll }: RaySettings): PolicyRule[] {
  return [...USER_RULES, ...(manageAll ? [allow(["list"], Secrets)] : [])];
}

export const VIEWER_RULES: readonly PolicyRule[] = [...WORKLOADS, ...QUEUES].map((kind) => allow(READ, kind));

export function operatorRules({ rayDashboardOAuthEnabled }: RaySettings): PolicyRule[] {
  const forOAuth = [
    ...[Services, ServiceAccounts, ClusterRoleBindings].map((kind) => allow(MANAGE, kind)),
    allow(["bind"], ClusterRoles, { names: [AUTH_DELEGATOR] }),
  ];
  return [
    allow([...READ, "patch"], RayClusters),
    // To take down a cluster whose lease has lapsed.
    ...[RayClusters, AppWrappers].map((kind) => allow(["delete"], kind)),
    // To keep the log of a pod whose machine goes back.
    allow(["list", "watch"], Pods),
    allow(["get"], Pods, { subresource: "log" }),
    allow(["update"], RayClusters, { subresource: "finalizers" }),
    // To pause a cluster that Kueue or a v1beta2 wrapper runs.
    ...[AppWrappers, KueueV1beta2.Workloads].map((kind) => allow([...READ, "patch"], kind)),
    allow(["list", "watch"], RayJobs),
    // To reach a head from outside the cluster.
    allow(["get", "create"], Pods, { subresource: "portforward" }),
    allow(["get"], PriorityClasses),
    ...[Routes, Ingresses, HttpRoutes, NetworkPolicies, ConfigMaps].map((kind) => allow(MANAGE, kind)),
    allow([...READ, "create", "patch"], Secrets),
    ...(rayDashboardOAuthEnabled ? forOAuth : []),
  ];
}
