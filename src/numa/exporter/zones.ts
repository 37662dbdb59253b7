import type { Zone } from "../../api/topology.js";
import { type Holdings, type PodHoldings, zoneIdsOf } from "./kubelet.js";
import type { HardwareZone } from "./sysfs.js";

export function buildZones(
  hardware: readonly HardwareZone[],
  allocatable: Holdings,
  pods: readonly PodHoldings[],
): Zone[] {
  const containers = pods.flatMap((pod) => pod.containers);
  return hardware.map((zone) => {
    const offered = tally([allocatable], zone);
    const used = tally(containers, zone);
    if (offered.size === 0) offered.set("cpu", 0);
    const capacities = new Map([["cpu", zone.cpus.size], ...Object.entries(zone.bytes)]);
    return {
      name: `node-${zone.id}`,
      type: "Node",
      costs: zone.distances.map((value, index) => ({ name: `node-${hardware[index]?.id}`, value })),
      resources: [...offered]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .map(([name, amount]) => ({
          name,
          capacity: String(Math.max(capacities.get(name) ?? 0, amount)),
          allocatable: String(amount),
          available: String(Math.max(0, amount - (used.get(name) ?? 0))),
        })),
    };
  });
}

/** How much of each resource lies in the zone. An entry that names several zones counts in each. */
function tally(holders: readonly Holdings[], zone: HardwareZone): Map<string, number> {
  const totals = new Map<string, number>();
  const add = (name: string, amount: number): unknown => name && totals.set(name, (totals.get(name) ?? 0) + amount);
  // A CPU or device that passes from an init container to a later one is listed under both.
  const seen = new Set<string>();
  const addOnce = (name: string, id: string | number): void => {
    if (!seen.has(`${name} ${id}`)) add(name, 1);
    seen.add(`${name} ${id}`);
  };
  const isHere = (entry: Parameters<typeof zoneIdsOf>[0]): boolean => zoneIdsOf(entry).includes(zone.id);
  for (const { cpuIds, devices, memory } of holders) {
    for (const id of cpuIds) if (zone.cpus.has(id)) addOnce("cpu", id);
    for (const { resourceName, deviceIds } of devices.filter(isHere))
      for (const id of deviceIds) addOnce(resourceName, id);
    for (const { memoryType, size } of memory.filter(isHere)) add(memoryType, size);
  }
  return totals;
}

export function offersAnything(zones: readonly Zone[] = []): boolean {
  return zones.some(({ resources }) => resources?.some(({ allocatable }) => String(allocatable) !== "0"));
}
