import type { Ingress } from "../../../api/networking.js";
import type { Rule } from "./proxy.js";

/** As ingress-nginx reads it, which serves every host over both HTTP and HTTPS. */
export function ingressRules({ metadata: { namespace = "", annotations }, spec }: Ingress): Rule[] {
  const https = annotations?.["nginx.ingress.kubernetes.io/ssl-passthrough"] === "true" ? "passthrough" : "edge";
  const read = (Number(annotations?.["nginx.ingress.kubernetes.io/proxy-read-timeout"]) || 60) * 1000;
  const timeoutMs = { request: read, tunnel: https === "passthrough" ? 0 : read };
  return (spec.rules ?? []).flatMap(({ host, http }) =>
    (http?.paths ?? []).flatMap(({ path = "/", backend: { service } }): Rule[] => {
      if (!host || !service) return [];
      const backend = { namespace, service: service.name, port: service.port.name ?? service.port.number };
      return [{ host, path, backend, https, http: "allow", timeoutMs }];
    }),
  );
}
