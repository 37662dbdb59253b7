// What a NodePool offers: each of its types, in each of its zones and markets. Pure.
import { ARCH_LABEL, NODE_TYPE_LABEL, ZONE_LABEL } from "../../../api/core.js";
import { CAPACITY_TYPE_LABEL, NODE_POOL_LABEL, type NodePool } from "../../../api/karpenter.js";
import { typesOfPool } from "../../../api/offers.js";
import type { Market } from "../../../api/quote.js";
import { fitName } from "../../../kube/names.js";
import type { StringMap } from "../../../kube/objects.js";
import { meetsRequirement } from "../../../kube/selector.js";
import { amountsOf } from "../../../placement/amounts.js";
import { digest } from "../../../support/json.js";
import type { Source } from "../backend.js";

export const KARPENTER = "Karpenter";

/** Graviton on AWS, and Ampere or Cobalt on Azure. */
const ARM_TYPE = /^[a-z]+\d+g[a-z]*\.|^Standard_[A-Z]+\d+[a-z]*p/;
/** Karpenter expects a Node to show this share of its type's memory. */
const VISIBLE_MEMORY = 0.925;
/** On AWS the network interfaces limit the pods. An `xlarge` has room for at least this many. */
const AWS_PODS = 29;

interface NodeLabels {
  readonly metadata: { readonly name: string };
  readonly labels: StringMap;
}

export function sourcesOf(pool: NodePool, nodes: readonly NodeLabels[]): Source[] {
  const { name } = pool.metadata;
  const { metadata, spec } = pool.spec.template;
  const fixed = spec.requirements.filter(({ operator, values }) => operator === "In" && values?.length === 1);
  const labels = { ...metadata?.labels, ...Object.fromEntries(fixed.map(({ key, values }) => [key, values?.[0]])) };
  const markets = (["on-demand", "spot"] as const).filter((market) => capacityTypesOf(pool, market).length > 0);
  const zones = zonesOf(pool, nodes);
  const members = nodes.filter((node) => node.labels[NODE_POOL_LABEL] === name);
  const revision = digest(pool.spec.template);
  const size = { visibleMemory: VISIBLE_MEMORY, pods: /aws/.test(spec.nodeClassRef.group) ? AWS_PODS : undefined };
  const { limits } = pool.spec;
  const limit = limits && { name: `NodePool ${name}`, max: amountsOf(limits), used: amountsOf(pool.status?.resources) };

  return allowed(pool, NODE_TYPE_LABEL, typesOfPool(pool)).flatMap((type) => {
    const alike = members.filter((node) => node.labels[NODE_TYPE_LABEL] === type).map((node) => node.metadata.name);
    return zones.flatMap((zone) =>
      markets.map((market): Source => {
        const [capacityType, other] = capacityTypesOf(pool, market);
        return {
          backend: { type: KARPENTER, location: name },
          source: [name, zone, market].filter(Boolean).join("/"),
          revision,
          type,
          zone,
          market,
          removable: true,
          size,
          limit,
          labels: {
            ...(ARM_TYPE.test(type) && { [ARCH_LABEL]: "arm64" }),
            ...labels,
            ...(zone && { [ZONE_LABEL]: zone }),
            ...(!other && { [CAPACITY_TYPE_LABEL]: capacityType }),
            [NODE_POOL_LABEL]: poolLabelFor(name),
          },
          taints: spec.taints ?? [],
          nodes: alike,
        };
      }),
    );
  });
}

/**
 * The NodePool label for our NodeClaims. The providers find their instances by this label, so it cannot be left out.
 * Karpenter consolidates and drifts only the Nodes of a NodePool that exists, so the value has an underscore, which no
 * object's name can have.
 */
export function poolLabelFor(pool: string): string {
  return `slipway_${fitName(pool, 55)}`;
}

/** Reserved capacity is paid for already, and is never interrupted, so it counts as on demand. */
export function capacityTypesOf(pool: NodePool, market: Market): string[] {
  const named = namedValues(pool, CAPACITY_TYPE_LABEL) ?? ["on-demand", "spot"];
  return allowed(pool, CAPACITY_TYPE_LABEL, named).filter((value) => (value === "spot") === (market === "spot"));
}

/** A gang stays in one zone, so a pool that names none is offered in each zone where the cluster has a Node. */
function zonesOf(pool: NodePool, nodes: readonly NodeLabels[]): Array<string | undefined> {
  const named = namedValues(pool, ZONE_LABEL) ?? nodes.flatMap(({ labels }) => labels[ZONE_LABEL] ?? []);
  const zones = allowed(pool, ZONE_LABEL, [...new Set(named)]);
  return zones.length > 0 ? zones : [undefined];
}

function namedValues({ spec }: NodePool, key: string): readonly string[] | undefined {
  return spec.template.spec.requirements.find((one) => one.key === key && one.operator === "In")?.values;
}

function allowed({ spec }: NodePool, key: string, values: readonly string[]): string[] {
  const requirements = spec.template.spec.requirements.filter((one) => one.key === key);
  return values.filter((value) => requirements.every((one) => meetsRequirement(one, { [key]: value })));
}
