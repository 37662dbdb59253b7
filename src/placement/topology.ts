import { CPU_MULTIPLE_ATTRIBUTE, type NodeResourceTopology } from "../api/topology.js";
import { type Quantity, tryParseQuantity } from "../kube/quantity.js";
import { type Amounts, UNIT } from "./amounts.js";

export interface ZoneFacts {
  readonly name: string;
  readonly capacity: Amounts;
  readonly allocatable: Amounts;
  readonly available: Amounts;
}

/** All that placement needs of a NodeResourceTopology. Zones are in the kubelet's order of preference. */
export interface Topology {
  readonly policy: string;
  readonly scope: "pod" | "container";
  /** The kubelet refuses a container whose exclusive CPUs are no multiple of this. */
  readonly cpuMultiple: number;
  readonly zones: readonly ZoneFacts[];
}

/** The only policy under which the kubelet refuses a pod that no single zone holds. */
export const SINGLE_NUMA_NODE = "single-numa-node";

/** The kubelet admits a pod only in as few zones as could ever hold it. */
export const RESTRICTED = "restricted";

/** Whether this kubelet refuses some pods that the node as a whole has room for. */
export function decidesAdmission({ policy, cpuMultiple }: Topology): boolean {
  return policy === SINGLE_NUMA_NODE || policy === RESTRICTED || cpuMultiple > 1;
}

const LEGACY_POLICIES = { SingleNUMANode: SINGLE_NUMA_NODE, Restricted: RESTRICTED, BestEffort: "best-effort" };

export function topologyOf({
  attributes,
  topologyPolicies: [legacy = ""] = [],
  zones,
}: NodeResourceTopology): Topology {
  const attribute = (name: string): string | undefined =>
    attributes?.find((candidate) => candidate.name === name)?.value;
  const legacyPolicy = Object.entries(LEGACY_POLICIES).find(([prefix]) => legacy.startsWith(prefix))?.[1];
  const scope = attribute("topologyManagerScope") ?? (legacy.endsWith("PodLevel") ? "pod" : "container");
  const milli = (quantity: Quantity): number => Math.round((tryParseQuantity(quantity) ?? 0) * UNIT);
  return {
    policy: attribute("topologyManagerPolicy") ?? legacyPolicy ?? "none",
    scope: scope === "pod" ? "pod" : "container",
    cpuMultiple: Number(attribute(CPU_MULTIPLE_ATTRIBUTE)) || 1,
    zones: (zones ?? [])
      .filter(({ type }) => type === "Node")
      .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))
      .map(({ name, resources = [] }) => ({
        name,
        capacity: Object.fromEntries(resources.map((resource) => [resource.name, milli(resource.capacity)])),
        allocatable: Object.fromEntries(resources.map((resource) => [resource.name, milli(resource.allocatable)])),
        available: Object.fromEntries(resources.map((resource) => [resource.name, milli(resource.available)])),
      })),
  };
}
