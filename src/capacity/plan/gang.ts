// Chooses the machines for a gang that has none: which groups share a pool, in which zone, from which offers.
import type { GrantPool } from "../../api/machine-grant.js";
import { bySize } from "../../placement/demand.js";
import { groupBy, sum } from "../../support/collections.js";
import { type Choice, cheapestPlan, type Order, Refusal } from "./candidates.js";
import { demandOf, type PoolDemand, podsPerMachine } from "./fit.js";
import { choosesZone, ordersByZone } from "./orders.js";
import type { NeedGroup } from "./snapshot.js";

export interface GangPlan {
  readonly pools: GrantPool[];
  readonly orders: Order[];
}

/** The pool of a group that shares with no other. */
export function ownPool({ index }: Pick<NeedGroup, "index">): GrantPool {
  return { id: `g${index}`, podGroups: [index] };
}

/**
 * Plans the machines for a gang. If no offer will do, it throws a Refusal that names the pod group and what is missing.
 */
export function planGang(groups: readonly NeedGroup[], choice: Choice): GangPlan {
  const demands = groups.filter(({ count }) => count > 0).map((group) => demandOf(ownPool(group).id, [group]));
  // This throws for a group that no zone can serve, so that the refusal names the real cause and not one zone's.
  const choices = demands.map((demand) => ordersByZone(demand, choice));
  const anywhere = choices.flatMap((ordersIn) => ordersIn(undefined));
  const zones = [...new Set(choice.offers.flatMap(({ zone }) => zone ?? []))].sort();
  const refusals: Refusal[] = [];
  const plans = zones.flatMap((zone) => {
    try {
      return [choices.flatMap((ordersIn) => ordersIn(zone))];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusals.push(error);
      return [];
    }
  });
  const together = plans.filter((orders) => zonesOf(orders) <= 1);
  const best = cheapestPlan(together.length > 0 ? together : plans, choice);
  // If the user has named types that no single zone offers together, the gang may span zones.
  const mayScatter = demands.every((demand) => demand.groups[0].type !== undefined || choosesZone(demand));
  if (!best && refusals[0] && !mayScatter) throw refusals[0];

  const { pools, orders } = share(best ?? anywhere, choice);
  // A group with no pods gets a pool too, so that pods that it gains later are pinned and get machines.
  const empty = groups.filter(({ count }) => count === 0).map(ownPool);
  return { pools: [...pools, ...empty].sort((a, b) => (a.podGroups[0] ?? 0) - (b.podGroups[0] ?? 0)), orders };
}

function zonesOf(orders: readonly Order[]): number {
  return new Set(orders.flatMap(({ offer, demand }) => (demand.spread.across ? [] : (offer.zone ?? [])))).size;
}

interface Shared {
  readonly order: Order;
  readonly extras: readonly number[];
}

/** Lets groups of one offer share machines, where that needs fewer of them. */
function share(orders: readonly Order[], choice: Choice): GangPlan {
  const shared: Shared[] = [];
  for (const alike of groupBy(orders, ({ offer }) => offer).values()) {
    const pools: Shared[] = [];
    for (const order of alike.toSorted((a, b) => bySize(b.demand, a.demand))) {
      const joined = pools.map((pool) => join(pool, order, choice));
      const at = joined.findIndex(Boolean);
      if (at < 0) pools.push({ order, extras: [] });
      else pools[at] = joined[at] as Shared;
    }
    shared.push(...pools);
  }
  const pools = new Map<string, GrantPool>();
  for (const { order, extras } of shared) {
    const podGroups = order.demand.groups.map(({ index }) => index).sort((a, b) => a - b);
    pools.set(order.demand.pool, {
      id: order.demand.pool,
      podGroups,
      ...(extras.length > 0 && { extras: [...extras] }),
    });
  }
  return { pools: [...pools.values()], orders: shared.map(({ order }) => order) };
}

function join({ order, extras }: Shared, other: Order, choice: Choice): Shared | undefined {
  const [group] = other.demand.groups;
  const [first] = order.demand.groups;
  if (order.demand.spread.exclusive || other.demand.spread.exclusive) return undefined;
  if (first.type !== group.type || first.market !== group.market) return undefined;
  const groups: PoolDemand["groups"] = [...order.demand.groups, group];
  const ways = [extras, [...extras, group.index]].map((left): Shared => {
    const demand = demandOf(order.demand.pool, groups, left);
    const each = podsPerMachine(demand, order.offer, choice);
    return {
      extras: left,
      order: { demand, offer: order.offer, podsPerMachine: each, count: Math.ceil(demand.count / each) },
    };
  });
  const [best] = ways.sort((a, b) => Number(a.order.count > b.order.count) - Number(a.order.count < b.order.count));
  return best && best.order.count < sum([order.count, other.count]) ? best : undefined;
}
