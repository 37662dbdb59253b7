import { defineKind } from "../../../kube/kind.js";
import type { KubeObject } from "../../../kube/objects.js";
import type { Rule } from "./proxy.js";

interface IngressPath {
  path?: string;
  backend: { service?: { name: string; port: { name?: string; number?: number } } };
}

interface Ingress extends KubeObject {
  spec?: { rules?: Array<{ host?: string; http?: { paths: IngressPath[] } }> };
  status?: { loadBalancer?: { ingress?: Array<{ ip: string }> } };
}

export const Ingresses = defineKind<Ingress>("networking.k8s.io/v1", "Ingress", "ingresses");

/** As ingress-nginx reads it, which serves every host over both HTTP and HTTPS. */
export function ingressRules({ metadata: { namespace = "", annotations }, spec }: Ingress): Rule[] {
  const https = annotations?.["nginx.ingress.kubernetes.io/ssl-passthrough"] === "true" ? "passthrough" : "edge";
  return (spec?.rules ?? []).flatMap(({ host, http }) =>
    (http?.paths ?? []).flatMap(({ path = "/", backend: { service } }): Rule[] => {
      if (!host || !service) return [];
      const backend = { namespace, service: service.name, port: service.port.name ?? service.port.number };
      return [{ host, path, backend, https, http: "allow" }];
    }),
  );
}
