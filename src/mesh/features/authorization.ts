// The gateway asks Authorino about each request, and Authorino asks Kubernetes.
import { Authorinos } from "../../api/authorino.js";
import { AuthorizationPolicies } from "../../api/service-mesh.js";
import type { JsonObject } from "../../support/json.js";
import { DASHBOARD, INGRESS_SELECTOR } from "../names.js";
import type { Steps } from "./feature.js";
import { ID_TOKEN_COOKIE } from "./login.js";
import type { Mesh } from "./mesh.js";
import { create } from "./steps.js";

/** The last Authorino that works with nothing but AuthConfig v1beta1. */
const V1BETA1_IMAGE = "quay.io/kuadrant/authorino:v0.13.0";
const DENIALS = {
  unauthenticated: { code: 401, message: { value: "Access denied" } },
  unauthorized: { code: 403, message: { value: "Unauthorized" } },
};

const providerName = ({ home }: Mesh): string => `${home}-odh-auth-provider`;
const isOldAuthorino = ({ authConfigs }: Mesh): boolean => authConfigs.version === "v1beta1";

export function authorinoSelector({ auth }: Mesh): string {
  return `${auth.authorino.label.key}=${auth.authorino.label.value}`;
}

export const authorizationPolicy: Steps = (mesh) => [
  create(AuthorizationPolicies, {
    metadata: { name: `${mesh.home}-odh-auth-policy`, namespace: mesh.controlPlane.namespace },
    spec: {
      selector: { matchLabels: INGRESS_SELECTOR },
      action: "CUSTOM",
      provider: { name: providerName(mesh) },
      rules: [{ to: [{ operation: { hosts: [mesh.host, `${mesh.host}:*`] } }] }],
    },
  }),
];

export const authorino: Steps = (mesh) => {
  const { name, image } = mesh.auth.authorino;
  const plain = { tls: { enabled: false } };
  const spec = {
    image: image ?? (isOldAuthorino(mesh) ? V1BETA1_IMAGE : undefined),
    clusterWide: true,
    authConfigLabelSelectors: authorinoSelector(mesh),
    listener: plain,
    oidcServer: plain,
  };
  return [create(Authorinos, { metadata: { name, namespace: mesh.auth.namespace }, spec })];
};

export const authorizationProvider: Steps = (mesh) => {
  const service = `${mesh.auth.authorino.name}-authorino-authorization.${mesh.auth.namespace}.svc.cluster.local`;
  return mesh.operator.addProvider(mesh, { name: providerName(mesh), envoyExtAuthzGrpc: { service, port: 50051 } });
};

/** Admits whoever may `get` the dashboard's Service. */
export const dashboardProtection: Steps = (mesh) => {
  const { label } = mesh.auth.authorino;
  const resourceAttributes = {
    verb: { value: "get" },
    group: { value: "" },
    resource: { value: "services" },
    namespace: { value: mesh.home },
    name: { value: DASHBOARD },
  };
  // Before v1beta3 an AuthConfig can name only fixed groups, and cannot pass on the caller's own.
  const groups = mesh.authConfigs.version === "v1beta3" ? { selector: "auth.identity.user.groups" } : undefined;
  const rules = isOldAuthorino(mesh)
    ? rulesAsLists(mesh, resourceAttributes)
    : rulesAsMaps(mesh, { resourceAttributes, authorizationGroups: groups });
  const metadata = { name: `${DASHBOARD}-protection`, namespace: mesh.home, labels: { [label.key]: label.value } };
  return [create(mesh.authConfigs, { metadata, spec: { hosts: [mesh.host], ...rules } })];
};

function rulesAsMaps({ audiences, auth }: Mesh, review: JsonObject): JsonObject {
  const user = { selector: "auth.identity.user.username" };
  return {
    authentication: {
      "kubernetes-users": { kubernetesTokenReview: { audiences } },
      ...(auth.oidc && {
        "oidc-users": { kubernetesTokenReview: { audiences }, credentials: { cookie: { name: ID_TOKEN_COOKIE } } },
      }),
    },
    authorization: { "kubernetes-rbac": { kubernetesSubjectAccessReview: { user, ...review } } },
    response: { ...DENIALS, success: { headers: { "x-auth-data": { json: { properties: { username: user } } } } } },
  };
}

function rulesAsLists({ audiences, auth }: Mesh, resourceAttributes: JsonObject): JsonObject {
  const user = { valueFrom: { authJSON: "auth.identity.username" } };
  return {
    identity: [
      { name: "kubernetes-users", kubernetes: { audiences } },
      ...(auth.oidc
        ? [
            {
              name: "oidc-users",
              kubernetes: { audiences },
              credentials: { in: "cookie", keySelector: ID_TOKEN_COOKIE },
            },
          ]
        : []),
    ],
    authorization: [{ name: "kubernetes-rbac", kubernetes: { user, resourceAttributes } }],
    response: [{ name: "x-auth-data", json: { properties: [{ name: "username", ...user }] } }],
    denyWith: DENIALS,
  };
}
