// Each NUMA zone's free room is stored among the node's own resources, under keys that no real resource can have. The
// code that takes and returns room on a node then works for zones too.
import type { Pod } from "../api/pod.js";
import { formatQuantity, parseMilli } from "../kube/quantity.js";
import { sum } from "../support/collections.js";
import type { JsonObject } from "../support/json.js";
import { type Amounts, addTo, UNIT } from "./amounts.js";
import type { PodGroup } from "./demand.js";
import type { NodeFacts, NodeRoom } from "./node-fit.js";
import { alignPod, isCompute, type PodShape, shapeOfPod } from "./numa-fit.js";
import { decidesAdmission, type Topology } from "./topology.js";

const keyFor = (zone: number, resource: string): string => `${zone} ${resource}`;

/** A pod on a node. */
export interface Resident {
  readonly requests: Amounts;
  /** Set for a Guaranteed pod: the CPUs that it has to itself. */
  readonly exclusiveCpu?: number | undefined;
}

export function exclusiveCpuOf({ spec, status }: Pod): number | undefined {
  if (status?.qosClass !== "Guaranteed") return undefined;
  const running = [
    ...(spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === "Always"),
    ...spec.containers,
  ];
  const cpus = running.map(({ resources }) => parseMilli(resources?.requests?.cpu ?? 0));
  return sum(cpus.filter((cpu) => cpu % UNIT === 0));
}

/**
 * The node with its zones, if they decide admission. A topology is one scan behind the pods. Resources that pods hold
 * but that it does not report yet could be in any zone, so they are subtracted from each.
 */
export function withZones(node: NodeFacts, topology: Topology | undefined, residents: readonly Resident[]): NodeFacts {
  if (!topology || !decidesAdmission(topology)) return node;
  const held = (resource: string, { requests, exclusiveCpu }: Resident): number => {
    if (resource === "cpu") return exclusiveCpu ?? 0;
    return isCompute(resource) && exclusiveCpu === undefined ? 0 : (requests[resource] ?? 0);
  };
  const unreported = (resource: string): number => {
    const reported = sum(
      topology.zones.map(({ allocatable, available }) => (allocatable[resource] ?? 0) - (available[resource] ?? 0)),
    );
    return Math.max(0, sum(residents.map((resident) => held(resource, resident))) - reported);
  };
  const room = topology.zones.flatMap(({ available }, zone) =>
    Object.entries(available).map(([resource, amount]) => [
      keyFor(zone, resource),
      Math.max(0, amount - unreported(resource)),
    ]),
  );
  return { ...node, topology, allocatable: { ...node.allocatable, ...Object.fromEntries(room) } };
}

/** All that one more pod of the group takes from the node, its zones included, or why no zone holds it. */
export function alignedRequests(group: PodGroup, { node: { topology }, free }: NodeRoom): Amounts | string {
  if (!topology) return group.requests;
  const zones = topology.zones.map(({ available }, zone) =>
    Object.fromEntries(Object.keys(available).map((resource) => [resource, free[keyFor(zone, resource)] ?? 0])),
  );
  const alignment = alignPod(shapeOfGroup(group), topology, zones, byDefaultScheduler(group));
  if ("refusal" in alignment) return alignment.refusal;
  const requests = { ...group.requests };
  for (const { zone, amounts } of alignment.claims) {
    addTo(
      requests,
      Object.fromEntries(Object.entries(amounts).map(([resource, amount]) => [keyFor(zone, resource), amount])),
    );
  }
  return requests;
}

/** How many of the group's pods, up to `most`, the zones take one after another. */
export function podsInZones(group: PodGroup, topology: Topology, most: number): number {
  const free = topology.zones.map(({ available }) => ({ ...available }));
  for (let count = 0; count < most; count++) {
    const alignment = alignPod(shapeOfGroup(group), topology, free, byDefaultScheduler(group));
    if ("refusal" in alignment) return count;
    if (alignment.claims.length === 0) break;
    for (const { zone, amounts } of alignment.claims) addTo(free[zone] ?? {}, amounts, -1);
  }
  return most;
}

function byDefaultScheduler({ spec }: PodGroup): boolean {
  return (spec.schedulerName ?? "default-scheduler") === "default-scheduler";
}

const shapes = new WeakMap<JsonObject, PodShape>();

/** The shape of a group's pods, from their template. A group that has no template counts as one container. */
export function shapeOfGroup({ spec, requests, limits }: PodGroup): PodShape {
  const quantities = (amounts: Amounts): JsonObject =>
    Object.fromEntries(
      Object.entries(amounts).flatMap(([name, amount]) =>
        name === "pods" ? [] : [[name, formatQuantity(amount / UNIT)]],
      ),
    );
  if (!spec.containers)
    return shapeOfPod({ containers: [{ resources: { requests: quantities(requests), limits: quantities(limits) } }] });
  const shape = shapes.get(spec) ?? shapeOfPod(spec);
  shapes.set(spec, shape);
  return shape;
}
