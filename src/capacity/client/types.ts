// The machine types that a namespace may get.
import type { CatalogOffer } from "../../api/machine-catalog.js";
import type { Market, PriceOrigin } from "../../api/quote.js";
import type { KubeClient } from "../../kube/client.js";
import { UNIT } from "../../placement/amounts.js";
import { groupBy } from "../../support/collections.js";
import { SlipwayError } from "../../support/errors.js";
import { readPublished } from "./published.js";

/** An instance type that can be bought in one market. A fact that is not known is null. */
export interface MachineType {
  /** The cloud's name for it, such as `g4dn.xlarge`. */
  readonly type: string;
  readonly market: Market;
  /** The cores that are left for pods after the kubelet and DaemonSets have taken their share. */
  readonly cpu: number | null;
  /** The memory that is left for pods, in bytes. */
  readonly memoryBytes: number | null;
  /** The number of GPUs in one machine. */
  readonly gpus: number | null;
  readonly gpuModel: string | null;
  readonly zones: readonly string[];
  /** The hourly price of one machine. */
  readonly pricePerHour: number | null;
  readonly priceOrigin: PriceOrigin | null;
  /** Where and when, in ISO 8601, a purchase of this type failed within the last day. */
  readonly stockOuts: ReadonlyArray<{ readonly zone: string | null; readonly at: string }>;
  /** How long the last machine took to become ready, in the slowest zone. */
  readonly bootSeconds: number | null;
}

export async function listTypes(client: KubeClient, namespace: string): Promise<MachineType[]> {
  const { catalog, report } = await readPublished(client, namespace);
  if (catalog.outage && catalog.offers.length === 0) throw new SlipwayError(catalog.outage);
  const { allowedTypes } = report.rules;
  return typesOf(catalog.offers.filter(({ type }) => allowedTypes?.includes(type) ?? true));
}

/** Cheapest first, and those with no price last. */
export function typesOf(offers: readonly CatalogOffer[]): MachineType[] {
  const alike = groupBy(offers, ({ type, market, price }) => [type, market, price?.perHour, price?.origin].join(" "));
  const types = [...alike.values()].map((same): MachineType => {
    const { type, market, gpus = null, gpuModel = null, price } = same[0] as CatalogOffer;
    const least = (resource: string): number | null => {
      const amounts = same.flatMap(({ node }) => node.allocatable[resource] ?? []);
      return amounts.length > 0 ? Math.max(0, Math.min(...amounts)) / UNIT : null;
    };
    const boots = same.flatMap(({ bootSeconds }) => bootSeconds ?? []);
    return {
      type,
      market,
      cpu: least("cpu"),
      memoryBytes: least("memory"),
      gpus,
      gpuModel,
      zones: [...new Set(same.flatMap(({ zone }) => zone ?? []))].sort(),
      pricePerHour: price?.perHour ?? null,
      priceOrigin: price?.origin ?? null,
      stockOuts: same.flatMap(({ zone = null, soldOutAt: at }) => (at ? { zone, at } : [])),
      bootSeconds: boots.length > 0 ? Math.max(...boots) : null,
    };
  });
  const priceOf = ({ pricePerHour }: MachineType): number => pricePerHour ?? Number.MAX_VALUE;
  return types.sort((a, b) => priceOf(a) - priceOf(b) || a.type.localeCompare(b.type));
}
