// Works out how many pods fit on one machine, by the same rules for real and predicted Nodes.
import { HOSTNAME_LABEL } from "../../api/core.js";
import { OWNER_LABEL, POOL_LABEL } from "../../api/machine-grant.js";
import type { StringMap } from "../../kube/objects.js";
import { type Amounts, addTo, ceiling, timesWithin } from "../../placement/amounts.js";
import type { DaemonSetFacts } from "../../placement/daemonsets.js";
import { podCount, totalOf } from "../../placement/demand.js";
import { type NodeFacts, type Obstacle, obstacleTo, selects, untolerated } from "../../placement/node-fit.js";
import { type Spread, spreadOf } from "../../placement/spread.js";
import { podsInZones } from "../../placement/zone-room.js";
import type { NeedGroup, NodeShape, Offer } from "./snapshot.js";

const NVIDIA_GPU = "nvidia.com/gpu";

/** Pods that need room on the machines of one pool. */
export interface PoolDemand {
  readonly pool: string;
  /**
   * The pod groups that share the pool. A machine must suit all of them, since the scheduler may put any of their pods
   * on it.
   */
  readonly groups: readonly [NeedGroup, ...NeedGroup[]];
  readonly count: number;
  /** What each pod is taken to request: the most that any of them does. */
  readonly requests: Amounts;
  /** Room that stays free on every machine for the pods of the `extras` groups. See `demandOf`. */
  readonly spare: Amounts;
  readonly spread: Spread;
}

/** The facts that are the same for all pods of one holder. */
export interface Tenancy {
  readonly uid: string;
  readonly nodeLabels: StringMap | undefined;
  readonly daemonSets: readonly DaemonSetFacts[];
}

/**
 * The demand of groups that share a pool. The pods of `extras` are not counted: every machine keeps room for all of
 * them, so in whatever order the scheduler binds the pods, one machine still has that room.
 */
export function demandOf(pool: string, groups: PoolDemand["groups"], extras: readonly number[] = []): PoolDemand {
  const counted = groups.filter(({ index }) => !extras.includes(index));
  const main = podCount(counted) > 0 ? counted : groups;
  return {
    pool,
    groups,
    count: podCount(main),
    requests: ceiling(...main.map(({ requests }) => requests)),
    spare: totalOf(groups.filter((group) => !main.includes(group))),
    spread: spreadOf(groups[0]),
  };
}

/** The Node with the labels and taints that it will have once it is the holder's. */
export function asHeld({ labels, taints, allocatable }: NodeShape, pool: string, tenancy: Tenancy): NodeFacts {
  const ours = { ...tenancy.nodeLabels, [OWNER_LABEL]: tenancy.uid, [POOL_LABEL]: pool };
  return {
    metadata: { name: "", labels: { [HOSTNAME_LABEL]: "", ...labels, ...ours } },
    usable: true,
    taints: taints.filter(({ key }) => key !== OWNER_LABEL),
    allocatable,
  };
}

/** What keeps one of the demand's groups off the Node, even when that is empty. */
export function obstacleOn(node: NodeShape, { groups, pool }: PoolDemand, tenancy: Tenancy): Obstacle | undefined {
  // Copying the labels is most of the work, and few pods select any.
  const selectsLabels = groups.some(({ nodeSelector, terms }) => terms || Object.keys(nodeSelector).length > 0);
  if (!selectsLabels && node.taints.length === 0) return undefined;
  const held = asHeld(node, pool, tenancy);
  return groups.map((group) => obstacleTo(group, held, tenancy.uid)).find(Boolean);
}

const roomCache = new WeakMap<readonly DaemonSetFacts[], WeakMap<NodeShape, Amounts>>();

/** What is allocatable on the Node, less the requests of the DaemonSets that will run there. */
export function roomOn(node: NodeShape, daemonSets: readonly DaemonSetFacts[]): Amounts {
  const cached = roomCache.get(daemonSets)?.get(node);
  if (cached) return cached;
  const room = { ...node.allocatable };
  for (const daemonSet of daemonSets) if (willRunOn(daemonSet, node)) addTo(room, daemonSet.requests, -1);
  roomCache.set(daemonSets, (roomCache.get(daemonSets) ?? new WeakMap<NodeShape, Amounts>()).set(node, room));
  return room;
}

function willRunOn(daemonSet: DaemonSetFacts, { labels, taints, allocatable }: NodeShape): boolean {
  // NVIDIA's DaemonSets select labels that its operator sets only minutes after the boot, so those are assumed.
  const coming = Object.entries(daemonSet.nodeSelector).filter(
    ([key]) => allocatable[NVIDIA_GPU] && key.startsWith("nvidia.com/gpu.deploy."),
  );
  const lasting = taints.filter(({ key }) => key !== OWNER_LABEL);
  const metadata = { name: "", labels: { ...Object.fromEntries(coming), ...labels } };
  return selects(daemonSet, metadata) && !untolerated(lasting, daemonSet.tolerations);
}

/** How many of the demand's pods go on a Node that has `free` room and already runs `peers` of the pool's pods. */
export function podsPerNode(demand: PoolDemand, node: NodeShape, free: Amounts, tenancy: Tenancy, peers = 0): number {
  const { groups, requests, spare, spread } = demand;
  if (obstacleOn(node, demand, tenancy)) return 0;
  if (timesWithin(spare, free) === 0) return 0;
  const left = { ...free };
  addTo(left, spare, -1);
  const most = Math.max(0, Math.min(timesWithin(requests, left), spread.perNode - peers));
  const { topology } = node;
  const count = topology ? Math.min(...groups.map((group) => podsInZones(group, topology, most))) : most;
  return spread.oneNode && count < demand.count ? 0 : count;
}

/**
 * The Node that an offer's machine will become. If its number of GPUs is unknown, it is assumed to be enough for one
 * pod.
 */
export function nodeFor({ requests, spare }: PoolDemand, { node, gpus }: Offer): NodeShape {
  const wanted = (requests[NVIDIA_GPU] ?? 0) + (spare[NVIDIA_GPU] ?? 0);
  if (gpus !== undefined || !wanted) return node;
  return { ...node, allocatable: { ...node.allocatable, [NVIDIA_GPU]: wanted } };
}

export function podsPerMachine(demand: PoolDemand, offer: Offer, tenancy: Tenancy): number {
  const node = nodeFor(demand, offer);
  return podsPerNode(demand, node, roomOn(node, tenancy.daemonSets), tenancy);
}
