// Puts pods on the machines that a holder has, and orders machines for the rest.
import { ZONE_LABEL } from "../../api/core.js";
import { addTo } from "../../placement/amounts.js";
import { groupBy, sum } from "../../support/collections.js";
import { type Choice, candidatesFor, type Order, Refusal, selectedKeys } from "./candidates.js";
import { type PoolDemand, podsPerNode, type Tenancy } from "./fit.js";
import { type NodeShape, offerKey } from "./snapshot.js";

/** A machine that a holder has or awaits, while pods are being placed on it. */
export interface Room {
  readonly pool: string;
  /**
   * Undefined for a machine that an earlier release ordered, until it has joined. Its pods are assumed to fit on it.
   */
  readonly node: NodeShape | undefined;
  readonly free: Record<string, number>;
  /** Pods of the holder that are bound to it. */
  readonly bound: number;
  /** Pods that have been placed on it in this pass. */
  placed: number;
}

/** Places up to `count` pods on the rooms of their pool, in order. Returns how many found no place. */
export function place(demand: PoolDemand, count: number, rooms: readonly Room[], tenancy: Tenancy): number {
  let left = count;
  for (const room of rooms) {
    if (left === 0) break;
    if (room.pool !== demand.pool) continue;
    const peers = room.bound + room.placed;
    const taken = room.node ? Math.min(left, podsPerNode(demand, room.node, room.free, tenancy, peers)) : left;
    addTo(room.free, demand.requests, -taken);
    room.placed += taken;
    left -= taken;
  }
  return left;
}

/**
 * Places the demand's pods and orders machines for those that are left, in `zone` if one is given.
 * Throws a Refusal if no offer will do.
 */
export function provide(demand: PoolDemand, rooms: readonly Room[], choice: Choice, zone?: string): Order[] {
  if (demand.spread.across) return provideAcross(demand, rooms, choice, zone);
  const left = place(demand, demand.count, rooms, choice);
  return left > 0 ? [bestIn(zone, candidatesFor(demand, left, choice))] : [];
}

/** What `provide` orders in each zone for a holder with no machines. The offers are judged only once for all zones. */
export function ordersByZone(demand: PoolDemand, choice: Choice): (zone: string | undefined) => Order[] {
  if (demand.spread.across) return (zone) => provideAcross(demand, [], choice, zone);
  const candidates = candidatesFor(demand, demand.count, choice);
  return (zone) => [bestIn(zone, candidates)];
}

/** Whether the pods may be in other zones than the rest of their gang. */
export function choosesZone({ groups, spread }: Pick<PoolDemand, "groups" | "spread">): boolean {
  return (
    spread.across !== undefined || groups.some((group) => selectedKeys(group).some((key) => key.endsWith("/zone")))
  );
}

function bestIn(zone: string | undefined, candidates: readonly Order[]): Order {
  const [first] = candidates as [Order];
  const best = candidates.find(({ offer }) => zone === undefined || (offer.zone ?? zone) === zone);
  if (best || choosesZone(first.demand)) return best ?? first;
  const what = `No machine type that suits ${first.demand.groups[0].name} is offered in ${zone}`;
  throw new Refusal("NoMatchingMachine", `${what}, and a gang stays in one zone unless its pods select ${ZONE_LABEL}.`);
}

/** Gives each domain, such as a zone, an even share of the pods: the scheduler can always reach an even spread. */
function provideAcross(demand: PoolDemand, rooms: readonly Room[], choice: Choice, zone: string | undefined): Order[] {
  const { key, limit } = demand.spread.across as NonNullable<PoolDemand["spread"]["across"]>;
  const held = groupBy(
    rooms.filter(({ pool }) => pool === demand.pool),
    ({ node }) => node?.labels[key],
  );
  if (held.has(undefined)) return [];
  const boundIn = (domain: string | undefined): number => sum((held.get(domain) ?? []).map(({ bound }) => bound));
  const total = demand.count + sum([...held.keys()].map(boundIn));
  const domainsOf = (offers: Choice["offers"]): Array<string | undefined> => [
    ...new Set([...held.keys(), ...offers.map(({ node }) => node.labels[key])]),
  ];
  const suffice = (domains: readonly unknown[]): boolean => domains.length * limit(domains.length) >= total;

  // The existing machines are tried first. If they hold all the pods, it does not matter that the offer may be gone.
  const trial = rooms.map((room) => ({ ...room, free: { ...room.free } }));
  const served = suffice([...held.keys()]) && place(demand, demand.count, trial, choice) === 0;
  const offers = suitable(demand, choice, served);
  const working = domainsOf(offers.filter((offer) => !choice.avoid.includes(offerKey(offer))));
  const domains = working.length > 0 && suffice(working) ? working : domainsOf(offers);
  if (!suffice(domains)) {
    const what = `The ${total} pods of ${demand.groups[0].name} must be spread over more values of ${key}`;
    throw new Refusal(
      "NoMatchingMachine",
      `${what} than the ${domains.length} in which suitable machines are offered.`,
    );
  }

  const shares = new Map(domains.map((domain) => [domain, 0]));
  const load = (domain: string | undefined): number => boundIn(domain) + (shares.get(domain) ?? 0);
  const roomIn = (domain: string | undefined): number => held.get(domain)?.length ?? 0;
  for (let pod = 0; pod < demand.count; pod++) {
    const next = domains.reduce((best, one) =>
      (load(one) - load(best) || roomIn(best) - roomIn(one)) < 0 ? one : best,
    );
    shares.set(next, (shares.get(next) ?? 0) + 1);
  }
  return [...shares].flatMap(([domain, share]) => {
    const left = place(demand, share, held.get(domain) ?? [], choice);
    if (left === 0) return [];
    const there = { ...choice, offers: offers.filter(({ node }) => node.labels[key] === domain) };
    return [bestIn(zone, candidatesFor(demand, left, there))];
  });
}

function suitable(demand: PoolDemand, choice: Choice, optional: boolean): Choice["offers"] {
  try {
    return candidatesFor(demand, 1, choice).map(({ offer }) => offer);
  } catch (error) {
    if (optional && error instanceof Refusal) return [];
    throw error;
  }
}
