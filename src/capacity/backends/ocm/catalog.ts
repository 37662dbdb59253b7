// The machine types that OCM lets one cluster have.
import { ARCH_LABEL, REGION_LABEL } from "../../../api/core.js";
import type { ClaimSpec } from "../../../api/machine-claim.js";
import type { StringMap } from "../../../kube/objects.js";
import type { Source } from "../backend.js";
import { type OcmClient, OcmError } from "./client.js";

export interface OcmCluster {
  id: string;
  hypershift?: { enabled?: boolean };
  cloud_provider?: { id?: string };
  region?: { id?: string };
  multi_az?: boolean;
  /** The cluster runs in the customer's own cloud account. */
  ccs?: { enabled?: boolean };
  aws?: { sts?: { role_arn?: string } };
  nodes?: { availability_zones?: string[] };
}

export interface OcmPool {
  id: string;
  replicas?: number;
  labels?: StringMap;
  instance_type?: string;
  aws_node_pool?: { instance_type?: string };
  subnet?: string;
  availability_zone?: string;
  status?: { message?: string };
}

interface MachineType {
  id: string;
  name?: string;
  category?: string;
  architecture?: string;
  ccs_only?: boolean;
  cpu?: { value?: number };
  memory?: { value?: number };
  cloud_provider?: { id?: string };
}

export const NODE_POOLS = "OCMNodePool";
export const MACHINE_POOLS = "OCMMachinePool";
/** The suffix that tells the source of a spot offer from that of the on-demand one. */
export const SPOT_SUFFIX = "/spot";
const MAX_PODS = 250;
const DEFAULT_DISK = 300 * 2 ** 30;

function clusterPath({ location = "" }: ClaimSpec["backend"]): string {
  return `/clusters/${encodeURIComponent(location)}`;
}

export function poolsPath(backend: ClaimSpec["backend"]): string {
  return `${clusterPath(backend)}/${backend.type === NODE_POOLS ? "node_pools" : "machine_pools"}`;
}

/** A source is a zone for a machine pool, and a subnet for a node pool. It is empty where OCM allows no choice. */
export async function loadSources(
  ocm: OcmClient,
  backend: ClaimSpec["backend"],
  signal: AbortSignal,
): Promise<Source[]> {
  const cluster = await ocm.call<OcmCluster>("GET", clusterPath(backend), { signal });
  const { cloud_provider: provider, nodes, region, ccs, multi_az: multiZone } = cluster;
  const zones = nodes?.availability_zones ?? [];
  const places = new Map<string, string | undefined>();
  if (backend.type === NODE_POOLS) {
    for (const { subnet, availability_zone: zone } of await ocm.list<OcmPool>(poolsPath(backend), signal)) {
      if (subnet) places.set(subnet, zone);
    }
  } else if (multiZone ?? zones.length > 1) {
    for (const zone of zones) places.set(zone, zone);
  }
  if (places.size === 0) places.set("", zones[0]);

  const inRegion = await typesInRegion(ocm, cluster, signal);
  const types = (await ocm.list<MachineType>("/machine_types", signal)).filter(
    (type) =>
      (!provider?.id || type.cloud_provider?.id === provider.id) &&
      (!type.ccs_only || ccs?.enabled) &&
      (inRegion?.has(type.id) ?? true),
  );
  // OCM has spot only in machine pools on AWS, in the customer's own account.
  const hasSpot = backend.type === MACHINE_POOLS && provider?.id === "aws" && ccs?.enabled;
  return types.flatMap(({ id: type, name = "", cpu, memory, category, architecture }) => {
    // The API has no field for it, but a type's name ends in a text such as "(4 GPUs)".
    const stated = /\((\d+) GPUs?\)/.exec(name)?.[1];
    const gpus = stated ? Number(stated) : category === "accelerated_computing" ? undefined : 0;
    const size = { cpu: cpu?.value, memory: memory?.value, gpus, pods: MAX_PODS, disk: DEFAULT_DISK };
    const labels = {
      "node-role.kubernetes.io/worker": "",
      ...(architecture && { [ARCH_LABEL]: architecture }),
      ...(region?.id && { [REGION_LABEL]: region.id }),
    };
    return [...places].flatMap(([source, zone]): Source[] => {
      const onDemand: Source = {
        backend,
        source,
        zone,
        type,
        size,
        labels,
        taints: [],
        market: "on-demand",
        removable: false,
      };
      return hasSpot ? [onDemand, { ...onDemand, source: `${source}${SPOT_SUFFIX}`, market: "spot" }] : [onDemand];
    });
  });
}

/** Undefined where OCM cannot ask the cloud on our behalf: it needs the role of an AWS cluster that uses STS. */
async function typesInRegion(
  ocm: OcmClient,
  { aws, region }: OcmCluster,
  signal: AbortSignal,
): Promise<Set<string> | undefined> {
  if (!aws?.sts?.role_arn || !region?.id) return undefined;
  const body = { aws: { sts: { role_arn: aws.sts.role_arn } }, region: { id: region.id } };
  try {
    return new Set((await ocm.list<MachineType>("/aws_inquiries/machine_types", signal, { body })).map(({ id }) => id));
  } catch (error) {
    // Without the answer, a type that the region lacks is refused when it is ordered, and the next is tried.
    if (error instanceof OcmError && error.status < 500) return undefined;
    throw error;
  }
}
