// Builds the object to write from a cluster's options and its queue. Pure.
import {
  AppWrappers,
  AppWrappersV1beta2,
  AUTO_MACHINE_TYPES,
  MACHINE_TYPES_LABEL,
  MARKET_ANNOTATION,
} from "../../api/appwrapper.js";
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { QUEUE_NAME_LABEL } from "../../api/kueue.js";
import type { ResourceList } from "../../api/pod.js";
import { podTemplatesOf, RAY_CLUSTER_LABEL, type RayClusterSpec, RayClusters } from "../../api/ray.js";
import { type Kind, manifest } from "../../kube/kind.js";
import { isLabelValue } from "../../kube/names.js";
import type { KubeObject, Manifest, ObjectMeta } from "../../kube/objects.js";
import { parseQuantity } from "../../kube/quantity.js";
import { formatDuration } from "../../support/duration.js";
import { InvalidInputError } from "../../support/errors.js";
import { DEFAULT_IDLE_TIMEOUT_MS, idleTimeoutOf } from "../conventions.js";
import { AUTOSCALER_SIZE, clusterMarks, clusterSpec, type Placement, WRAPPER_TUNING_PREFIX } from "./cluster-spec.js";
import { withOwnToken } from "./own-token.js";
import { CLUSTER_SIZES, checkName, podGroups, type Sizes } from "./shape.js";
import type { RayClusterOptions, RayLaunch, RayVia } from "./types.js";

/** How a workload will start. */
export interface Queueing {
  readonly wrapper?: "v1beta1" | "v1beta2" | undefined;
  readonly queue?: string | undefined;
  /** The value of `dispatchPriority`'s class. */
  readonly priority?: number | undefined;
  /** The Secret for its token, where KubeRay would make none. */
  readonly tokenSecret?: string | undefined;
}

/** What to write, and what to tell the caller of it. */
export interface Plan {
  readonly kind: Kind;
  readonly object: Manifest;
  readonly launch: RayLaunch;
  /** The RayCluster or RayJob inside `object`, if that is a wrapper. */
  readonly held?: { readonly kind: Kind; readonly object: Manifest } | undefined;
}

export const MAX_CLUSTER_NAME = 53;
export const PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class";
/**
 * By default a v1beta2 wrapper deletes pods that are not running after five minutes, but a large image takes longer to
 * pull.
 */
const LONG_WARMUP = { [`${WRAPPER_TUNING_PREFIX}warmupGracePeriodDuration`]: "1h" };

export function planCluster(asked: RayClusterOptions, namespace: string | undefined, queueing: Queueing): Plan {
  const { name } = asked;
  checkName(name, MAX_CLUSTER_NAME);
  const buysMachines = asked.machineTypes && queueing.wrapper === "v1beta1";
  const idleTimeout = asked.idleTimeout ?? (buysMachines ? formatDuration(DEFAULT_IDLE_TIMEOUT_MS) : undefined);
  const options = { ...asked, idleTimeout };
  const { labels, annotations } = clusterMarks(options);
  const metadata = { name, namespace, labels: { ...labels, [RAY_CLUSTER_LABEL]: name }, annotations };
  const cluster = { metadata, spec: placedSpec(options, CLUSTER_SIZES, queueing) };
  const plan = planWorkload(RayClusters, cluster, cluster.spec, options, queueing);
  return { ...plan, launch: { ...plan.launch, idleTimeoutMs: idleTimeoutOf(cluster) } };
}

/** A cluster's spec, with its pods tied to the machine types that were asked for. */
export function placedSpec(options: RayClusterOptions, sizes: Sizes, queueing: Queueing): RayClusterSpec {
  const groups = podGroups(options, sizes);
  const types = machineTypesOf(options, groups.length);
  const placements = groups.map((_, index): Placement => {
    if (!types || types === AUTO_MACHINE_TYPES) return {};
    if (queueing.wrapper !== "v1beta1") return { nodeSelector: { [NODE_TYPE_LABEL]: types[index] ?? "" } };
    // This affinity is InstaScale's convention. The dispatcher rewrites it to select the machines that were bought.
    const matchExpressions = [{ key: options.name, operator: "In", values: [options.name] }];
    const required = { nodeSelectorTerms: [{ matchExpressions }] };
    return { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } } };
  });
  const spec = clusterSpec(options, groups, placements);
  // The market goes on the pod templates, because those are all that Kueue copies into its Workload.
  for (const template of options.market && queueing.queue ? podTemplatesOf(spec) : []) {
    const annotations = { ...template.metadata?.annotations, [MARKET_ANNOTATION]: options.market as string };
    template.metadata = { ...template.metadata, annotations };
  }
  return queueing.tokenSecret ? withOwnToken(spec, queueing.tokenSecret) : spec;
}

/** Queues or wraps a RayCluster or RayJob, whose pods `spec` describes. */
export function planWorkload<T extends KubeObject>(
  kind: Kind<T>,
  object: T,
  spec: RayClusterSpec,
  options: RayClusterOptions,
  queueing: Queueing,
): Plan {
  checkQueueing(options, queueing);
  const { name, namespace } = object.metadata;
  const queueLabels = {
    ...(queueing.queue && { [QUEUE_NAME_LABEL]: queueing.queue }),
    ...(options.priorityClass && { [PRIORITY_CLASS_LABEL]: options.priorityClass }),
  };
  const via: RayVia = queueing.wrapper ? "appwrapper" : queueing.queue ? "kueue" : "plain";
  const plan = <O extends KubeObject>(outer: Kind<O>, content: O): Plan => {
    const written = manifest(outer, content);
    const launch = { name, namespace: namespace ?? "", via, queue: queueing.queue, manifest: written };
    return { kind: outer, object: written, launch, held: queueing.wrapper && { kind, object: manifest(kind, object) } };
  };
  if (!queueing.wrapper) {
    const labels = { ...object.metadata.labels, ...queueLabels };
    return plan(kind, { ...object, metadata: { ...object.metadata, labels } });
  }

  const template = manifest(kind, object);
  const metadata: ObjectMeta = { name, namespace, labels: { ...options.labels, ...queueLabels } };
  if (queueing.wrapper === "v1beta2") {
    const annotations = { ...LONG_WARMUP, ...options.annotations };
    return plan(AppWrappersV1beta2, { metadata: { ...metadata, annotations }, spec: { components: [{ template }] } });
  }

  const groups = [{ ...spec.headGroupSpec, replicas: 1 }, ...(spec.workerGroupSpecs ?? [])];
  const custompodresources = groups.map(({ replicas = 1, template: pod }, index) => {
    const { requests = {}, limits = {} } = pod.spec.containers[0]?.resources ?? {};
    const whole = (amounts: ResourceList): ResourceList =>
      index === 0 && spec.enableInTreeAutoscaling ? withAutoscaler(amounts) : amounts;
    return { replicas, requests: whole(requests), limits: whole(limits) };
  });
  const types = machineTypesOf(options, groups.length);
  return plan(AppWrappers, {
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, ...(types && { [MACHINE_TYPES_LABEL]: joined(types) }) },
      ...(options.market && { annotations: { [MARKET_ANNOTATION]: options.market } }),
    },
    spec: {
      priority: queueing.priority,
      resources: { GenericItems: [{ replicas: 1, custompodresources, generictemplate: template }] },
    },
  });
}

/** KubeRay adds the autoscaler's container to the head's pod, so the head's machine must hold that too. */
function withAutoscaler(amounts: ResourceList): ResourceList {
  const total = (name: "cpu" | "memory"): number =>
    parseQuantity(amounts[name] ?? 0) + parseQuantity(AUTOSCALER_SIZE[name]);
  return { ...amounts, cpu: `${Math.round(total("cpu") * 1000)}m`, memory: String(Math.ceil(total("memory"))) };
}

function checkQueueing(options: RayClusterOptions, { wrapper, queue }: Queueing): void {
  if (options.enableAutoscaling && (wrapper === "v1beta2" || queue)) {
    const holder = queue ? `queue ${queue}` : "a v1beta2 AppWrapper";
    throw new InvalidInputError(`enableAutoscaling: ${holder} admits a cluster of one fixed size`, {
      hint: "Give a fixed number of workers, or start it outside any queue with --via plain.",
    });
  }
  if (options.market && !options.machineTypes && !queue)
    throw new InvalidInputError("market: applies only with machineTypes or a Kueue queue");
  if (options.priorityClass && !queue) throw new InvalidInputError("priorityClass needs a Kueue queue");
  if (options.dispatchPriority && wrapper !== "v1beta1") {
    throw new InvalidInputError("dispatchPriority needs a v1beta1 AppWrapper; with Kueue, use priorityClass");
  }
  if (isAuto(options) && wrapper !== "v1beta1" && !queue) {
    throw new InvalidInputError("machineTypes: auto needs a v1beta1 AppWrapper or a Kueue queue");
  }
}

function isAuto({ machineTypes }: RayClusterOptions): boolean {
  return String(machineTypes) === AUTO_MACHINE_TYPES;
}

/** One type for each group of pods. */
function machineTypesOf(options: RayClusterOptions, groups: number): string[] | "auto" | undefined {
  if (isAuto(options)) return AUTO_MACHINE_TYPES;
  if (!options.machineTypes) return undefined;
  const types = [...options.machineTypes];
  if (types.includes(AUTO_MACHINE_TYPES)) throw new InvalidInputError("machineTypes: auto must stand alone");
  if (types.length === 1) return Array.from({ length: groups }, () => types).flat();
  if (types.length === groups) return types;
  throw new InvalidInputError(
    `machineTypes: give 1 type for all pods, or ${groups} (the head's, then each worker group's), not ${types.length}`,
  );
}

function joined(types: readonly string[] | "auto"): string {
  const value = [types].flat().join("_");
  if (isLabelValue(value)) return value;
  throw new InvalidInputError(`machineTypes: "${value}" does not fit in the 63 characters of a label; try auto`);
}
