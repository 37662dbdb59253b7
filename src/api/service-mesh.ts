// Istio's own kinds, and those of the two operators that install it: Service Mesh 2 (Maistra) and Sail.
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { JsonObject } from "../support/json.js";

/** An object whose spec Slipway writes but never reads. */
export interface Configured extends KubeObject {
  spec?: JsonObject;
}

export interface ServiceMeshControlPlane extends Configured {
  status?: { readiness?: { components?: { ready?: string[]; pending?: string[]; unready?: string[] } } };
}

export interface Istio extends KubeObject {
  spec?: { namespace?: string; values?: JsonObject };
  status?: { observedGeneration?: number; activeRevisionName?: string; conditions?: Condition[] };
}

export const ServiceMeshControlPlanes = defineKind<ServiceMeshControlPlane>(
  "maistra.io/v2",
  "ServiceMeshControlPlane",
  "servicemeshcontrolplanes",
);
export const ServiceMeshMembers = defineKind<Configured>("maistra.io/v1", "ServiceMeshMember", "servicemeshmembers");

export const Istios = defineKind<Istio>("sailoperator.io/v1", "Istio", "istios", "Cluster");
export const IstioCnis = defineKind<Configured>("sailoperator.io/v1", "IstioCNI", "istiocnis", "Cluster");

// v1beta1 is the newest version that both operators serve.
const NETWORKING = "networking.istio.io/v1beta1";
export const IstioGateways = defineKind<Configured>(NETWORKING, "Gateway", "gateways");
export const VirtualServices = defineKind<Configured>(NETWORKING, "VirtualService", "virtualservices");
export const EnvoyFilters = defineKind<Configured>("networking.istio.io/v1alpha3", "EnvoyFilter", "envoyfilters");
export const AuthorizationPolicies = defineKind<Configured>(
  "security.istio.io/v1beta1",
  "AuthorizationPolicy",
  "authorizationpolicies",
);
