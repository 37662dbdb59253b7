// Turns what an owner needs into pools of machines. Pure.
import type { GrantReason } from "../api/reasons.js";
import { parseMilli } from "../kube/quantity.js";
import {
  type Amounts,
  ceiling,
  extendedResources,
  formatAmount,
  gpusIn,
  timesWithin,
  UNIT,
} from "../placement/amounts.js";
import { type PodGroup, podCount } from "../placement/demand.js";
import { formatTaint, untolerated } from "../placement/node-fit.js";
import { groupBy, sum } from "../support/collections.js";
import { SlipwayError } from "../support/errors.js";
import { didYouMean } from "../support/nearest.js";
import { MiB } from "../support/streams.js";
import type { Offer, Size } from "./backends/backend.js";
import type { CapacitySettings } from "./settings.js";

export interface Need {
  /** The group's place among its owner's. */
  readonly index: number;
  readonly group: PodGroup;
  /** Undefined: the smallest that fits. */
  readonly type: string | undefined;
  /** Several pods may share a machine. Otherwise each gets its own. */
  readonly pack: boolean;
}

export interface Purchase {
  readonly offer: Offer;
  readonly count: number;
  readonly gpus: number;
  readonly podGroups: number[];
  readonly resources: string[];
}

/** The request cannot be met as things are. Nothing is bought. */
export class Refusal extends SlipwayError {
  override name = "Refusal";
  readonly reason: GrantReason;

  constructor(reason: GrantReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

const MAX_PODS_PER_MACHINE = 90;

/** Splits `a_b` into types. Azure's contain `_` themselves, so the longest known one wins at each step. */
export function splitTypes(label: string, known: ReadonlySet<string>): string[] {
  const words = label.split("_");
  const types: string[] = [];
  while (words.length > 0) {
    const last = words.findLastIndex((_, index) => known.has(words.slice(0, index + 1).join("_")));
    types.push(words.splice(0, Math.max(last, 0) + 1).join("_"));
  }
  return types;
}

/** Lays the sizes that an admin has stated over those of the backend. */
export function withSizes(offers: readonly Offer[], sizes: CapacitySettings["machineTypes"]): Offer[] {
  return offers.map((offer) => {
    const given = Object.hasOwn(sizes, offer.type) ? sizes[offer.type] : undefined;
    return given
      ? { ...offer, size: { cpu: parseMilli(given.cpu), memory: parseMilli(given.memory), gpus: given.gpus } }
      : offer;
  });
}

export function offerKey({ type, source }: Pick<Offer, "type" | "source">): string {
  return `${type}@${source}`;
}

/** Throws a Refusal. Offers in `avoid`, which lists the longest-failed first, are taken only if no other will do. */
export function shop(needs: readonly Need[], offers: readonly Offer[], avoid: readonly string[] = []): Purchase[] {
  const chosen = groupBy(
    needs.filter(({ group }) => group.count > 0),
    (need) =>
      candidates(need, offers).toSorted((a, b) => avoid.indexOf(offerKey(a)) - avoid.indexOf(offerKey(b)))[0] as Offer,
  );
  return [...chosen].flatMap(([offer, together]) => {
    // The scheduler may mix the pods of a pool in any way, so each counts as the largest. Separate pools can be cheaper.
    const apart = together.map((need) => purchase(offer, [need]));
    const merged = purchase(offer, together);
    return merged.count <= sum(apart.map(({ count }) => count)) ? [merged] : apart;
  });
}

function candidates({ group, type }: Need, offers: readonly Offer[]): Offer[] {
  // Few images run on every architecture, so a choice of ours keeps to the usual one unless the pods name another.
  const wanted = group.nodeSelector["kubernetes.io/arch"] ?? "amd64";
  const named = offers.filter((offer) =>
    type === undefined ? (offer.architecture ?? wanted) === wanted : offer.type === type,
  );
  if (named.length === 0) {
    const hint = didYouMean(type ?? "", new Set(offers.map((offer) => offer.type)));
    throw new Refusal(
      "UnknownMachineType",
      `The cluster offers no machine type${type === undefined ? "" : ` "${type}"`}.${hint}`,
    );
  }
  const fitting = named.filter(({ size }) =>
    type === undefined ? perMachine(group.requests, size) > 0 : !lackOf(group, size),
  );
  if (fitting.length === 0) {
    const lack =
      type === undefined
        ? `no machine type of known size holds ${describe(group.requests)}`
        : `${type} ${lackOf(group, named[0]?.size)}`;
    throw new Refusal("MachineTooSmall", `A pod of ${group.name} could never run: ${lack}.`);
  }
  const usable = fitting.filter(({ taints }) => !untolerated(taints, group.tolerations));
  const taint = usable.length === 0 && untolerated(fitting[0]?.taints ?? [], group.tolerations);
  if (taint) {
    const has = `Machines of type ${fitting[0]?.type} have the taint ${formatTaint(taint)}`;
    throw new Refusal("MachineTainted", `${has}, which the pods of ${group.name} do not tolerate.`);
  }
  return type === undefined ? usable.sort(({ size: a }, { size: b }) => compareSizes(a, b)) : usable;
}

function purchase(offer: Offer, needs: readonly Need[]): Purchase {
  const groups = needs.map(({ group }) => group);
  const largest = ceiling(...groups.map(({ requests }) => requests));
  const share = needs.every(({ pack }) => pack) ? Math.max(1, perMachine(largest, offer.size)) : 1;
  const count = Math.ceil(podCount(groups) / share);
  return {
    offer,
    count,
    gpus: count * (offer.size?.gpus ?? Math.ceil(gpusIn(largest))),
    podGroups: needs.map(({ index }) => index),
    resources: extendedResources(largest),
  };
}

/** How many such pods one machine holds, leaving room for the kubelet and DaemonSets. 0 if that is not known. */
function perMachine(requests: Amounts, size: Size | undefined): number {
  if (!size) return 0;
  const wanted = { cpu: requests.cpu ?? 0, memory: requests.memory ?? 0, gpus: gpusIn(requests), pods: 1 };
  const times = timesWithin(wanted, {
    cpu: size.cpu * 0.9 - UNIT / 2,
    memory: size.memory * 0.9 - 1536 * MiB * UNIT,
    gpus: size.gpus ?? 0,
    pods: MAX_PODS_PER_MACHINE,
  });
  // No size says how many of another device a machine has.
  return extendedResources(requests).some((name) => !name.endsWith("/gpu")) ? Math.min(times, 1) : times;
}

function lackOf({ requests }: PodGroup, size: Size | undefined): string | undefined {
  if (!size) return undefined;
  if (gpusIn(requests) > (size.gpus ?? Number.POSITIVE_INFINITY))
    return `has ${size.gpus} of the ${gpusIn(requests)} GPUs that it wants`;
  const short = (["cpu", "memory"] as const).find((name) => (requests[name] ?? 0) > size[name]);
  return (
    short && `has ${formatAmount(size[short])} of the ${formatAmount(requests[short] ?? 0)} ${short} that it wants`
  );
}

function compareSizes(a: Size | undefined, b: Size | undefined): number {
  const gpus = (size: Size | undefined): number => size?.gpus ?? Number.MAX_SAFE_INTEGER;
  return gpus(a) - gpus(b) || (a?.cpu ?? 0) - (b?.cpu ?? 0) || (a?.memory ?? 0) - (b?.memory ?? 0);
}

function describe({ pods: _slot, ...requests }: Amounts): string {
  return (
    Object.entries(requests)
      .map(([name, amount]) => `${formatAmount(amount)} ${name}`)
      .join(", ") || "a pod"
  );
}
