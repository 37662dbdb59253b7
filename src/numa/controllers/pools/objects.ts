// The DaemonSet and ConfigMap of one pool.
import type { ConfigMap } from "../../../api/core.js";
import type { TopologyManagerConfig } from "../../../api/machine-config.js";
import { OWNER_LABEL } from "../../../api/machine-grant.js";
import type { NumaResourcesOperator } from "../../../api/numa.js";
import type { PodSpec, Toleration, Volume } from "../../../api/pod.js";
import type { DaemonSet } from "../../../api/workloads.js";
import { toYaml } from "../../../support/documents.js";
import { digest } from "../../../support/json.js";
import { EXPORTER_CONFIG_DIRECTORY, READINESS_CONDITIONS } from "../../exporter/contract.js";
import { type Platform, verbosityFlag } from "../common.js";
import type { Pool } from "./resolve.js";

export const EXPORTER_LABELS = { name: "resource-topology" } as const;
export const POOL_LABEL = "nodegroup.nodetopology.openshift.io/machineconfigpool";
export const EXPORTER_ACCOUNT = "rte";

export const BUILT_IN_POLICY = { scc: "resource-topology-exporter-v2", type: "container_device_plugin_t" } as const;
const CUSTOM_POLICY = { scc: "resource-topology-exporter", type: "rte.process" } as const;

export interface Rendering {
  readonly resource: NumaResourcesOperator;
  readonly namespace: string;
  readonly platform: Platform;
  readonly image: string;
  readonly kubeletConfigFile?: string | undefined;
  readonly imagePullSecrets: PodSpec["imagePullSecrets"];
}

export function objectName(pool: string): string {
  return `numaresourcesoperator-${pool}`;
}

export function configMapFor(
  pool: Pool,
  { resource, namespace }: Rendering,
  kubelet: TopologyManagerConfig = {},
): ConfigMap {
  const config = {
    kubelet: {
      topologyManagerPolicy: kubelet.topologyManagerPolicy || "none",
      topologyManagerScope: kubelet.topologyManagerScope || "container",
      cpuManagerPolicyOptions: kubelet.cpuManagerPolicyOptions,
    },
    podExclude: resource.spec?.podExcludes?.map((pod) => ({
      namespacePattern: pod.namespace ?? "",
      namePattern: pod.name ?? "",
    })),
  };
  const labels = {
    "numaresourcesoperator.nodetopology.openshift.io/name": resource.metadata.name,
    [POOL_LABEL]: pool.name,
  };
  return { metadata: { name: objectName(pool.name), namespace, labels }, data: { "config.yaml": toYaml(config) } };
}

export function daemonSetFor(pool: Pool, rendering: Rendering, configMap: ConfigMap): DaemonSet {
  const policy = rendering.platform === "kubernetes" ? undefined : pool.customPolicy ? CUSTOM_POLICY : BUILT_IN_POLICY;
  const annotations = {
    "configmap.hash": digest(configMap.data),
    ...(policy && { "openshift.io/required-scc": policy.scc }),
  };
  return {
    metadata: { name: objectName(pool.name), namespace: rendering.namespace },
    spec: {
      selector: { matchLabels: EXPORTER_LABELS },
      updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: "25%" } },
      template: { metadata: { labels: EXPORTER_LABELS, annotations }, spec: podSpec(pool, rendering, policy?.type) },
    },
  };
}

function podSpec(pool: Pool, rendering: Rendering, seLinuxType: string | undefined): PodSpec {
  const { matchLabels, matchExpressions } = pool.nodes;
  const mounts: Array<[string, Volume]> = [
    ["/host-sys", { name: "host-sys", hostPath: { path: "/sys" } }],
    ["/host-podresources", { name: "host-podresources", hostPath: { path: "/var/lib/kubelet/pod-resources" } }],
    [
      EXPORTER_CONFIG_DIRECTORY,
      { name: "rte-config-volume", configMap: { name: objectName(pool.name), optional: true } },
    ],
  ];
  if (rendering.platform === "kubernetes") mounts.push(kubeletConfigMount(rendering));
  const downward = {
    NODE_NAME: "spec.nodeName",
    REFERENCE_NAMESPACE: "metadata.namespace",
    REFERENCE_POD_NAME: "metadata.name",
  };
  const onePerNode = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: EXPORTER_LABELS } };
  return {
    serviceAccountName: EXPORTER_ACCOUNT,
    imagePullSecrets: rendering.imagePullSecrets,
    priorityClassName: "system-node-critical",
    nodeSelector: matchLabels,
    affinity: {
      nodeAffinity: matchExpressions?.length
        ? { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } }
        : undefined,
      podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [onePerNode] },
    },
    tolerations: [...(pool.config.tolerations ?? [tolerate(GPU_TAINT)]), tolerate(OWNER_LABEL)],
    readinessGates: Object.values(READINESS_CONDITIONS).map((conditionType) => ({ conditionType })),
    containers: [
      {
        name: "resource-topology-exporter",
        image: rendering.image,
        args: argumentsFor(pool, rendering),
        env: Object.entries(downward).map(([name, fieldPath]) => ({ name, valueFrom: { fieldRef: { fieldPath } } })),
        // There is no memory limit, since the kubelet's replies on a large GPU host are large. There is no CPU request,
        // since even a small one would cost pinned pods a whole core.
        resources: { requests: { memory: "80Mi" } },
        // The kubelet's socket belongs to root.
        securityContext: {
          runAsUser: 0,
          runAsGroup: 0,
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ["ALL"] },
          seLinuxOptions: seLinuxType && { type: seLinuxType, level: "s0" },
        },
        volumeMounts: mounts.map(([mountPath, { name }]) => ({
          name,
          mountPath,
          readOnly: name === "host-podresources" ? undefined : true,
        })),
      },
    ],
    volumes: mounts.map(([, volume]) => volume),
  };
}

/** The taint that clouds put on GPU nodes. The exporter tolerates it, since their zones matter most. */
const GPU_TAINT = "nvidia.com/gpu";

function tolerate(key: string): Toleration {
  return { key, operator: "Exists" };
}

/** Annotation on an exporter's pod: its kubelet's policy, which the pod reads through the volume of this name. */
export const KUBELET_POLICY_ANNOTATION = "slipway.dev/kubelet-policy";
export const KUBELET_POLICY_VOLUME = "kubelet-policy";
const KUBELET_CONFIG = { directory: "/host-kubelet", file: "config.yaml" };
const KUBELET_CONFIG_PATH = `${KUBELET_CONFIG.directory}/${KUBELET_CONFIG.file}`;

function kubeletConfigMount({ kubeletConfigFile: path }: Rendering): [string, Volume] {
  if (path) return [KUBELET_CONFIG_PATH, { name: "host-kubelet-config", hostPath: { path } }];
  const fieldRef = { fieldPath: `metadata.annotations['${KUBELET_POLICY_ANNOTATION}']` };
  const downwardAPI = { items: [{ path: KUBELET_CONFIG.file, fieldRef }] };
  return [KUBELET_CONFIG.directory, { name: KUBELET_POLICY_VOLUME, downwardAPI }];
}

function argumentsFor({ config }: Pool, { resource, platform }: Rendering): string[] {
  const fingerprint = config.podsFingerprinting;
  const method = fingerprint === "Enabled" ? "all" : "with-exclusive-resources";
  return [
    "numa",
    "export",
    "--sysfs=/host-sys",
    "--podresources-socket=unix:///host-podresources/kubelet.sock",
    `--sleep-interval=${config.infoRefreshPeriod}`,
    `--refresh-mode=${config.infoRefreshMode}`,
    `--pods-fingerprint=${fingerprint !== "Disabled"}`,
    ...(fingerprint === "Disabled" ? [] : [`--pods-fingerprint-method=${method}`]),
    ...(config.infoRefreshPause === "Enabled" ? ["--no-publish"] : []),
    ...(platform === "kubernetes" ? [`--kubelet-config-file=${KUBELET_CONFIG_PATH}`] : []),
    verbosityFlag(resource.spec?.logLevel),
  ];
}
