// Whether a pod can be aligned with a node's NUMA zones, as the kubelet's topology manager demands.
import { sum } from "../support/collections.js";
import type { JsonObject } from "../support/json.js";
import { type Amounts, addTo, extendedResources, formatAmount, UNIT, withoutZeros } from "./amounts.js";
import { asObjects } from "./fields.js";
import { declaredResources, podResources } from "./pod-request.js";
import { RESTRICTED, SINGLE_NUMA_NODE, type Topology } from "./topology.js";

const MAX_REASONS = 8;

interface Request {
  readonly name: string;
  readonly amounts: Amounts;
}

/** A pod, as alignment sees it. */
export interface PodShape {
  /** Whether the pod is Guaranteed. Only then does it get CPUs and memory of its own, while any pod gets devices. */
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

export type Alignment = { readonly claims: readonly Claim[] } | { readonly refusal: string };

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

type Wanted = ReadonlyArray<readonly [resource: string, amount: number]>;

/** A container with a fraction of a CPU runs in the shared pool, and gets none of its own. */
function exclusiveCpu({ amounts: { cpu = 0 } }: Request): number {
  return cpu % UNIT === 0 ? cpu : 0;
}

/**
 * What the pod would take from which zones, or why it cannot. `free` is each zone's room.
 *
 * Under `single-numa-node` the topology-aware scheduler is stricter than the kubelet: it refuses CPU or memory that no
 * zone offers, and counts fractions of CPUs. `kubeletOnly` asks for the kubelet's view.
 */
export function alignPod(pod: PodShape, topology: Topology, free: readonly Amounts[], kubeletOnly = false): Alignment {
  const { policy, zones, cpuMultiple } = topology;
  const containers = [...pod.init, ...pod.running];
  const uneven = pod.guaranteed && containers.find((request) => exclusiveCpu(request) % (cpuMultiple * UNIT) !== 0);
  if (uneven) {
    return {
      refusal: `cannot align container ${uneven.name}: the node gives out only whole cores, so its CPUs must be a multiple of ${cpuMultiple}`,
    };
  }
  const isBestEffort = !pod.whole.cpu && !pod.whole.memory && extendedResources(pod.whole).length === 0;
  if ((policy !== SINGLE_NUMA_NODE && policy !== RESTRICTED) || isBestEffort) return { claims: [] };

  const asKubelet = kubeletOnly || policy === RESTRICTED;
  const whole: Request = { name: "", amounts: pod.whole };
  const ownCpu = (request: Request): number =>
    request === whole
      ? Math.max(sum(pod.running.map(exclusiveCpu)), ...pod.init.map(exclusiveCpu))
      : exclusiveCpu(request);
  const wantedBy = (request: Request): Wanted =>
    Object.entries(request.amounts).flatMap(([resource, amount]): Wanted => {
      if (!isCompute(resource)) return zones.some(({ available }) => resource in available) ? [[resource, amount]] : [];
      // The topology-aware scheduler only requires that a zone offers a resource that the pod does not get exclusively.
      if (!asKubelet) return [[resource, pod.guaranteed ? amount : 0]];
      const own = resource === "cpu" ? ownCpu(request) : amount;
      return pod.guaranteed && own > 0 && zones.some(({ allocatable }) => allocatable[resource])
        ? [[resource, own]]
        : [];
    });

  const room = free.map((zone) => ({ ...zone }));
  // CPUs and devices of an ended init container go to the next container, which must therefore be in their zones.
  const reusable = free.map((): Record<string, number> => ({}));
  const claims: Claim[] = [];
  for (const request of topology.scope === "pod" ? [whole] : containers) {
    const wanted = wantedBy(request);
    if (wanted.length === 0) continue;
    const binding = wanted
      .filter(([name]) => (name === "cpu" ? pod.guaranteed && ownCpu(request) > 0 : !isCompute(name)))
      .map(([name]) => name);
    const bound = reusable.flatMap((zone, index) => (binding.some((name) => (zone[name] ?? 0) > 0) ? index : []));
    const chosen = chooseZones(wanted, topology, room, bound, request);
    if (typeof chosen === "string")
      return { refusal: `cannot align ${request.name ? `container ${request.name}` : "pod"}: ${chosen}` };

    const left = Object.fromEntries(wanted);
    for (const zone of chosen) {
      const [available = {}, kept = {}] = [room[zone], reusable[zone]];
      const amounts = withoutZeros(
        Object.fromEntries(
          wanted.map(([name]) => [name, Math.min(left[name] ?? 0, Math.max(0, available[name] ?? 0))]),
        ),
      );
      addTo(left, amounts, -1);
      const isInit = pod.init.includes(request);
      for (const name of binding) {
        const [before, taken] = [kept[name] ?? 0, amounts[name] ?? 0];
        kept[name] = isInit ? Math.max(before, taken) : before - taken;
      }
      if (isInit) continue;
      addTo(available, amounts, -1);
      claims.push({ zone, amounts });
    }
  }
  return { claims };
}

/** The first set of zones that the kubelet would admit and that includes `bound`, or why there is none. */
function chooseZones(
  wanted: Wanted,
  { policy, zones }: Topology,
  room: readonly Amounts[],
  bound: readonly number[],
  { amounts }: Request,
): readonly number[] | string {
  if (zones.length === 0) return "there are no zones";
  const widths = wanted.map(([resource, amount]) => (policy === RESTRICTED ? fewestZones(zones, resource, amount) : 1));
  const [width = 1] = widths;
  if (widths.some((other) => other !== width)) {
    const needs = wanted.map(([resource], index) => `${resource} in ${widths[index]}`).join(", ");
    return `the restricted policy needs every resource in the same number of zones, but has ${needs}`;
  }
  const reasons: string[] = [];
  for (const set of setsOf(width, zones.length)) {
    if (!bound.every((zone) => set.includes(zone))) continue;
    const total = (resource: string): number => sum(set.map((zone) => Math.max(0, room[zone]?.[resource] ?? 0)));
    const isListed = (resource: string): boolean => set.some((zone) => resource in (room[zone] ?? {}));
    const [short] = wanted.find(([resource, amount]) => !isListed(resource) || total(resource) < amount) ?? [];
    if (short === undefined) return set;
    const figures = `${formatAmount(total(short))} ${short} free of ${formatAmount(amounts[short] ?? 0)} wanted`;
    if (reasons.length < MAX_REASONS)
      reasons.push(
        `${set.map((zone) => zones[zone]?.name).join("+")} has ${isListed(short) ? figures : `no ${short}`}`,
      );
  }
  if (bound.length > 0)
    reasons.push(`an init container binds it to ${bound.map((zone) => zones[zone]?.name).join("+")}`);
  return reasons.join(", ");
}

/**
 * The fewest zones that could hold the amount on an empty node. The kubelet counts reserved CPUs and unhealthy devices
 * here, but not reserved memory.
 */
function fewestZones(zones: Topology["zones"], resource: string, amount: number): number {
  const side = isCompute(resource) && resource !== "cpu" ? "allocatable" : "capacity";
  const sizes = zones.map((zone) => zone[side][resource] ?? 0).sort((a, b) => b - a);
  return sizes.findIndex((_, index) => sum(sizes.slice(0, index + 1)) >= amount) + 1 || zones.length;
}

/** Each set of `size` numbers below `limit`, in the kubelet's order: that of their bit masks. */
function* setsOf(size: number, limit: number): Generator<number[]> {
  if (size === 0) return yield [];
  for (let last = size - 1; last < limit; last++) for (const rest of setsOf(size - 1, last)) yield [...rest, last];
}
