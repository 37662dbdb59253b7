// Machine pools (OpenShift Dedicated, ROSA classic) and node pools (hosted control planes). A grant's pool is one of them.
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { type GrantPool, type GrantSpec, OWNER_LABEL, POOL_LABEL } from "../../api/machine-grant.js";
import type { StringMap } from "../../kube/objects.js";
import { UNIT } from "../../placement/amounts.js";
import { nameLabelKeys } from "../../placement/pinning.js";
import type { Backend, Leftover, Offer, PoolState, ReleaseState } from "./backend.js";
import { type OcmClient, OcmError } from "./ocm-client.js";
import { bootTaint, poolLabels } from "./sets.js";

export interface OcmCluster {
  id: string;
  hypershift?: { enabled?: boolean };
  cloud_provider?: { id?: string };
  nodes?: { availability_zones?: string[] };
}

interface OcmPool {
  id: string;
  replicas?: number;
  labels?: StringMap;
  instance_type?: string;
  aws_node_pool?: { instance_type?: string };
  subnet?: string;
  status?: { message?: string };
}

interface MachineType {
  id: string;
  category?: string;
  architecture?: string;
  cpu?: { value?: number };
  memory?: { value?: number };
  cloud_provider?: { id?: string };
}

export interface OcmBackendOptions {
  readonly ocm: OcmClient;
  readonly identity: GrantSpec["backend"];
  readonly signal: AbortSignal;
  /** Names of the Nodes that have this label. */
  readonly nodesWith: (key: string, value: string) => string[];
  /** Spares OCM a call whose answer is recent. */
  readonly remember: <T>(key: string, load: () => Promise<T>) => Promise<T>;
}

const BOOT_POLL_MS = 30_000;
const RELEASE_POLL_MS = 5000;

export function ocmBackend({ ocm, identity, signal, nodesWith, remember }: OcmBackendOptions): Backend {
  const hosted = identity.type === "OCMNodePool";
  const cluster = `/clusters/${encodeURIComponent(identity.clusterId ?? "")}`;
  const pools = `${cluster}/${hosted ? "node_pools" : "machine_pools"}`;
  const pathOf = (pool: GrantPool): string => `${pools}/${encodeURIComponent(pool.name)}`;
  const find = (pool: GrantPool): Promise<OcmPool | undefined> => ocm.callIfPresent("GET", pathOf(pool), signal);
  const machinesOf = (grant: GrantSpec, pool: GrantPool, found?: OcmPool): PoolState["machines"] => {
    const legacy = grant.adopted ? nameLabelKeys(grant.owner).filter((key) => found?.labels?.[key] === key) : [];
    const ofType = new Set(legacy.length > 0 ? nodesWith(NODE_TYPE_LABEL, pool.type) : []);
    const inherited = legacy.flatMap((key) => nodesWith(key, key)).filter((name) => ofType.has(name));
    return [...new Set([...nodesWith(POOL_LABEL, pool.id), ...inherited])].map((name) => ({ name, node: name }));
  };

  const loadOffers = async (): Promise<Offer[]> => {
    const { cloud_provider: provider, nodes } = await ocm.call<OcmCluster>("GET", cluster, { signal });
    const places = hosted
      ? (await ocm.list<OcmPool>(pools, signal)).flatMap(({ subnet }) => subnet ?? [])
      : nodes?.availability_zones;
    const sources = places?.length ? [...new Set(places)].sort() : [""];
    return (await ocm.list<MachineType>("/machine_types", signal))
      .filter((type) => !provider?.id || type.cloud_provider?.id === provider.id)
      .flatMap(({ id: type, cpu, memory, category, architecture }) => {
        const gpus = category === "accelerated_computing" ? undefined : 0;
        const size =
          cpu?.value && memory?.value ? { cpu: cpu.value * UNIT, memory: memory.value * UNIT, gpus } : undefined;
        return sources.map((source) => ({ type, architecture, source, size, taints: [] }));
      });
  };

  const bodyOf = (grant: GrantSpec, pool: GrantPool): object => ({
    id: pool.name,
    replicas: pool.count,
    labels: poolLabels(grant, pool),
    taints: [bootTaint(grant)],
    ...(hosted
      ? { aws_node_pool: { instance_type: pool.type }, subnet: pool.source || undefined }
      : { instance_type: pool.type, availability_zones: pool.source ? [pool.source] : undefined }),
  });

  return {
    identity,
    offers: () => remember(`offers ${cluster}`, loadOffers),
    locate: (_offer, id) => ({ name: id }),

    async acquire(grant, pool): Promise<PoolState> {
      let found = await find(pool);
      if (!found) {
        // Nodes of a pool that someone deleted still count against the limit.
        if (machinesOf(grant, pool).length > 0) return { machines: [] };
        try {
          found = await ocm.call<OcmPool>("POST", pools, { body: bodyOf(grant, pool), signal });
        } catch (error) {
          // The pool may exist although the reply was lost.
          found = await find(pool);
          if (!found && isRefusal(error)) return { machines: [], failure: error.message };
          if (!found) throw error;
        }
      }
      if (!belongsTo(found, grant))
        return { machines: [], failure: `the OCM pool ${pool.name} belongs to someone else` };
      if (found.replicas !== pool.count)
        await ocm.call("PATCH", pathOf(pool), { body: { replicas: pool.count }, signal });
      const machines = machinesOf(grant, pool, found);
      if (machines.length >= pool.count) return { machines };
      const message = found.status?.message;
      return {
        machines,
        note: message ? { reason: "Booting", message } : undefined,
        pollMs: hosted || grant.adopted ? BOOT_POLL_MS : undefined,
      };
    },

    async release(grant, pool): Promise<ReleaseState> {
      let found = await find(pool);
      const machines = machinesOf(grant, pool, found);
      if (found && belongsTo(found, grant)) {
        await ocm.callIfPresent("DELETE", pathOf(pool), signal);
        found = await find(pool);
        if (found) return { machines, progress: "accepted", pollMs: RELEASE_POLL_MS };
      }
      // OCM forgets a pool before its machines have drained.
      return { machines, progress: machines.length > 0 ? "accepted" : "gone" };
    },

    async leftovers(_owner, labels): Promise<Leftover[]> {
      return (await ocm.list<OcmPool>(pools, signal))
        .filter((pool) => !pool.labels?.[OWNER_LABEL] && labels.some((key) => pool.labels?.[key] === key))
        .map(({ id: name, replicas: count = 0, subnet = "", instance_type, aws_node_pool }) => {
          return { name, count, source: subnet, type: instance_type ?? aws_node_pool?.instance_type ?? "unknown" };
        });
    },
  };
}

function belongsTo({ labels = {} }: OcmPool, { owner, adopted }: GrantSpec): boolean {
  if (labels[OWNER_LABEL]) return labels[OWNER_LABEL] === owner.uid;
  return adopted === true && nameLabelKeys(owner).some((key) => labels[key] === key);
}

function isRefusal(error: unknown): error is OcmError {
  return error instanceof OcmError && [400, 402, 403, 422].includes(error.status);
}
