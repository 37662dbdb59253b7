import { readFile } from "node:fs/promises";
import { ConfigMaps } from "../../api/core.js";
import { defineKind, manifest } from "../../kube/kind.js";
import type { KubeObject, Manifest } from "../../kube/objects.js";
import { readDocument } from "../../support/documents.js";
import { packagePath } from "../../support/package.js";
import type { Values } from "./values.js";
import { PART_OF } from "./workload.js";

type Specified = KubeObject & { spec: unknown };
const ServiceMonitors = defineKind<Specified>("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors");
const PrometheusRules = defineKind<Specified>("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules");

/** For the Prometheus operator, and for Grafana's dashboard sidecar. */
export async function monitoringObjects(
  namespace: string,
  { monitoring: { enabled, labels } }: Values,
): Promise<Manifest[]> {
  if (!enabled) return [];
  const file = (name: string): string => packagePath("charts", "slipway", "files", name);
  const metadata = { name: "slipway", namespace, labels };
  // Without honorLabels, a metric's own namespace label would be renamed in favour of the operator's.
  const endpoints = [{ port: "metrics", honorLabels: true }];
  return [
    manifest(ServiceMonitors, { metadata, spec: { selector: { matchLabels: PART_OF }, endpoints } }),
    manifest(PrometheusRules, { metadata, spec: await readDocument(file("alerts.yaml")) }),
    manifest(ConfigMaps, {
      metadata: { name: "slipway-dashboard", namespace, labels: { grafana_dashboard: "1" } },
      data: { "slipway.json": await readFile(file("dashboard.json"), "utf8") },
    }),
  ];
}
