import type { NetworkPeer, NetworkPolicy, NetworkRule } from "../../api/networking.js";
import { RAY_CLUSTER_LABEL, RAY_NODE_TYPE_LABEL, RAY_PORTS, type RayCluster } from "../../api/ray.js";
import type { LabelSelector } from "../../kube/selector.js";
import { childNames, dashboardAuthOf, OAUTH_PORT, usesTls } from "../conventions.js";
import { childMetadata, type Exposure } from "./exposure.js";
import type { RaySettings } from "./settings.js";

const OPENSHIFT_ROUTER = { namespaceSelector: { matchLabels: { "policy-group.network.openshift.io/ingress": "" } } };

/** Pure: who may open a connection to the head, and to the workers. */
export function networkPolicies(
  cluster: RayCluster,
  { dashboard: exposedBy }: Exposure,
  { kuberayNamespaces }: RaySettings,
  operatorNamespace: string,
): NetworkPolicy[] {
  const own = { [RAY_CLUSTER_LABEL]: cluster.metadata.name };
  const auth = dashboardAuthOf(cluster);
  const { dashboard, client, metrics } = RAY_PORTS;
  // Anyone can give a pod KubeRay's label, so for a dashboard with no token the namespace must match too.
  const kuberay = {
    podSelector: { matchLabels: { "app.kubernetes.io/component": "kuberay-operator" } },
    namespaceSelector: auth === "token" ? {} : namespaces(...kuberayNamespaces),
  };
  const isOpenToRouter = auth !== "oauth" && typeof exposedBy === "string";
  const scraping = allowing(
    [metrics],
    [{ namespaceSelector: namespaces("openshift-monitoring", "openshift-user-workload-monitoring") }],
  );
  const toHead = [
    allowing([dashboard, client], [{ podSelector: {} }, kuberay, { namespaceSelector: namespaces(operatorNamespace) }]),
    scraping,
    // The idle timeout reads the head's metrics when the dashboard does not answer.
    allowing([metrics], [{ namespaceSelector: namespaces(operatorNamespace) }]),
    ...(auth === "oauth" ? [allowing([OAUTH_PORT])] : []),
    ...(usesTls(cluster) ? [allowing([client])] : []),
    // Only OpenShift has a label for its router. Elsewhere we cannot tell the ingress controller from any other pod.
    ...(isOpenToRouter ? [allowing([dashboard], exposedBy === "Route" ? [OPENSHIFT_ROUTER] : undefined)] : []),
  ];
  const policy = (name: string, nodeType: string, rules: readonly NetworkRule[]): NetworkPolicy => ({
    metadata: childMetadata(cluster, name),
    spec: {
      podSelector: { matchLabels: { ...own, [RAY_NODE_TYPE_LABEL]: nodeType } },
      policyTypes: ["Ingress"],
      ingress: [{ from: [{ podSelector: { matchLabels: own } }] }, ...rules],
    },
  });
  const { headPolicy, workersPolicy } = childNames(cluster);
  return [policy(headPolicy, "head", toHead), policy(workersPolicy, "worker", [scraping])];
}

function allowing(ports: readonly number[], from?: NetworkPeer[]): NetworkRule {
  return { from, ports: ports.map((port) => ({ port, protocol: "TCP" })) };
}

function namespaces(...values: string[]): LabelSelector {
  return { matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "In", values }] };
}
