// Turns what a backend knows about a source into an offer, with the Node that its machines will become. Pure.
import { ARCH_LABEL, NODE_TYPE_LABEL, OS_LABEL, ZONE_LABEL } from "../../api/core.js";
import type { Price } from "../../api/machine-claim.js";
import { fitName } from "../../kube/names.js";
import { parseQuantity } from "../../kube/quantity.js";
import { type Amounts, amountsOf, extendedResources, gpusIn, UNIT, withoutZeros } from "../../placement/amounts.js";
import { MiB } from "../../support/streams.js";
import type { Source } from "../backends/backend.js";
import type { NodeShape, Offer } from "../plan/snapshot.js";
import type { CapacitySettings } from "../settings.js";
import { gpuModelOf, gpuResourceOf, KNOWN_TYPES } from "./known-types.js";

const GiB = 1024 * MiB;
/** The kernel and the firmware keep a share of the nominal memory, and the file system a share of the disk. */
const VISIBLE_SHARE = 0.96;
const SMALLEST_DISK = 20 * GiB;
const DEFAULT_MAX_PODS = 110;
/** Labels that say what a machine is or where it is, and so will be the same on the next Node from its source. */
const INHERITED_LABEL =
  /^(nvidia\.com\/(?!gpu-driver-upgrade)|amd\.com\/|feature\.node\.kubernetes\.io\/|node\.openshift\.io\/|beta\.kubernetes\.io\/|kubernetes\.io\/(arch|os)$|topology\.[\w.]+\/(zone|region)$)/;

type Settings = Pick<CapacitySettings, "machineTypes" | "prices"> & { readonly strategy: "duplicate" | "reuse" };

/** `sample` is a real Node from the same source. Its values take precedence over estimates. */
export function offerFrom(source: Source, settings: Settings, sample?: NodeShape): Offer {
  const { backend, revision, type, market, removable, set, size } = source;
  const stated = Object.hasOwn(settings.machineTypes, type) ? settings.machineTypes[type] : undefined;
  const known = KNOWN_TYPES.get(type);
  const cpu = stated?.cpu ? parseQuantity(stated.cpu) : (size.cpu ?? known?.cpu);
  const memory = stated?.memory ? parseQuantity(stated.memory) : (size.memory ?? (known && known.memoryGiB * GiB));
  const seen = sample && gpusIn(sample.allocatable);
  // If an admin states a size with no GPUs, the type is taken to have none, unless the backend reports some.
  const gpus = stated?.gpus ?? size.gpus ?? known?.gpus ?? (seen || (stated?.cpu ? 0 : undefined));

  const gpuResource = size.gpuResource ?? gpuResourceOf(type);
  const statedResources = amountsOf(stated?.resources);
  const advertised = [withoutZeros(sample?.allocatable ?? {}), statedResources].find((amounts) => hasDevices(amounts));
  const allocatable = withoutZeros({
    ...(cpu && memory && allocatableOf(cpu, memory, size)),
    ...(!advertised && gpus && { [gpuResource]: gpus * UNIT }),
    ...statedResources,
    ...withoutZeros(sample?.allocatable ?? {}),
  });
  const late = Object.entries(sample?.labels ?? {}).filter(([key]) => INHERITED_LABEL.test(key));
  const labels = {
    [ARCH_LABEL]: "amd64",
    [OS_LABEL]: "linux",
    [NODE_TYPE_LABEL]: sample?.labels[NODE_TYPE_LABEL] ?? type,
    ...(gpus && gpuResource === "nvidia.com/gpu" && { "nvidia.com/gpu.present": "true" }),
    ...(source.zone && { [ZONE_LABEL]: source.zone }),
    // A source that names no zone may put its next machine in another.
    ...Object.fromEntries(late.filter(([key]) => source.zone !== undefined || !key.endsWith("/zone"))),
    ...source.labels,
    ...stated?.labels,
  } as NodeShape["labels"];
  const strategy = set && (settings.strategy === "reuse" && !set.managed ? "reuse" : "duplicate");
  const nominal = { ...(cpu && memory && { cpu: cpu * UNIT, memory: memory * UNIT }), nodes: UNIT };
  return {
    backend,
    source: source.source,
    revision,
    type,
    zone: labels[ZONE_LABEL],
    market,
    price: priceOf(source, settings),
    gpus,
    gpuModel: stated?.gpuModel ?? labels["nvidia.com/gpu.product"] ?? gpuModelOf(type),
    node: { labels, taints: source.taints, allocatable, ...(sample?.topology && { topology: sample.topology }) },
    removable,
    limit: source.limit && { ...source.limit, each: { ...allocatable, ...nominal } },
    strategy,
    // Cluster API adds two suffixes to make a Machine's name, which must still be a label value.
    setName: !set ? "" : strategy === "reuse" ? set.name : `${fitName(set.name, 35)}-`,
  };
}

function hasDevices(amounts: Amounts): boolean {
  return extendedResources(amounts).some((name) => /gpu|mig-|neuron|gaudi/.test(name));
}

/**
 * Estimates what is left for pods by OpenShift's reserve, which from 4.21 grows with the machine. Few kubelets reserve
 * more.
 */
function allocatableOf(
  cpu: number,
  memory: number,
  { disk = SMALLEST_DISK, pods = DEFAULT_MAX_PODS, visibleMemory = VISIBLE_SHARE }: Source["size"],
): Amounts {
  const gib = memory / GiB;
  const reservedGiB = Math.round(gib > 128 ? 7.72 + 0.02 * (gib - 120) : 1 + 0.06 * Math.max(0, gib - 8));
  // The kubelet's eviction margins are 100Mi of memory and a tenth of the disk.
  return {
    cpu: Math.floor((cpu - Math.max(0.5, 0.06 + 0.012 * (cpu - 1))) * UNIT),
    memory: Math.floor(memory * visibleMemory - reservedGiB * GiB - 100 * MiB) * UNIT,
    "ephemeral-storage": Math.floor(disk * VISIBLE_SHARE * 0.9 - GiB) * UNIT,
    pods: pods * UNIT,
  };
}

function priceOf({ type, market, pricePerHour }: Source, { prices }: Settings): Price | undefined {
  const entry = Object.hasOwn(prices, type) ? prices[type] : undefined;
  const both = typeof entry === "number" ? { onDemand: entry, spot: undefined } : entry;
  const stated = market === "spot" ? both?.spot : both?.onDemand;
  if (stated !== undefined) return { perHour: stated, origin: "settings" };
  if (pricePerHour !== undefined) return { perHour: pricePerHour, origin: "annotation" };
  const listed = market === "on-demand" ? KNOWN_TYPES.get(type)?.pricePerHour : undefined;
  return listed === undefined ? undefined : { perHour: listed, origin: "list" };
}
