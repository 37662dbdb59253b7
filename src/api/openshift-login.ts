import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface OAuthClient extends KubeObject {
  secret?: string;
  redirectURIs?: string[];
  grantMethod?: "auto" | "prompt";
}

export const OAuthClients = defineKind<OAuthClient>("oauth.openshift.io/v1", "OAuthClient", "oauthclients", "Cluster");

/** The one named `cluster` holds the domain of the cluster's Routes. */
export const IngressConfigs = defineKind<KubeObject & { spec?: { domain?: string } }>(
  "config.openshift.io/v1",
  "Ingress",
  "ingresses",
  "Cluster",
);

/** Where OpenShift's API server describes its OAuth server. */
export const OAUTH_DISCOVERY_PATH = "/.well-known/oauth-authorization-server";
