// Turns an order for machines into the MachineClaims that record it.
import type { ClaimSpec, Holder } from "../../api/machine-claim.js";
import { DEVICE_CLASS_PREFIX } from "../../api/scheduling.js";
import type { StringMap } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import { extendedResources, gpusIn, plus } from "../../placement/amounts.js";
import { groupBy, sum } from "../../support/collections.js";
import { digest } from "../../support/json.js";
import { startMeter } from "../usage/meter.js";
import type { Order } from "./candidates.js";
import { nodeFor } from "./fit.js";

export interface NewClaim {
  readonly name: string;
  readonly spec: ClaimSpec;
}

interface Purchase {
  readonly holder: Holder;
  readonly nodeLabels: StringMap | undefined;
  /** The next number in the sequence of the holder's claims. */
  readonly sequence: number;
  readonly timeout: number;
  /**
   * The names of all claims. A new claim must avoid them, since a claim keeps its name when its machines change holder.
   */
  readonly takenNames: ReadonlySet<string>;
}

/** Where single machines cannot be removed, an order is split into this many claims, so that parts can go back. */
const MAX_CLAIMS_PER_ORDER = 8;

export function claimsFor(order: Order, { holder, nodeLabels, timeout, takenNames, ...first }: Purchase): NewClaim[] {
  const { offer, demand, count } = order;
  const { source, revision, type, zone, market, price, gpuModel, removable, backend, strategy, setName } = offer;
  const { labels, taints, allocatable } = nodeFor(demand, offer);
  const node = { labels, allocatable, taints: taints.map(({ key, value, effect }) => ({ key, value, effect })) };
  const wanted = extendedResources(plus(demand.requests, demand.spare));
  const each = removable ? count : Math.ceil(count / MAX_CLAIMS_PER_ORDER);
  const claims: NewClaim[] = [];
  for (let left = count, { sequence } = first; left > 0; sequence++) {
    // The name has 15 characters, the most that OCM allows for a node pool.
    const name = `sw-${digest([holder.owner.uid, sequence], 12)}`;
    if (takenNames.has(name)) continue;
    const meter = startMeter(holder.owner, "booting", holder.since);
    const spec: ClaimSpec = {
      backend,
      offer: { source, revision, type, zone, market, price, removable, gpus: gpusOfOne(order), gpuModel, node },
      set: strategy === "reuse" ? setName : `${setName}${name}`,
      strategy,
      resources: wanted.filter((resource) => !resource.startsWith(DEVICE_CLASS_PREFIX)),
      nodeLabels,
      sequence,
      orderedAt: holder.since,
      deadline: timestamp(Date.parse(holder.since) + timeout),
      machines: Array.from({ length: Math.min(each, left) }, () => ({ holder, meter })),
    };
    claims.push({ name, spec });
    left -= each;
  }
  return claims;
}

export function gpusOfOne({ offer, demand }: Order): number {
  return offer.gpus ?? Math.ceil(gpusIn(nodeFor(demand, offer).allocatable));
}

/** Such as "1 m5.xlarge, 2 g4dn.xlarge", from a claim's spec for each machine. */
export function listed(machines: readonly ClaimSpec[]): string {
  const byType = groupBy(machines, ({ offer }) => offer.type);
  return [...byType].map(([type, all]) => `${all.length} ${type}`).join(", ");
}

/** Undefined if any price is not known. */
export function pricePerHourOf(machines: readonly ClaimSpec[]): number | undefined {
  const prices = machines.flatMap(({ offer }) => offer.price?.perHour ?? []);
  return prices.length === machines.length ? sum(prices) : undefined;
}
