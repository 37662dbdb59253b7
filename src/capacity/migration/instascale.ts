// Takes over the machines that InstaScale bought, whatever the limits say.
import { type ClaimSpec, MachineClaims } from "../../api/machine-claim.js";
import { MACHINES_FINALIZER } from "../../api/machine-grant.js";
import { timestamp } from "../../kube/time.js";
import type { Context } from "../../runtime/index.js";
import { digest } from "../../support/json.js";
import type { Backend } from "../backends/backend.js";
import type { Owner } from "../owners/owner.js";
import type { Offer } from "../plan/snapshot.js";

export interface Adoption {
  readonly backends: readonly Backend[];
  readonly offers: readonly Offer[];
  readonly provisioningTimeout: number;
}

/** Writes a claim for each set or pool that InstaScale left for the wrapper. The grant is then rebuilt from those. */
export async function adopt(
  { need, instaScaleLabels = [] }: Owner,
  { backends, offers, provisioningTimeout }: Adoption,
  context: Context,
): Promise<void> {
  const { owner, groups, nodeLabels } = need;
  const found = await Promise.all(
    backends.map((backend) => backend.leftovers?.(owner, instaScaleLabels, context) ?? []),
  );
  const now = context.now();
  const orderedAt = timestamp(now);
  for (const [sequence, { backend, set, strategy, type, source, removable, count }] of found.flat().entries()) {
    const name = `sw-${digest([owner.uid, set], 12)}`;
    if (count === 0 || context.cache.get(MachineClaims, name)) continue;
    const { zone, market = "on-demand", gpus = 0, price } = offers.find((offer) => offer.type === type) ?? {};
    const podGroups = groups.filter((group) => group.type === type).map(({ index }) => index);
    const holder = { owner, pool: `g${podGroups[0] ?? name}`, podGroups, since: orderedAt };
    const spec: ClaimSpec = {
      backend,
      offer: { source, type, zone, market, gpus, price, removable },
      set,
      strategy,
      resources: [],
      nodeLabels,
      adopted: true,
      sequence,
      orderedAt,
      deadline: timestamp(now + provisioningTimeout),
      machines: Array.from({ length: count }, () => ({ holder })),
    };
    await context.client.create(MachineClaims, { metadata: { name, finalizers: [MACHINES_FINALIZER] }, spec });
  }
}
