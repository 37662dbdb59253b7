// Writes new grants, one at a time and in queue order.
import type { GrantSummary } from "../api/grant-summary.js";
import {
  type GrantPool,
  type GrantSpec,
  grantName,
  MACHINES_FINALIZER,
  type MachineGrant,
  MachineGrants,
} from "../api/machine-grant.js";
import { staleCacheError } from "../kube/errors.js";
import { isLabelKey } from "../kube/names.js";
import type { Stored } from "../kube/objects.js";
import { timestamp } from "../kube/time.js";
import { nameLabelKeys } from "../placement/pinning.js";
import { counted } from "../placement/shortfall.js";
import { addFinalizer, type Context } from "../runtime/index.js";
import { sum } from "../support/collections.js";
import { InvalidInputError, messageOf } from "../support/errors.js";
import { digest } from "../support/json.js";
import type { Backend, Offer } from "./backends/backend.js";
import type { Backends } from "./backends/registry.js";
import type { InstaScaleConfig } from "./instascale.js";
import { Budget, type Denial } from "./limits.js";
import type { Owner } from "./owners/owner.js";
import type { CapacitySettings } from "./settings.js";
import { type Need, type Purchase, Refusal, shop, withSizes } from "./shopping.js";

interface Market {
  readonly backend: Backend;
  readonly offers: readonly Offer[];
  readonly types: ReadonlySet<string>;
}

const NO_BACKEND = "This cluster has no Machine API, Cluster API or OCM account to get machines from.";

/** Lives for one pass. */
export class Buyer {
  readonly #context: Context;
  readonly #backends: Backends;
  readonly #settings: CapacitySettings;
  readonly #instaScale: InstaScaleConfig | undefined;
  #market: Promise<Market | undefined> | undefined;
  #budget: Budget | undefined;
  #verified = false;

  constructor(
    context: Context,
    backends: Backends,
    settings: CapacitySettings,
    instaScale: InstaScaleConfig | undefined,
  ) {
    this.#context = context;
    this.#backends = backends;
    this.#settings = settings;
    this.#instaScale = instaScale;
  }

  /** Grants the owner its machines, or says why not. `previous` is its grant, if an earlier attempt has left one. */
  async buy(owner: Owner, previous: Stored<MachineGrant> | undefined): Promise<GrantSummary | undefined> {
    const waiting = (denial: Denial): GrantSummary => ({ phase: "Waiting", ...denial });
    let market: Market | undefined;
    let purchases: Purchase[];
    try {
      market = await this.#open();
      if (!market) return waiting({ reason: "NoBackend", message: NO_BACKEND });
      purchases = shop(owner.needs(market.types), market.offers, previous?.spec.avoid);
    } catch (error) {
      if (error instanceof Refusal) return { phase: "Failed", reason: error.reason, message: error.message };
      if (market && error instanceof InvalidInputError)
        return { phase: "Failed", reason: "InvalidRequest", message: error.message };
      return waiting({ reason: "BackendError", message: messageOf(error) });
    }
    if (purchases.length === 0) return undefined;
    const denial = this.#aboveScaleout(owner, purchases) ?? (await this.#take(owner, purchases));
    if (denial) return denial.reason === "AboveLimit" ? { phase: "Failed", ...denial } : waiting(denial);

    const { backend } = market;
    const attempt = (previous?.spec.attempt ?? 0) + 1;
    const strategy = this.#settings.strategy ?? this.#instaScale?.strategy ?? "duplicate";
    const pools = purchases.map(({ offer, ...amounts }, index): GrantPool => {
      const id = poolId(owner, attempt, index);
      return { id, type: offer.type, source: offer.source, ...backend.locate(offer, id, strategy), ...amounts };
    });
    const { failures = 0, avoid } = previous?.spec ?? {};
    const { client } = this.#context;
    await addFinalizer(client, owner.kind, owner.object, MACHINES_FINALIZER);
    const spec = { ...this.#specFor(owner, backend, pools), attempt, failures, avoid };
    if (previous) await client.replace(MachineGrants, { ...previous, spec });
    else await this.#create(spec);
    const bought = pools.map(({ count, type }) => `${count} ${type}`).join(", ");
    this.#context.events.normal(owner.object, "MachinesRequested", `Asked for ${bought} (attempt ${attempt}).`);
    return undefined;
  }

  /** Records what InstaScale bought for the owner, whatever the limits say. False if it bought nothing. */
  async adopt(owner: Owner, labels: readonly string[]): Promise<boolean> {
    const market = await this.#open();
    const leftovers = (await market?.backend.leftovers(owner.ref, labels)) ?? [];
    if (!market || leftovers.length === 0) return false;
    let needs: Need[] = [];
    try {
      needs = owner.needs(market.types);
    } catch (error) {
      // Machines must go back even if the wrapper that they were bought for is malformed.
      if (!(error instanceof InvalidInputError)) throw error;
    }
    const pools = leftovers.map((leftover, index): GrantPool => {
      const gpus = market.offers.find(({ type }) => type === leftover.type)?.size?.gpus ?? 0;
      const podGroups = needs.filter(({ type }) => type === leftover.type).map((need) => need.index);
      return { ...leftover, id: poolId(owner, 1, index), gpus: gpus * leftover.count, podGroups, resources: [] };
    });
    await this.#create({ ...this.#specFor(owner, market.backend, pools), adopted: true });
    return true;
  }

  #open(): Promise<Market | undefined> {
    this.#market ??= this.#backends.current(this.#context).then(async (backend) => {
      const offers = withSizes((await backend?.offers()) ?? [], this.#settings.machineTypes);
      return backend && { backend, offers, types: new Set(offers.map(({ type }) => type)) };
    });
    return this.#market;
  }

  #aboveScaleout({ ref }: Owner, purchases: readonly Purchase[]): Denial | undefined {
    const wanted = sum(purchases.map(({ count }) => count));
    const max = ref.kind === "AppWrapper" ? this.#instaScale?.maxScaleout : undefined;
    if (max === undefined || wanted <= max) return undefined;
    return {
      reason: "AboveLimit",
      message: `It needs ${counted(wanted, "machine")}, and maxScaleoutAllowed is ${max}.`,
    };
  }

  async #take({ ref }: Owner, purchases: readonly Purchase[]): Promise<Denial | undefined> {
    const { cache, client } = this.#context;
    const cached = cache.list(MachineGrants);
    this.#budget ??= new Budget(this.#settings, cached);
    const denial = this.#budget.take(ref.namespace, purchases);
    if (denial || this.#verified) return denial;
    // A grant whose creation seemed to fail may exist all the same, unknown to the cache.
    const known = new Set(cached.map(({ metadata, spec }) => `${metadata.uid} ${spec.attempt}`));
    const live = await client.list(MachineGrants);
    if (live.some(({ metadata, spec }) => !known.has(`${metadata.uid} ${spec.attempt}`))) {
      throw staleCacheError("grants");
    }
    this.#verified = true;
    return undefined;
  }

  #specFor({ ref, demand }: Owner, backend: Backend, pools: GrantPool[]): GrantSpec {
    const now = Date.now();
    const keys = this.#settings.nameLabels && ref.kind === "AppWrapper" ? nameLabelKeys(ref).filter(isLabelKey) : [];
    return {
      owner: ref,
      demand,
      attempt: 1,
      failures: 0,
      backend: backend.identity,
      pools,
      nodeLabels: keys.length > 0 ? Object.fromEntries(keys.map((key) => [key, key])) : undefined,
      grantedAt: timestamp(now),
      deadline: timestamp(now + this.#settings.provisioningTimeout),
    };
  }

  async #create(spec: GrantSpec): Promise<void> {
    const metadata = { name: grantName(spec.owner.uid), finalizers: [MACHINES_FINALIZER] };
    await this.#context.client.create(MachineGrants, { metadata, spec });
  }
}

/** 15 characters, the most that OCM allows a node pool. */
function poolId({ ref }: Owner, attempt: number, index: number): string {
  return `sw-${digest([ref.uid, attempt, index], 12)}`;
}
