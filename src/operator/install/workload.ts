// The operator's Deployment. charts/slipway/templates/workload.yaml is the same for Helm, and a test checks that they
// agree.
import { ConfigMaps, Services } from "../../api/core.js";
import type { EnvVar, PodSpec } from "../../api/pod.js";
import { ResourceQuotas } from "../../api/quota.js";
import { Deployments } from "../../api/workloads.js";
import { defineKind, manifest } from "../../kube/kind.js";
import type { KubeObject, Manifest } from "../../kube/objects.js";
import { toYaml } from "../../support/documents.js";
import { valueAt } from "../../support/json.js";
import type { Instance } from "../instance.js";
import type { Values } from "./values.js";

const DisruptionBudgets = defineKind<KubeObject & { spec: object }>(
  "policy/v1",
  "PodDisruptionBudget",
  "poddisruptionbudgets",
);

export const PART_OF = { "app.kubernetes.io/part-of": "slipway" } as const;

export const SETTINGS_NAME = "slipway-settings";
export const SETTINGS_FILE = "settings.yaml";
/**
 * The operator reads these settings only when it starts. Their values go in the pod template, so that a change restarts
 * the pods.
 */
export const RESTART_SETTINGS = [
  "capacity.autoscaler",
  "capacity.karpenter",
  "capacity.provisioningRequests",
  "leaderElection.enabled",
  "leaderElection.leaseDuration",
  "leaderElection.renewDeadline",
  "leaderElection.retryPeriod",
  "shutdownTimeout",
  "webhook.certificateLifetime",
];

/** GKE admits the operator's and the exporter's priority classes only in a namespace that has a quota for them. */
export function priorityQuota(namespace: string): Manifest {
  const values = ["system-cluster-critical", "system-node-critical"];
  const scopeSelector = { matchExpressions: [{ scopeName: "PriorityClass", operator: "In", values }] };
  return manifest(ResourceQuotas, {
    metadata: { name: "slipway-critical-pods", namespace },
    spec: { hard: { pods: "1M" }, scopeSelector },
  });
}

export function settingsObject(namespace: string, { settings }: Values): Manifest {
  return manifest(ConfigMaps, {
    metadata: { name: SETTINGS_NAME, namespace },
    data: { [SETTINGS_FILE]: toYaml(settings) },
  });
}

/** The Deployment of an instance, with its Service and disruption budget. */
export function workloadObjects(instance: Instance, values: Values): Manifest[] {
  const { name, namespace } = instance;
  const matchLabels = { "app.kubernetes.io/name": name };
  const metadata = { name, namespace, labels: matchLabels };
  const fixed = RESTART_SETTINGS.flatMap((path) => {
    const value = valueAt(values.settings, path.split("."));
    return (value ?? undefined) === undefined ? [] : `${path}=${value}`;
  });
  const template = {
    metadata: {
      labels: { ...matchLabels, ...PART_OF },
      annotations: { "slipway.dev/restart-settings": fixed.join(" ") },
    },
    spec: podSpec(instance, values, matchLabels),
  };
  const ports = [
    { name: "webhooks", port: 443, targetPort: "webhooks" },
    { name: "metrics", port: 8080, targetPort: "metrics" },
  ];
  const budget = { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: { matchLabels } };
  // With hostNetwork, a new pod may need the ports of an old one, so the old one may stop first.
  const rollingUpdate = { maxSurge: 1, maxUnavailable: values.hostNetwork ? 1 : 0 };
  return [
    manifest(Services, { metadata, spec: { selector: matchLabels, ports } }),
    manifest(Deployments, {
      metadata,
      spec: { replicas: values.replicas, selector: { matchLabels }, strategy: { rollingUpdate }, template },
    }),
    ...(values.replicas > 1 ? [manifest(DisruptionBudgets, { metadata, spec: budget })] : []),
  ];
}

function podSpec({ name, parts }: Instance, values: Values, matchLabels: object): PodSpec {
  const { trustedCa, hostNetwork } = values;
  const apart = {
    weight: 100,
    podAffinityTerm: { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels } },
  };
  const mounts = [
    {
      mountPath: "/etc/slipway",
      readOnly: true,
      volume: { name: "settings", configMap: { name: SETTINGS_NAME } },
    },
    { mountPath: "/tmp", readOnly: false, volume: { name: "scratch", emptyDir: { sizeLimit: "2Gi" } } },
    ...(trustedCa.configMap
      ? [
          {
            mountPath: "/etc/slipway-ca",
            readOnly: true,
            volume: { name: "trusted-ca", configMap: { name: trustedCa.configMap } },
          },
        ]
      : []),
  ];
  return {
    serviceAccountName: name,
    // No uid is named: the image has one, and OpenShift's restricted SCC assigns its own.
    securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
    terminationGracePeriodSeconds: 40,
    affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [apart] } },
    nodeSelector: values.nodeSelector,
    tolerations: values.tolerations,
    priorityClassName: values.priorityClassName,
    imagePullSecrets: values.imagePullSecrets.map((secret) => ({ name: secret })),
    ...(hostNetwork && { hostNetwork, dnsPolicy: "ClusterFirstWithHostNet" }),
    containers: [
      {
        name: "operator",
        image: values.image,
        args: [
          "operator",
          `--config=/etc/slipway/${SETTINGS_FILE}`,
          `--parts=${parts.map(({ part }) => part.name).sort()}`,
        ],
        env: environment(values),
        ports: [
          { name: "metrics", containerPort: 8080 },
          { name: "probes", containerPort: 8081 },
          { name: "webhooks", containerPort: 9443 },
        ],
        startupProbe: { httpGet: { path: "/healthz", port: "probes" }, periodSeconds: 1, failureThreshold: 120 },
        livenessProbe: { httpGet: { path: "/healthz", port: "probes" }, periodSeconds: 20, timeoutSeconds: 5 },
        readinessProbe: { httpGet: { path: "/readyz", port: "probes" }, periodSeconds: 5, timeoutSeconds: 5 },
        // The pod waits before it stops, because webhook calls keep coming until the API servers see that it has left
        // the Service.
        lifecycle: { preStop: { sleep: { seconds: 5 } } },
        resources: values.resources,
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ["ALL"] },
        },
        volumeMounts: mounts.map(({ volume, mountPath, readOnly }) => ({ name: volume.name, mountPath, readOnly })),
      },
    ],
    volumes: mounts.map(({ volume }) => volume),
  };
}

function environment({ image, imagePullSecrets, proxy, trustedCa }: Values): EnvVar[] {
  const inCluster = ["$(KUBERNETES_SERVICE_HOST)", ".svc", ".cluster.local"];
  const variables = {
    SLIPWAY_IMAGE: image,
    SLIPWAY_IMAGE_PULL_SECRETS: imagePullSecrets.join(),
    HTTPS_PROXY: proxy.httpsProxy,
    HTTP_PROXY: proxy.httpProxy,
    NO_PROXY: (proxy.httpsProxy || proxy.httpProxy) && [...inCluster, proxy.noProxy].filter(Boolean).join(),
    NODE_EXTRA_CA_CERTS: trustedCa.configMap && `/etc/slipway-ca/${trustedCa.key}`,
  };
  return Object.entries(variables).flatMap(([name, value]) => (value ? [{ name, value }] : []));
}
