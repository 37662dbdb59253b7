// The topology-aware scheduler. Its image supplies the plugin.
import type { ConfigMap } from "../../../api/core.js";
import type { NumaResourcesScheduler } from "../../../api/numa.js";
import type { PodSpec } from "../../../api/pod.js";
import type { Deployment } from "../../../api/workloads.js";
import { toYaml } from "../../../support/documents.js";
import { parseDuration } from "../../../support/duration.js";
import { InvalidInputError } from "../../../support/errors.js";
import { digest } from "../../../support/json.js";
import { type Platform, verbosityFlag } from "../common.js";

export const SCHEDULER = "secondary-scheduler";
export const SCHEDULER_LEASE = "numa-scheduler-leader";
const CONFIG_MAP = "topo-aware-scheduler-config";
const PLUGIN = "NodeResourceTopologyMatch";
const HIGHLY_AVAILABLE = 3;

type Spec = NonNullable<NumaResourcesScheduler["spec"]>;

export interface Cluster {
  readonly platform: Platform;
  readonly nodes: ReadonlyArray<{ readonly controlPlane: boolean; readonly worker: boolean }>;
}

/** The scheduler's spec with all defaults filled in. */
export interface Scheduler extends Spec {
  readonly schedulerName: string;
  readonly replicas: number;
  readonly resyncSeconds: number;
  readonly schedulerInformer: "Shared" | "Dedicated";
}

export function resolveScheduler(spec: Spec | undefined, { platform, nodes }: Cluster): Scheduler {
  if (!spec?.imageSpec) throw new InvalidInputError("spec.imageSpec is required");
  const resyncMs = parseDuration(spec.cacheResyncPeriod ?? "5s") ?? -1;
  if (resyncMs < 0)
    throw new InvalidInputError(`spec.cacheResyncPeriod "${spec.cacheResyncPeriod}" is not a duration such as 5s`);

  const hosts =
    nodes.filter((node) => (platform === "hypershift" ? node.worker : node.controlPlane)).length || nodes.length;
  if (spec.replicas !== undefined && spec.replicas > hosts)
    throw new InvalidInputError(`spec.replicas is ${spec.replicas}, but there are only ${hosts} nodes for them`);
  return {
    ...spec,
    schedulerName: spec.schedulerName || "topo-aware-scheduler",
    replicas: spec.replicas ?? (hosts >= HIGHLY_AVAILABLE ? HIGHLY_AVAILABLE : 1),
    resyncSeconds: Math.round(resyncMs / 1000),
    // A dedicated informer counts ended pods, which the exporter does not, so their fingerprints would never agree.
    schedulerInformer: spec.schedulerInformer ?? "Shared",
  };
}

export function schedulerConfig(scheduler: Scheduler, namespace: string): ConfigMap {
  const {
    schedulerName,
    replicas,
    resyncSeconds,
    cacheResyncDetection,
    schedulerInformer,
    scoringStrategy,
    preemptionMode,
  } = scheduler;
  const apiVersion = "kubescheduler.config.k8s.io/v1";
  const args = {
    apiVersion,
    kind: `${PLUGIN}Args`,
    cacheResyncPeriodSeconds: resyncSeconds,
    cache: {
      foreignPodsDetect: cacheResyncDetection === "Aggressive" ? "All" : "OnlyExclusiveResources",
      informerMode: schedulerInformer,
      resyncMethod: "Autodetect",
    },
    scoringStrategy: { type: "LeastAllocated", ...scoringStrategy },
    preemptionMode: preemptionMode === "Enabled" ? preemptionMode : undefined,
  };
  const config = {
    apiVersion,
    kind: "KubeSchedulerConfiguration",
    leaderElection: {
      leaderElect: replicas > 1,
      ...(replicas > 1 && { resourceName: SCHEDULER_LEASE, resourceNamespace: namespace }),
    },
    profiles: [
      {
        schedulerName,
        plugins: { multiPoint: { enabled: [{ name: PLUGIN }], disabled: [{ name: "DynamicResources" }] } },
        pluginConfig: [{ name: PLUGIN, args }],
      },
    ],
  };
  return { metadata: { name: CONFIG_MAP, namespace }, data: { "config.yaml": toYaml(config) } };
}

/**
 * The plugin fills its cache of topologies once, as it starts, and lets any pod onto a node that it does not know. So
 * its pods carry the time of the newest topology under this annotation, and a new node restarts them.
 */
export const NEWEST_TOPOLOGY = "slipway.dev/newest-topology";

export function schedulerDeployment(
  { imageSpec, replicas, resyncSeconds, logLevel, cacheResyncDebug }: Scheduler,
  config: ConfigMap,
  imagePullSecrets: PodSpec["imagePullSecrets"],
  newestTopology: string | undefined,
): Deployment {
  const restarts = resyncSeconds > 0 && newestTopology ? { [NEWEST_TOPOLOGY]: newestTopology } : undefined;
  const labels = { app: SCHEDULER };
  const dumps = cacheResyncDebug !== "Disabled";
  const apart = {
    weight: 100,
    podAffinityTerm: { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: labels } },
  };
  return {
    metadata: { name: SCHEDULER, namespace: config.metadata.namespace, labels },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      // A single replica holds no Lease, so the old pod must stop before the new one starts.
      strategy: { type: replicas > 1 ? "RollingUpdate" : "Recreate" },
      template: {
        metadata: { labels, annotations: { "configmap.hash": digest(config.data), ...restarts } },
        spec: {
          serviceAccountName: SCHEDULER,
          imagePullSecrets,
          affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [apart] } },
          tolerations: ["control-plane", "master"].map((role) => ({
            key: `node-role.kubernetes.io/${role}`,
            operator: "Exists",
            effect: "NoSchedule",
          })),
          containers: [
            {
              name: SCHEDULER,
              image: imageSpec,
              command: ["/bin/kube-scheduler"],
              args: ["--config=/etc/kubernetes/config.yaml", verbosityFlag(logLevel)],
              env: dumps ? [{ name: "PFP_STATUS_DUMP", value: "/run/pfpstatus" }] : [],
              resources: { requests: { cpu: "150m", memory: "500Mi" } },
              securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
              volumeMounts: [
                { name: "config", mountPath: "/etc/kubernetes" },
                ...(dumps ? [{ name: "pfpstatus", mountPath: "/run/pfpstatus" }] : []),
              ],
            },
          ],
          volumes: [
            { name: "config", configMap: { name: CONFIG_MAP } },
            ...(dumps ? [{ name: "pfpstatus", emptyDir: {} }] : []),
          ],
        },
      },
    },
  };
}
