import { Leases } from "../../api/coordination.js";
import { Secrets, ServiceAccounts } from "../../api/core.js";
import { ApiServices, CustomResourceDefinitions } from "../../api/crd.js";
import { Events } from "../../api/events.js";
import {
  allow,
  ClusterRoleBindings,
  ClusterRoles,
  type PolicyRule,
  READ,
  RoleBindings,
  Roles,
  SubjectAccessReviews,
  TokenReviews,
} from "../../api/rbac.js";
import { Deployments } from "../../api/workloads.js";
import { manifest } from "../../kube/kind.js";
import type { Manifest } from "../../kube/objects.js";
import type { Installation } from "../../runtime/part.js";
import { METRICS_PATH } from "../../runtime/scrape-access.js";
import type { Instance } from "../instance.js";

/** Bind this ClusterRole in a namespace to let someone use every part that is on. */
export const USER_ROLE = "slipway-user";
/** Bind this ClusterRole to whoever may scrape the operator. */
export const METRICS_READER = "slipway-metrics-reader";

const AGGREGATE_TO = "rbac.authorization.k8s.io/aggregate-to-";
const AGGREGATE_TO_USER = { "slipway.dev/aggregate-to-user": "true" };

/** The account of an instance, and what the runtime itself needs. */
export function accountObjects(instance: Instance): Manifest[] {
  const { name, namespace, certificateSecret } = instance;
  const clusterRules = [
    allow(["list", "watch"], CustomResourceDefinitions),
    allow(["list", "watch"], ApiServices),
    allow(["list", "watch"], Deployments),
    allow(["create", "patch"], Events),
    ...[TokenReviews, SubjectAccessReviews].map((kind) => allow(["create"], kind)),
  ];
  // RBAC cannot limit `create` by name, so that verb has rules of its own.
  const namespaceRules = [
    allow(["create"], Leases),
    allow(["get", "update"], Leases, { names: [name] }),
    allow(["create"], Secrets),
    allow([...READ, "update"], Secrets, { names: [certificateSecret] }),
  ];
  return [
    manifest(ServiceAccounts, { metadata: { name, namespace } }),
    ...grant(instance, `${name}-runtime`, clusterRules),
    ...grant(instance, `${name}-runtime`, namespaceRules, namespace),
  ];
}

/** The rights of one part, for the operator and for its users. */
export function partRoles(instance: Instance, part: string, installation: Installation): Manifest[] {
  const { rules, ownNamespaceRules = [], userRules = [], viewerRules = [] } = installation;
  const name = `slipway-${part}`;
  const caInjection = instance.webhookGroups
    .filter((group) => group.name === name)
    .map(({ kind }) => allow([...READ, "patch"], kind, { names: [name] }));
  const toEditors = { ...AGGREGATE_TO_USER, [`${AGGREGATE_TO}edit`]: "true", [`${AGGREGATE_TO}admin`]: "true" };
  const aggregated = [
    { metadata: { name: `${name}-user`, labels: toEditors }, rules: [...userRules] },
    { metadata: { name: `${name}-viewer`, labels: { [`${AGGREGATE_TO}view`]: "true" } }, rules: [...viewerRules] },
  ];
  return [
    ...grant(instance, name, [...rules, ...caInjection]),
    ...grant(instance, name, ownNamespaceRules, instance.namespace),
    ...aggregated.filter((role) => role.rules.length > 0).map((role) => manifest(ClusterRoles, role)),
  ];
}

/** The roles for an admin to bind. */
export function offeredRoles(): Manifest[] {
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: AGGREGATE_TO_USER }] };
  const rules = [{ nonResourceURLs: [METRICS_PATH], verbs: ["get"] }];
  return [
    manifest(ClusterRoles, { metadata: { name: USER_ROLE }, aggregationRule }),
    manifest(ClusterRoles, { metadata: { name: METRICS_READER }, rules }),
  ];
}

function grant(account: Instance, name: string, rules: readonly PolicyRule[], namespace?: string): Manifest[] {
  if (rules.length === 0) return [];
  const metadata = namespace ? { name, namespace } : { name };
  return [
    manifest(namespace ? Roles : ClusterRoles, { metadata, rules: [...rules] }),
    manifest(namespace ? RoleBindings : ClusterRoleBindings, {
      metadata,
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: namespace ? "Role" : "ClusterRole", name },
      subjects: [{ kind: "ServiceAccount", name: account.name, namespace: account.namespace }],
    }),
  ];
}
