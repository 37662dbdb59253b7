import type { KubeClient } from "../kube/client.js";
import { collectionPath, defineKind, type Kind } from "../kube/kind.js";
import type { KubeObject, ObjectRef } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selector.js";

export interface PolicyRule {
  apiGroups?: string[];
  resources?: string[];
  resourceNames?: string[];
  nonResourceURLs?: string[];
  verbs: string[];
}

export interface Role extends KubeObject {
  rules?: PolicyRule[];
  aggregationRule?: { clusterRoleSelectors: LabelSelector[] };
}

export interface RoleBinding extends KubeObject {
  roleRef: { apiGroup: "rbac.authorization.k8s.io"; kind: "Role" | "ClusterRole"; name: string };
  subjects?: Array<{ kind: "User" | "Group" | "ServiceAccount"; name: string; namespace?: string; apiGroup?: string }>;
}

const RBAC = "rbac.authorization.k8s.io/v1";
export const Roles = defineKind<Role>(RBAC, "Role", "roles");
export const ClusterRoles = defineKind<Role>(RBAC, "ClusterRole", "clusterroles", "Cluster");
export const RoleBindings = defineKind<RoleBinding>(RBAC, "RoleBinding", "rolebindings");
export const ClusterRoleBindings = defineKind<RoleBinding>(
  RBAC,
  "ClusterRoleBinding",
  "clusterrolebindings",
  "Cluster",
);
export const SubjectAccessReviews = defineKind(
  "authorization.k8s.io/v1",
  "SubjectAccessReview",
  "subjectaccessreviews",
  "Cluster",
);
export const TokenReviews = defineKind("authentication.k8s.io/v1", "TokenReview", "tokenreviews", "Cluster");

export type Verb = "get" | "list" | "watch" | "create" | "update" | "patch" | "delete" | "use" | "bind" | "escalate";

export const READ: readonly Verb[] = ["get", "list", "watch"];
/** Server-side apply needs `create` as well as `patch`. */
export const MANAGE: readonly Verb[] = [...READ, "create", "patch", "delete"];

/** One RBAC rule: `allow(READ, Nodes)`, `allow(["patch"], Accounts, { subresource: "status" })`. */
export function allow(
  verbs: readonly Verb[],
  kind: Pick<Kind, "group" | "plural">,
  { subresource, names }: { subresource?: string; names?: readonly string[] } = {},
): PolicyRule {
  return {
    apiGroups: [kind.group],
    resources: [subresource ? `${kind.plural}/${subresource}` : kind.plural],
    ...(names && { resourceNames: [...names] }),
    verbs: [...verbs],
  };
}

/** Who made a request, as the API server authenticated them. */
export interface UserInfo {
  readonly username: string;
  readonly uid?: string;
  readonly groups?: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
}

export function serviceAccountUser({ name, namespace }: ObjectRef): UserInfo {
  const groups = ["system:serviceaccounts", `system:serviceaccounts:${namespace}`, "system:authenticated"];
  return { username: `system:serviceaccount:${namespace}:${name}`, groups };
}

export interface ResourceAttributes {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string | undefined;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

/** Asks the API server whether `user` may do this. The caller needs `create` on SubjectAccessReviews. */
export function userMay(
  client: KubeClient,
  user: UserInfo,
  action: ResourceAttributes | { verb: string; path: string },
): Promise<boolean> {
  const { username, uid, groups, extra } = user;
  const field = "path" in action ? "nonResourceAttributes" : "resourceAttributes";
  return review(client, "subjectaccessreviews", { user: username, uid, groups, extra, [field]: action });
}

/** Whose bearer token this is, if anyone's. The caller needs `create` on TokenReviews. */
export async function userOf(client: KubeClient, token: string): Promise<UserInfo | undefined> {
  const request = { method: "POST", path: collectionPath(TokenReviews, undefined), body: { spec: { token } } } as const;
  const { status } = await client.request<{ status: { authenticated?: boolean; user: UserInfo } }>(request);
  return status.authenticated ? status.user : undefined;
}

/** Asks whether the client's own user may do this. Anyone may ask. */
export function callerMay(client: KubeClient, action: ResourceAttributes): Promise<boolean> {
  return review(client, "selfsubjectaccessreviews", { resourceAttributes: action });
}

async function review(client: KubeClient, plural: string, spec: object): Promise<boolean> {
  const path = `/apis/authorization.k8s.io/v1/${plural}`;
  const { status } = await client.request<{ status: { allowed: boolean } }>({ method: "POST", path, body: { spec } });
  return status.allowed;
}
