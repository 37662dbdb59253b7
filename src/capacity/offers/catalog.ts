// The offers as tenants see them, with what recent purchases have shown about each. Pure.
import type { CatalogOffer } from "../../api/machine-catalog.js";
import type { MachineClaim } from "../../api/machine-claim.js";
import { groupBy } from "../../support/collections.js";
import { roomOn } from "../plan/fit.js";
import { type Offer, offerKey, type Snapshot } from "../plan/snapshot.js";

const STOCK_OUT_MEMORY_MS = 86_400_000;
const FAILURES = ["MachineFailed", "ProvisioningTimeout"];

/**
 * `before` is the previous catalog. It is the only record of the boot times and stock-outs of claims that have gone.
 */
export function catalogOffers(
  { offers, daemonSets, claims }: Pick<Snapshot, "offers" | "daemonSets" | "claims">,
  before: readonly CatalogOffer[],
  now: number,
): CatalogOffer[] {
  const earlier = new Map(before.map((offer) => [offerKey(offer), offer]));
  const bought = groupBy(claims, ({ spec }) => offerKey(spec.offer));
  return offers.map((offer): CatalogOffer => {
    const { source, revision, type, zone, market, price, gpus, gpuModel, removable, node } = offer;
    const [own = [], last] = [bought.get(offerKey(offer)), earlier.get(offerKey(offer))];
    const failedAt = [last?.soldOutAt ?? [], own.flatMap(failureTimes)].flat().sort().at(-1);
    const taints = node.taints.map(({ key, value, effect }) => ({ key, value, effect }));
    return {
      ...{ source, revision, type, zone, market, price, gpus, gpuModel, removable },
      node: { labels: node.labels, taints, allocatable: roomOn(node, daemonSets) },
      soldOutAt: failedAt && now - Date.parse(failedAt) < STOCK_OUT_MEMORY_MS ? failedAt : undefined,
      bootSeconds: lastBootSeconds(own) ?? last?.bootSeconds,
    };
  });
}

/**
 * Turns a catalog entry into an offer for quotes. DaemonSets are already subtracted from its Node, and nothing can be
 * bought through it.
 */
export function offerOf({ gpus, ...offer }: CatalogOffer): Offer {
  return { ...offer, gpus, backend: { type: "" }, setName: "" };
}

function failureTimes({ spec }: MachineClaim): string[] {
  return spec.machines.flatMap(({ release, readyAt }) =>
    release && !readyAt && FAILURES.includes(release.reason) ? release.at : [],
  );
}

function lastBootSeconds(claims: readonly MachineClaim[]): number | undefined {
  const boots = claims.flatMap(({ spec, status }) =>
    spec.machines.flatMap(({ readyAt }, index) => {
      const isFirst = readyAt && spec.offer.node && !spec.adopted && !status?.machines[index]?.lostAt;
      return isFirst ? { readyAt, seconds: (Date.parse(readyAt) - Date.parse(spec.orderedAt)) / 1000 } : [];
    }),
  );
  const last = boots.sort((a, b) => a.readyAt.localeCompare(b.readyAt)).at(-1);
  return last && Math.max(0, last.seconds);
}
