import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selector.js";

export interface IngressPath {
  path?: string;
  pathType: string;
  backend: { service?: { name: string; port: { name?: string; number?: number } } };
}

export interface Ingress extends KubeObject {
  spec: {
    ingressClassName?: string;
    tls?: Array<{ hosts?: string[]; secretName?: string }>;
    rules?: Array<{ host?: string; http?: { paths: IngressPath[] } }>;
  };
  status?: { loadBalancer?: { ingress?: Array<{ ip?: string }> } };
}

export interface NetworkPeer {
  podSelector?: LabelSelector;
  namespaceSelector?: LabelSelector;
}

export interface NetworkRule {
  /** Left out: anywhere. */
  from?: NetworkPeer[];
  /** Left out: every port. */
  ports?: Array<{ port: number; protocol: "TCP" }>;
}

export interface NetworkPolicy extends KubeObject {
  spec: { podSelector: LabelSelector; policyTypes: string[]; ingress: NetworkRule[] };
}

export const Ingresses = defineKind<Ingress>("networking.k8s.io/v1", "Ingress", "ingresses");
export const NetworkPolicies = defineKind<NetworkPolicy>("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
