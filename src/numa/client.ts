import { Nodes } from "../api/core.js";
import { NodeResourceTopologies, type NodeResourceTopology } from "../api/topology.js";
import type { KubeClient } from "../kube/client.js";
import type { Manifest } from "../kube/objects.js";
import { type Amounts, formatAmount, UNIT } from "../placement/amounts.js";
import { groupFrom, type PodGroup } from "../placement/demand.js";
import { type NodeFacts, nodeFacts, type Obstacle, obstacleTo } from "../placement/node-fit.js";
import { alignPod, shapeOfPod } from "../placement/numa-fit.js";
import { templatesOf } from "../placement/templates.js";
import { decidesAdmission, type Topology, topologyOf } from "../placement/topology.js";
import { InvalidInputError } from "../support/errors.js";
import { isRecord } from "../support/json.js";

export interface NodeZones {
  readonly node: string;
  readonly policy: string;
  readonly scope: string;
  /** CPUs and devices are counts; memory and huge pages are bytes. */
  readonly zones: ReadonlyArray<{
    readonly name: string;
    readonly resources: Readonly<Record<string, { allocatable: number; available: number }>>;
  }>;
}

export interface NodeFit {
  readonly pod: string;
  readonly node: string;
  readonly fits: boolean;
  /** Where its containers would go. Empty if the node does not align pods. */
  readonly zones: readonly string[];
  readonly reason: string;
}

export async function readZones(client: KubeClient, node?: string): Promise<NodeZones[]> {
  const published = node
    ? [await client.get(NodeResourceTopologies, { name: node })]
    : await client.list(NodeResourceTopologies);
  return published.map(zonesOf);
}

export function zonesOf(topology: NodeResourceTopology): NodeZones {
  const { policy, scope, zones } = topologyOf(topology);
  const resourcesOf = (allocatable: Amounts, available: Amounts): NodeZones["zones"][number]["resources"] =>
    Object.fromEntries(
      Object.entries(allocatable).map(([name, amount]) => [
        name,
        { allocatable: amount / UNIT, available: (available[name] ?? 0) / UNIT },
      ]),
    );
  return {
    node: topology.metadata.name,
    policy,
    scope,
    zones: zones.map(({ name, allocatable, available }) => ({
      name,
      resources: resourcesOf(allocatable, available),
    })),
  };
}

/** Tries each pod or pod template among `documents` on every node. */
export async function fitPods(client: KubeClient, documents: readonly unknown[], source: string): Promise<NodeFit[]> {
  const groups = documents.flatMap(podsIn);
  if (groups.length === 0) throw new InvalidInputError(`${source} holds no pod and no pod template`);
  const [nodes, published] = await Promise.all([client.list(Nodes), client.list(NodeResourceTopologies)]);
  const topologies = new Map(published.map((topology) => [topology.metadata.name, topologyOf(topology)]));
  return groups.flatMap((group) =>
    nodes.map((node) => ({
      pod: group.name,
      node: node.metadata.name,
      ...fitOnNode(group, nodeFacts(node), topologies.get(node.metadata.name)),
    })),
  );
}

function podsIn(document: unknown): PodGroup[] {
  if (!isRecord(document)) return [];
  if (Array.isArray(document.items)) return document.items.flatMap(podsIn);
  if (typeof document.apiVersion !== "string") return [];
  const object = document as unknown as Manifest;
  const name = String(object.metadata?.name ?? object.kind);
  const groups = templatesOf(object).map((location, index, all) =>
    groupFrom({ ...location, name: all.length > 1 ? `${name}[${index}]` : name }),
  );
  if (groups.some(({ spec }) => !spec.containers))
    throw new InvalidInputError(`${object.kind} ${name}: containers: is required`);
  return groups;
}

const OBSTACLES: Readonly<Record<Obstacle, string>> = {
  owner: "it is granted to another workload",
  unusable: "it is cordoned or not ready",
  selector: "it is outside the pod's nodeSelector",
  affinity: "it is outside the pod's node affinity",
  taint: "it has a taint that the pod does not tolerate",
};

function fitOnNode(
  group: PodGroup,
  node: NodeFacts,
  topology: Topology | undefined,
): Pick<NodeFit, "fits" | "zones" | "reason"> {
  const no = (reason: string): Pick<NodeFit, "fits" | "zones" | "reason"> => ({ fits: false, zones: [], reason });
  const obstacle = obstacleTo(group, node, "");
  if (obstacle) return no(OBSTACLES[obstacle]);
  const [short] = Object.entries(group.requests).find(([name, amount]) => amount > (node.allocatable[name] ?? 0)) ?? [];
  if (short) return no(`the whole node has ${formatAmount(node.allocatable[short] ?? 0)} ${short}`);
  if (!topology || !decidesAdmission(topology)) {
    return {
      fits: true,
      zones: [],
      reason: topology ? `its policy is ${topology.policy}` : "it publishes no topology",
    };
  }
  const alignment = alignPod(
    shapeOfPod(group.spec),
    topology,
    topology.zones.map(({ available }) => available),
  );
  if ("refusal" in alignment) return no(alignment.refusal);
  const zones = [...new Set(alignment.claims.flatMap(({ zone }) => topology.zones[zone]?.name ?? []))];
  return {
    fits: true,
    zones,
    reason: zones.length > 0 ? `aligned by ${topology.scope}` : "it asks for nothing to align",
  };
}
