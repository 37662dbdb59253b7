// Whether a pod can be aligned with a node's NUMA zones, as the kubelet's topology manager demands.
import type { JsonObject } from "../support/json.js";
import { type Amounts, addTo, extendedResources, formatAmount, withoutZeros } from "./amounts.js";
import { asObjects } from "./fields.js";
import { declaredResources, podResources } from "./pod-request.js";
import { SINGLE_NUMA_NODE, type Topology } from "./topology.js";

interface Request {
  readonly name: string;
  readonly amounts: Amounts;
}

/** A pod, as alignment sees it. */
export interface PodShape {
  /** Only such a pod gets CPUs and memory of its own. Any pod gets devices. */
  readonly guaranteed: boolean;
  /** Init containers that end before the others start. */
  readonly init: readonly Request[];
  /** Sidecars, then the main containers. */
  readonly running: readonly Request[];
  readonly whole: Amounts;
}

export interface Claim {
  /** Index into the topology's zones. */
  readonly zone: number;
  readonly amounts: Amounts;
}

export type Alignment = { readonly claims: readonly Claim[] } | { readonly misfit: string };

export function shapeOfPod(spec: JsonObject): PodShape {
  const containersIn = (key: string): Array<Request & { guaranteed: boolean; sidecar: boolean }> =>
    asObjects(spec[key], `spec.${key}`).map((container, index) => {
      const { requests, limits } = declaredResources(container.resources, `spec.${key}[${index}].resources`);
      return {
        name: String(container.name ?? index),
        amounts: withoutZeros(requests),
        guaranteed: ["cpu", "memory"].every((name) => limits[name] && limits[name] === requests[name]),
        sidecar: container.restartPolicy === "Always",
      };
    });
  const [init, main] = [containersIn("initContainers"), containersIn("containers")];
  const { pods: _slot, ...whole } = podResources(spec).requests;
  return {
    guaranteed: [...init, ...main].every(({ guaranteed }) => guaranteed),
    init: init.filter(({ sidecar }) => !sidecar),
    running: [...init.filter(({ sidecar }) => sidecar), ...main],
    whole,
  };
}

export function isCompute(resource: string): boolean {
  return resource === "cpu" || resource === "memory" || resource.startsWith("hugepages-");
}

/**
 * What the pod would take from which zones, or why it cannot. `free` is each zone's room.
 *
 * The topology-aware scheduler refuses a pod whose CPU or memory no zone offers. The kubelet just does not align
 * them, and `kubeletOnly` asks for its view.
 */
export function alignPod(pod: PodShape, topology: Topology, free: readonly Amounts[], kubeletOnly = false): Alignment {
  const isBestEffort = !pod.whole.cpu && !pod.whole.memory && extendedResources(pod.whole).length === 0;
  if (topology.policy !== SINGLE_NUMA_NODE || isBestEffort) return { claims: [] };

  const counts = (resource: string): boolean => {
    if (!isCompute(resource)) return topology.zones.some(({ available }) => resource in available);
    return !kubeletOnly || (pod.guaranteed && topology.zones.some(({ allocatable }) => allocatable[resource]));
  };
  const room = free.map((zone) => ({ ...zone }));
  const claims: Claim[] = [];
  const requests = topology.scope === "pod" ? [{ name: "", amounts: pod.whole }] : [...pod.init, ...pod.running];

  for (const request of requests) {
    // What a pod does not get for itself need only be offered.
    const wanted = Object.entries(request.amounts)
      .filter(([resource]) => counts(resource))
      .map(([resource, amount]) => [resource, pod.guaranteed || !isCompute(resource) ? amount : 0] as const);
    if (wanted.length === 0) continue;
    const lacking = (zone: Amounts): string | undefined =>
      wanted.find(([resource, amount]) => !(resource in zone) || Math.max(0, zone[resource] ?? 0) < amount)?.[0];
    const zone = room.findIndex((candidate) => lacking(candidate) === undefined);
    const chosen = room[zone];
    if (!chosen) {
      const reasons = room.map((candidate, index) => {
        const resource = lacking(candidate) ?? "";
        const figures = `${formatAmount(candidate[resource] ?? 0)} ${resource} free of ${formatAmount(request.amounts[resource] ?? 0)} wanted`;
        return `${topology.zones[index]?.name} has ${resource in candidate ? figures : `no ${resource}`}`;
      });
      return {
        misfit: `cannot align ${request.name ? `container ${request.name}` : "pod"}: ${reasons.join(", ") || "there are no zones"}`,
      };
    }
    if (pod.init.includes(request)) continue;
    const amounts = withoutZeros(Object.fromEntries(wanted));
    addTo(chosen, amounts, -1);
    claims.push({ zone, amounts });
  }
  return { claims };
}
