// Where each cloud's provider spec keeps the facts that decide what a Node will be like.
import { isRecord, type JsonObject, valueAt } from "../../../support/json.js";
import { MiB } from "../../../support/streams.js";
import type { Size } from "../backend.js";
import { isSpot } from "../sets/spot.js";

export interface ProviderFacts {
  readonly region: string | undefined;
  readonly zone: string | undefined;
  readonly spot: boolean;
  readonly size: Partial<Size>;
}

const GiB = 1024 * MiB;

export function providerFacts(value: JsonObject): ProviderFacts {
  const text = (...path: string[]): string | undefined => {
    const found = valueAt(value, path);
    return typeof found === "string" && found !== "" ? found : undefined;
  };
  const list = (key: string): JsonObject[] => (Array.isArray(value[key]) ? value[key].filter(isRecord) : []);
  const location = text("location")?.toLowerCase();
  const zone = text("zone");
  const diskGiB =
    valueAt(
      list("blockDevices").find(({ deviceName }) => !deviceName),
      ["ebs", "volumeSize"],
    ) ??
    valueAt(value, ["osDisk", "diskSizeGB"]) ??
    list("disks").find(({ boot }) => boot)?.sizeGb ??
    value.diskGiB;
  return {
    region: text("placement", "region") ?? location ?? text("region"),
    // Azure numbers its zones within a location.
    zone: text("placement", "availabilityZone") ?? (location && zone ? `${location}-${zone}` : zone),
    spot: isSpot(value),
    size: {
      cpu: times(value.numCPUs, 1),
      memory: times(value.memoryMiB, MiB),
      disk: times(diskGiB, GiB),
      gpus: times(list("gpus")[0]?.count, 1),
    },
  };
}

function times(value: unknown, factor: number): number | undefined {
  return typeof value === "number" && value > 0 ? value * factor : undefined;
}
