// From options to the groups of pods that they ask for, with defaults filled in and the rules between options checked.
import type { ResourceList, Toleration } from "../../api/pod.js";
import { fitName } from "../../kube/names.js";
import { parseQuantity, type Quantity } from "../../kube/quantity.js";
import { sum } from "../../support/collections.js";
import { InvalidInputError } from "../../support/errors.js";
import { didYouMean } from "../../support/nearest.js";
import type { RayClusterOptions, RayWorkerGroup } from "./types.js";

export interface PodGroup {
  readonly name: string;
  readonly replicas: number;
  readonly minReplicas: number;
  readonly maxReplicas: number;
  readonly requests: ResourceList;
  readonly limits: ResourceList;
  /** Amounts under Ray's names, such as `GPU`. */
  readonly rayResources: Readonly<Record<string, number>>;
  readonly tolerations: Toleration[] | undefined;
}

type Range = readonly [request: Quantity, limit: Quantity];

/** Default requests and limits. */
export type Sizes = Readonly<Record<"headCpu" | "headMemory" | "workerCpu" | "workerMemory", Range>>;

export const CLUSTER_SIZES: Sizes = {
  headCpu: [1, 2],
  headMemory: ["5G", "8G"],
  workerCpu: [1, 1],
  workerMemory: ["3G", "6G"],
};

export const NVIDIA_GPU = "nvidia.com/gpu";

const ACCELERATORS: Readonly<Record<string, string>> = {
  [NVIDIA_GPU]: "GPU",
  "intel.com/gpu": "GPU",
  "amd.com/gpu": "GPU",
  "aws.amazon.com/neuroncore": "neuron_cores",
  "google.com/tpu": "TPU",
  "habana.ai/gaudi": "HPU",
  "huawei.com/Ascend910": "NPU",
  "huawei.com/Ascend310": "NPU",
};

export function checkName(name: string | undefined, maxLength: number): asserts name is string {
  if (!name) throw new InvalidInputError("name: is required");
  if (name.length > maxLength) {
    throw new InvalidInputError(`name: has ${name.length} characters, and KubeRay allows at most ${maxLength}`);
  }
  if (!/^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(name)) {
    throw new InvalidInputError(`name: "${name}" must be lower-case letters, digits and hyphens, with a letter first`);
  }
}

export function defaultGroupName(clusterName: string): string {
  return fitName(`small-group-${clusterName}`);
}

/** The head, then each worker group. */
export function podGroups(options: RayClusterOptions, sizes: Sizes): [PodGroup, ...PodGroup[]] {
  const mapping = resourceMapping(options);
  const groups = options.workerGroups ?? [{ name: defaultGroupName(options.name) }];
  const repeated = groups.find(({ name }, index) => groups.findIndex((other) => other.name === name) < index);
  if (repeated) throw new InvalidInputError(`workerGroups: two groups are named "${repeated.name}"`);

  const head = { name: "head", replicas: 1, minReplicas: 1, maxReplicas: 1, ...podOf("head", options, sizes, mapping) };
  const workers = groups.map((group) => {
    const merged = { ...options, ...group };
    return { name: group.name, ...replicasOf(merged), ...podOf("worker", merged, sizes, mapping) };
  });
  return [head, ...workers];
}

function resourceMapping(options: RayClusterOptions): ReadonlyMap<string, string> {
  const { extendedResourceMapping: extra = {}, overwriteDefaultResourceMapping } = options;
  const redefined = Object.keys(ACCELERATORS).find((name) => name in extra && extra[name] !== ACCELERATORS[name]);
  if (redefined && !overwriteDefaultResourceMapping) {
    throw new InvalidInputError(
      `extendedResourceMapping: ${redefined} is built in; set overwriteDefaultResourceMapping to redefine it`,
    );
  }
  return new Map(Object.entries({ ...ACCELERATORS, ...extra }));
}

function replicasOf(
  group: RayClusterOptions & RayWorkerGroup,
): Pick<PodGroup, "replicas" | `${"min" | "max"}Replicas`> {
  const { enableAutoscaling, numWorkers, maxWorkers, minWorkers = enableAutoscaling ? 0 : undefined } = group;
  if (minWorkers !== undefined && maxWorkers !== undefined && maxWorkers < minWorkers) {
    throw new InvalidInputError(`maxWorkers: ${maxWorkers} is less than minWorkers, ${minWorkers}`);
  }
  if (!enableAutoscaling) {
    if ((minWorkers ?? maxWorkers) !== undefined) {
      throw new InvalidInputError("minWorkers and maxWorkers need enableAutoscaling; for a fixed size give numWorkers");
    }
    return { replicas: numWorkers ?? 1, minReplicas: numWorkers ?? 1, maxReplicas: numWorkers ?? 1 };
  }
  if (minWorkers === undefined || maxWorkers === undefined) {
    throw new InvalidInputError("enableAutoscaling needs maxWorkers (--max-workers)");
  }
  const replicas = Math.min(Math.max(numWorkers ?? 0, minWorkers), maxWorkers);
  return { replicas, minReplicas: minWorkers, maxReplicas: maxWorkers };
}

function podOf(
  role: "head" | "worker",
  options: RayClusterOptions,
  sizes: Sizes,
  mapping: ReadonlyMap<string, string>,
): Pick<PodGroup, "requests" | "limits" | "rayResources" | "tolerations"> {
  const gpus = options[`${role}Gpus`];
  const asked = { ...options[`${role}ExtendedResourceRequests`], ...(gpus !== undefined && { [NVIDIA_GPU]: gpus }) };
  const extended = Object.entries(asked).filter(([, amount]) => amount > 0);
  const rayResources: Record<string, number> = {};
  for (const [name, amount] of extended) {
    const rayName = mapping.get(name);
    if (!rayName) {
      const problem = `Ray has no name for "${name}"; add it to extendedResourceMapping.`;
      throw new InvalidInputError(`${role}ExtendedResourceRequests: ${problem}${didYouMean(name, mapping.keys())}`);
    }
    rayResources[rayName] = sum([rayResources[rayName] ?? 0, amount]);
  }
  const cpu = rangeOf(`${role}Cpu`, options, sizes);
  const memory = rangeOf(`${role}Memory`, options, sizes);
  return {
    requests: { cpu: cpu[0], memory: memory[0], ...Object.fromEntries(extended) },
    limits: { cpu: cpu[1], memory: memory[1], ...Object.fromEntries(extended) },
    rayResources,
    tolerations: options[`${role}Tolerations`]?.slice(),
  };
}

/** The request and the limit. A default moves to match the one that was given, so that giving either is enough. */
function rangeOf(size: keyof Sizes, options: RayClusterOptions, sizes: Sizes): Range {
  const [askedRequest, askedLimit] = [options[`${size}Requests`], options[`${size}Limits`]];
  const [request, limit] = [askedRequest ?? sizes[size][0], askedLimit ?? sizes[size][1]];
  if (parseQuantity(request) <= parseQuantity(limit)) return [request, limit];
  if (askedLimit === undefined) return [request, request];
  if (askedRequest === undefined) return [limit, limit];
  throw new InvalidInputError(`${size}Requests: ${request} is more than ${size}Limits, ${limit}`);
}
