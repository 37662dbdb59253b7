// A digest of the node's pods. The scheduler frees what it has reserved on a node only when its own digest equals this
// one.
import xxhash from "xxhash-wasm";
import { type PodHoldings, zoneIdsOf } from "./kubelet.js";

let hasher: ReturnType<typeof xxhash> | undefined;

export async function fingerprintOf(pods: ReadonlyArray<Pick<PodHoldings, "namespace" | "name">>): Promise<string> {
  hasher ??= xxhash();
  const { h64, h64Raw } = await hasher;
  const hashes = BigUint64Array.from(pods, ({ namespace, name }) => h64(name, h64(namespace))).sort();
  const bytes = Buffer.alloc(hashes.length * 8);
  for (const [index, hash] of hashes.entries()) bytes.writeBigUInt64LE(hash, index * 8);
  return `pfp0v001${h64Raw(bytes).toString(16).padStart(16, "0")}`;
}

export function hasExclusiveResources({ containers }: PodHoldings): boolean {
  return containers.some(
    ({ cpuIds, memory, devices }) =>
      cpuIds.length > 0 ||
      [...memory, ...devices.filter(({ deviceIds }) => deviceIds.length > 0)].some(
        (entry) => zoneIdsOf(entry).length > 0,
      ),
  );
}
