import { readFile } from "node:fs/promises";
import { ConfigMaps, Secrets, ServiceAccounts } from "../../api/core.js";
import { ClusterRoleBindings } from "../../api/rbac.js";
import { defineKind, manifest } from "../../kube/kind.js";
import type { KubeObject, Manifest } from "../../kube/objects.js";
import { readDocument } from "../../support/documents.js";
import { packagePath } from "../../support/package.js";
import type { Instance } from "../instance.js";
import { METRICS_READER } from "./rbac.js";
import type { Values } from "./values.js";
import { PART_OF } from "./workload.js";

type Specified = KubeObject & { spec: unknown };
const ServiceMonitors = defineKind<Specified>("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors");
const PrometheusRules = defineKind<Specified>("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules");

/** For the Prometheus operator, and for Grafana's dashboard sidecar. */
export async function monitoringObjects(
  namespace: string,
  instances: readonly Instance[],
  { monitoring: { enabled, labels } }: Values,
): Promise<Manifest[]> {
  if (!enabled) return [];
  const file = (name: string): string => packagePath("charts", "slipway", "files", name);
  const metadata = { name: "slipway", namespace, labels };
  const reader = { name: METRICS_READER, namespace };
  const monitor = ({ name, certificateSecret }: Instance): Manifest => {
    const endpoint = {
      port: "metrics",
      scheme: "https",
      // Without it, a metric's own namespace label would be renamed in favour of the operator's.
      honorLabels: true,
      // A Secret and not Prometheus's own token file, which OpenShift's monitoring of user workloads refuses.
      authorization: { credentials: { name: reader.name, key: "token" } },
      tlsConfig: { serverName: `${name}.${namespace}.svc`, ca: { secret: { name: certificateSecret, key: "ca.crt" } } },
    };
    const selector = { matchLabels: { "app.kubernetes.io/name": name, ...PART_OF } };
    return manifest(ServiceMonitors, { metadata: { ...metadata, name }, spec: { selector, endpoints: [endpoint] } });
  };
  return [
    manifest(ServiceAccounts, { metadata: reader }),
    manifest(Secrets, {
      metadata: { ...reader, annotations: { "kubernetes.io/service-account.name": reader.name } },
      type: "kubernetes.io/service-account-token",
    }),
    manifest(ClusterRoleBindings, {
      metadata: { name: reader.name },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: METRICS_READER },
      subjects: [{ kind: "ServiceAccount", ...reader }],
    }),
    ...instances.map(monitor),
    manifest(PrometheusRules, { metadata, spec: await readDocument(file("alerts.yaml")) }),
    manifest(ConfigMaps, {
      metadata: { name: "slipway-dashboard", namespace, labels: { grafana_dashboard: "1" } },
      data: { "slipway.json": await readFile(file("dashboard.json"), "utf8") },
    }),
  ];
}
