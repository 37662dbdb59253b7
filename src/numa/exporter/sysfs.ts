import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { formatQuantity } from "../../kube/quantity.js";
import { SlipwayError } from "../../support/errors.js";

/** One NUMA node, as the kernel describes it. */
export interface HardwareZone {
  readonly id: number;
  readonly cpus: ReadonlySet<number>;
  /** Bytes of `memory` and of each size of huge page. */
  readonly bytes: Readonly<Record<string, number>>;
  /** To each zone, in the order of their ids. Empty if the kernel's list does not match them. */
  readonly distances: readonly number[];
}

/** The limit is far above what Linux supports. It keeps a wrong range from filling memory. */
const MAX_CPU_ID = 65_535;

/** Reads `0-3,8,10-11`. A zone with only memory has an empty list. */
export function parseCpuList(text: string): Set<number> {
  const cpus = new Set<number>();
  for (const range of text.trim().split(",").filter(Boolean)) {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
    if (!(Number(first) <= Number(last) && Number(last) <= MAX_CPU_ID))
      throw new SlipwayError(`"${range.slice(0, 40)}" is not a range of CPUs`);
    for (let cpu = Number(first); cpu <= Number(last); cpu++) cpus.add(cpu);
  }
  return cpus;
}

/** Fails if zones or CPUs cannot be read, since all else depends on them. Other oddities go to `warn`. */
export async function readZones(sysfs: string, warn: (problem: string) => void): Promise<HardwareZone[]> {
  const root = join(sysfs, "devices", "system", "node");
  const ids = (await readdir(root)).flatMap((name) => /^node(\d+)$/.exec(name)?.[1] ?? []).map(Number);
  if (ids.length === 0) throw new SlipwayError(`${root} lists no NUMA node`);
  ids.sort((a, b) => a - b);

  const zones: HardwareZone[] = [];
  for (const id of ids) {
    const directory = join(root, `node${id}`);
    const numbersIn = async (file: string, pattern: RegExp, count: number): Promise<number[]> => {
      const text = await readFile(join(directory, file), "utf8").catch(() => "");
      const numbers = pattern.exec(text)?.[1]?.trim().split(/\s+/).map(Number) ?? [];
      if (numbers.length === count && numbers.every(Number.isSafeInteger)) return numbers;
      warn(`cannot understand ${join(directory, file)}`);
      return [];
    };
    const [kilobytes = 0] = await numbersIn("meminfo", /MemTotal:\s*(\d+) kB/, 1);
    const bytes: Record<string, number> = { memory: kilobytes * 1024 };
    for (const entry of await readdir(join(directory, "hugepages")).catch(() => [])) {
      const size = Number(/^hugepages-(\d+)kB$/.exec(entry)?.[1]) * 1024;
      const [pages = 0] = size ? await numbersIn(join("hugepages", entry, "nr_hugepages"), /^(\d+)$/m, 1) : [];
      if (size) bytes[`hugepages-${formatQuantity(size)}`] = pages * size;
    }
    const cpus = parseCpuList(await readFile(join(directory, "cpulist"), "utf8"));
    zones.push({ id, cpus, bytes, distances: await numbersIn("distance", /^([\d ]+)$/m, ids.length) });
  }
  return zones;
}

/** Reads one core only, since the kubelet assumes that all cores are alike. */
export async function readThreadsPerCore(sysfs: string, zones: readonly HardwareZone[]): Promise<number> {
  const [cpu = 0] = zones.flatMap(({ cpus }) => [...cpus]);
  const file = join(sysfs, "devices", "system", "cpu", `cpu${cpu}`, "topology", "thread_siblings_list");
  return parseCpuList(await readFile(file, "utf8")).size;
}
