// Which offers may serve a demand, best first; or why none can.
import { ARCH_LABEL, OS_LABEL } from "../../api/core.js";
import type { GrantReason } from "../../api/reasons.js";
import { extendedResources, formatAmount, gpusIn, plus } from "../../placement/amounts.js";
import { formatTaint, untolerated } from "../../placement/node-fit.js";
import { podsInZones } from "../../placement/zone-room.js";
import { SlipwayError } from "../../support/errors.js";
import { valueAt } from "../../support/json.js";
import { didYouMean } from "../../support/nearest.js";
import { nodeFor, obstacleOn, type PoolDemand, podsPerMachine, roomOn, type Tenancy } from "./fit.js";
import { type NeedGroup, type Offer, offerKey } from "./snapshot.js";
import { exceeds, type LimitRoom } from "./source-limits.js";

/** The request cannot be met as things are. Nothing is bought. */
export class Refusal extends SlipwayError {
  override name = "Refusal";
  readonly reason: GrantReason;

  constructor(reason: GrantReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** The offers that one holder can choose from, and what restricts its choice. */
export interface Choice extends Tenancy {
  readonly offers: readonly Offer[];
  /** Keys of offers that failed, the latest last. They are taken only if no other will do. */
  readonly avoid: readonly string[];
  /** The types that its namespace may have. Undefined allows all. */
  readonly allowedTypes: readonly string[] | undefined;
  /** What the backends' own limits have left. A plan that needs more is taken only if no other will do. */
  readonly limitRoom?: LimitRoom;
  /** True if the namespace has a cost budget. A machine with no price could not be counted against it. */
  readonly needsPrice?: boolean;
  /** How many spare machines of each offer the holder could take over, by `offerKey`. */
  readonly spares?: ReadonlyMap<string, number>;
}

/** Some machines of one offer, for one pool. */
export interface Order {
  readonly demand: PoolDemand;
  readonly offer: Offer;
  readonly podsPerMachine: number;
  readonly count: number;
}

const INFRA_LABEL = "node-role.kubernetes.io/infra";
export const SPOT_LABEL = "machine.openshift.io/interruptible-instance";

interface Test {
  passes(offer: Offer): boolean;
  /** The reason and message for when all of `offers`, which passed the earlier tests, fail this one. */
  refusal(offers: readonly [Offer, ...Offer[]]): [GrantReason, string];
}

/** Orders for `count` pods, one for each offer that could serve them. Throws a Refusal if there is none. */
export function candidatesFor(demand: PoolDemand, count: number, choice: Choice): Order[] {
  let offers = offersOfType(demand.groups[0], choice);
  for (const { passes, refusal } of testsFor(demand, choice)) {
    const passing = offers.filter(passes);
    if (passing.length === 0) {
      const [reason, why] = refusal(offers as [Offer, ...Offer[]]);
      const instead = reason === "MachineTooSmall" ? typesThatFit(demand, choice) : "";
      throw new Refusal(reason, `A pod of ${demand.groups[0].name} could never run: ${why}.${instead}`);
    }
    offers = passing;
  }
  const orders = offers.map((offer): Order => {
    const each = podsPerMachine(demand, offer, choice);
    return { demand, offer, podsPerMachine: each, count: Math.ceil(count / each) };
  });
  const plans = orders.map((order): [Order] => [order]);
  const [cheapest] = cheapestPlan(plans, { avoid: [] }) as [Order];
  const similar = plans.filter(([order]) => isComparable(order, cheapest));
  return similar.sort(byCost(similar, choice)).map(([order]) => order);
}

/** A sentence that names a few of the allowed types that would pass every test, or nothing. */
function typesThatFit(demand: PoolDemand, choice: Choice): string {
  const tests = testsFor(demand, choice);
  const types = choice.offers
    .filter(
      (offer) => (choice.allowedTypes?.includes(offer.type) ?? true) && tests.every(({ passes }) => passes(offer)),
    )
    .sort((a, b) => (a.gpus ?? 0) - (b.gpus ?? 0) || (a.node.allocatable.cpu ?? 0) - (b.node.allocatable.cpu ?? 0))
    .map(({ type }) => type);
  return types.length > 0 ? ` These would fit: ${[...new Set(types)].slice(0, 3).join(", ")}.` : "";
}

/**
 * When the best offer is sold out, another type may replace it only if it has no more GPUs, and at most twice the CPUs
 * and the price.
 */
function isComparable(order: Order, best: Order): boolean {
  if (order.offer.type === best.offer.type) return true;
  const within = (times: number, of: (offer: Offer) => number | undefined): boolean =>
    order.count * (of(order.offer) ?? 0) <= times * best.count * (of(best.offer) ?? Number.POSITIVE_INFINITY);
  return (
    within(1, ({ gpus }) => gpus) &&
    within(2, ({ node }) => node.allocatable.cpu) &&
    within(2, ({ price, market }) => (market === "spot" ? undefined : price?.perHour))
  );
}

type Plan = readonly Order[];
type Preferences = Pick<Choice, "avoid" | "spares" | "limitRoom">;

/** The first of the plans that no other beats. */
export function cheapestPlan<P extends Plan>(plans: readonly P[], preferences: Preferences): P | undefined {
  const compare = byCost(plans, preferences);
  return plans.reduce((best, plan) => (best && compare(best, plan) <= 0 ? best : plan), plans[0]);
}

/** Compares whole plans: by price if all their prices are known, else the fewest GPUs, CPUs, bytes and boots first. */
function byCost(plans: readonly Plan[], { avoid, spares, limitRoom }: Preferences): (a: Plan, b: Plan) => number {
  const priced = plans.every((plan) => plan.every(({ offer }) => offer.price));
  // The first measure that differs decides, and the later ones are not worked out.
  const measures: Array<(plan: Plan) => number> = [
    (plan) => (limitRoom ? Number(exceeds(plan, limitRoom)) : 0),
    (plan) => (avoid.length > 0 ? Math.max(-1, ...plan.map(({ offer }) => avoid.indexOf(offerKey(offer)))) : 0),
    (plan) =>
      total(plan, ({ offer, demand }) => Number(demand.groups[0].market === "spot-first" && offer.market !== "spot")),
    (plan) => total(plan, ({ offer }) => Number(offer.gpus === undefined)),
    (plan) => (priced ? Math.round(total(plan, ({ offer, count }) => count * (offer.price?.perHour ?? 0)) * 1e6) : 0),
    (plan) => total(plan, ({ offer, count }) => count * (offer.gpus ?? 0)),
    (plan) => total(plan, ({ offer, count }) => count * (offer.node.allocatable.cpu ?? 0)),
    (plan) => total(plan, ({ offer, count }) => count * (offer.node.allocatable.memory ?? 0)),
    (plan) => total(plan, ({ offer, count }) => Math.max(0, count - (spares?.get(offerKey(offer)) ?? 0))),
  ];
  return (a, b) => {
    for (const measure of measures) {
      const difference = measure(a) - measure(b);
      if (difference !== 0) return difference;
    }
    return 0;
  };
}

function total(plan: Plan, of: (order: Order) => number): number {
  return plan.reduce((all, order) => all + of(order), 0);
}

function offersOfType({ type }: NeedGroup, { offers, allowedTypes }: Choice): Offer[] {
  const named = offers.filter((offer) => (type ?? offer.type) === offer.type);
  if (named.length === 0) {
    const hint = didYouMean(type ?? "", new Set(offers.map((offer) => offer.type)));
    const which = type === undefined ? "" : ` "${type}"`;
    throw new Refusal("UnknownMachineType", `The cluster offers no machine type${which}.${hint}`);
  }
  const allowed = named.filter((offer) => allowedTypes?.includes(offer.type) ?? true);
  if (allowed.length > 0) return allowed;
  const list = allowedTypes?.join(", ") || "none";
  throw new Refusal(
    "MachineTypeNotAllowed",
    `This namespace may not have ${type ?? "any type on offer"}. It may have: ${list}.`,
  );
}

function testsFor(demand: PoolDemand, choice: Choice): Test[] {
  const { groups, requests, spare, spread } = demand;
  const [{ type, market }] = groups;
  const wanted = plus(requests, spare);
  const devices = extendedResources(wanted);
  const noneOf = type === undefined ? "no machine type" : `no offer of ${type}`;
  const obstacle = (offer: Offer): string | undefined => obstacleOn(offer.node, demand, choice);
  const resources = [...devices, ...Object.keys(wanted)];
  const room = (offer: Offer): Readonly<Record<string, number>> => roomOn(nodeFor(demand, offer), choice.daemonSets);
  const lack = (offer: Offer): string | undefined => {
    const left = room(offer);
    return resources.find((name) => (wanted[name] ?? 0) > (left[name] ?? 0));
  };
  const traits = groups.map(unaskedTraitFor);
  return [
    {
      passes: (offer) => !["selector", "affinity"].includes(obstacle(offer) ?? ""),
      refusal: () => [
        "NoMatchingMachine",
        `${noneOf} is known to have the Node labels that it selects (${selected(groups)})`,
      ],
    },
    {
      passes: (offer) => !spread.across || offer.node.labels[spread.across.key] !== undefined,
      refusal: () => [
        "NoMatchingMachine",
        `${noneOf} is known to have the label ${spread.across?.key} that it spreads by`,
      ],
    },
    {
      passes: (offer) => traits.every((unasked) => !unasked(offer)),
      refusal: ([offer]) => {
        const trait = traits.map((unasked) => unasked(offer)).find(Boolean);
        return ["NoMatchingMachine", `the only machines that match are ${trait}, and it does not ask for that`];
      },
    },
    {
      passes: (offer) => market !== "spot" || offer.market === "spot",
      refusal: () => ["NoMatchingMachine", `${noneOf} is sold as spot`],
    },
    {
      passes: ({ node }) => node.allocatable.cpu !== undefined,
      refusal: ([offer]) => [
        "MachineTooSmall",
        `the size of ${offer.type} is not known until an administrator states it in capacity.machineTypes`,
      ],
    },
    {
      passes: (offer) => devices.every((name) => nodeFor(demand, offer).allocatable[name]),
      refusal: () => ["MachineTooSmall", `${noneOf} is known to have ${devices.join(" and ")}`],
    },
    {
      passes: (offer) => !lack(offer),
      refusal: (offers) => {
        const short = lack(offers[0]) ?? "";
        const most = Math.max(...offers.map((offer) => room(offer)[short] ?? 0));
        const left = `has ${formatAmount(most)} ${short} left after the kubelet and DaemonSets`;
        if (type !== undefined)
          return ["MachineTooSmall", `it wants ${formatAmount(wanted[short] ?? 0)} ${short}, and ${type} ${left}`];
        return ["MachineTooSmall", `no machine type has room for ${describe(wanted)} after the kubelet and DaemonSets`];
      },
    },
    {
      passes: (offer) => type !== undefined || !offer.gpus || devices.length > 0 || gpusIn(wanted) > 0,
      refusal: ([offer]) => [
        "MachineTooSmall",
        `it wants no GPU, and only GPU types such as ${offer.type} have room for ${describe(wanted)}; name the type to get one`,
      ],
    },
    {
      passes: (offer) => !obstacle(offer),
      refusal: ([{ type: name, node }]) => {
        const taint = groups.map(({ tolerations }) => untolerated(node.taints, tolerations)).find(Boolean);
        return [
          "MachineTainted",
          `machines of type ${name} have the taint ${taint && formatTaint(taint)}, which it does not tolerate`,
        ];
      },
    },
    {
      passes: ({ node: { topology } }) => !topology || groups.every((group) => podsInZones(group, topology, 1) > 0),
      refusal: ([offer]) => [
        "MachineTooSmall",
        `the kubelet on ${offer.type} could not align it with the machine's NUMA zones`,
      ],
    },
    {
      passes: (offer) => podsPerMachine(demand, offer, choice) > 0,
      refusal: () => [
        "MachineTooSmall",
        `its affinity puts all ${demand.count} pods on one Node, and ${noneOf} holds them`,
      ],
    },
    {
      passes: ({ price }) => price !== undefined || !choice.needsPrice,
      refusal: ([offer]) => [
        "PriceUnknown",
        `its namespace has a budget, and ${offer.type} has no price until an administrator states it in capacity.prices`,
      ],
    },
  ];
}

/** Names a trait of an offer that a pod must ask for to get, such as spot or another OS, if this group has not. */
function unaskedTraitFor(group: NeedGroup): (offer: Offer) => string | undefined {
  const mentioned = new Set(selectedKeys(group));
  const os = valueAt(group.spec, ["os", "name"]) ?? (mentioned.has(OS_LABEL) ? undefined : "linux");
  return ({ node: { labels }, market }) => {
    if (market === "spot" && group.market === "on-demand" && !mentioned.has(SPOT_LABEL)) return "spot machines";
    if (INFRA_LABEL in labels && !mentioned.has(INFRA_LABEL)) return "infra nodes";
    if (os !== undefined && labels[OS_LABEL] !== os) return `${labels[OS_LABEL]} machines`;
    // Many images are built only for amd64, so another architecture must be asked for.
    const unusual = labels[ARCH_LABEL] !== "amd64" && group.type === undefined && !mentioned.has(ARCH_LABEL);
    return unusual ? `${labels[ARCH_LABEL]} machines` : undefined;
  };
}

/** The Node labels that the group's selector and affinity speak of. */
export function selectedKeys({ nodeSelector, terms = [] }: NeedGroup): string[] {
  const required = terms.flatMap(({ matchExpressions = [] }) => matchExpressions.map(({ key }) => key));
  return [...Object.keys(nodeSelector), ...required];
}

function selected(groups: readonly NeedGroup[]): string {
  const parts = groups.flatMap(({ nodeSelector, terms = [] }) => [
    ...Object.entries(nodeSelector).map(([key, value]) => `${key}=${value}`),
    ...terms
      .flatMap(({ matchExpressions = [], matchFields = [] }) => [...matchExpressions, ...matchFields])
      .map(({ key, operator, values = [] }) => `${key} ${operator} ${values.join("|")}`.trim()),
  ]);
  return [...new Set(parts)].filter((part) => !part.startsWith("slipway.dev/")).join(", ");
}

function describe({ pods: _slot, ...requests }: Readonly<Record<string, number>>): string {
  const parts = Object.entries(requests).map(([name, amount]) => `${formatAmount(amount)} ${name}`);
  return parts.join(", ") || "a pod";
}
