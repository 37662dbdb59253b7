// Gathers one snapshot of the cluster for the allocator.
import type { KueueKinds } from "../../api/kueue.js";
import { CATALOG_NAME, MachineCatalogs, PAUSE_ANNOTATION } from "../../api/machine-catalog.js";
import { isReleased, MachineClaims, payerOf } from "../../api/machine-claim.js";
import { MachineGrants, type OwnerRef } from "../../api/machine-grant.js";
import { QUEUE_REPORT_NAME } from "../../api/queue-report.js";
import { identityOf } from "../../api/reasons.js";
import { MissingApiError } from "../../kube/errors.js";
import { isDeleting, keyOf } from "../../kube/objects.js";
import { averageUse } from "../../placement/order.js";
import type { CacheReader, Context } from "../../runtime/index.js";
import { messageOf } from "../../support/errors.js";
import { sameJson } from "../../support/json.js";
import type { Backends, Catalog } from "../backends/backends.js";
import { configReader } from "../instascale.js";
import { isFormat1, migrateGrant } from "../migration/format-1.js";
import { adopt } from "../migration/instascale.js";
import { offerFrom } from "../offers/predict.js";
import { Samples } from "../offers/samples.js";
import type { Owner } from "../owners/owner.js";
import { OWNER_KINDS } from "../owners/table.js";
import { rulesFor } from "../plan/limits.js";
import { type Denial, type NamespaceState, type NodeState, offerKey, type Snapshot } from "../plan/snapshot.js";
import type { CapacitySettings } from "../settings.js";
import { spendingOf } from "../usage/cost.js";
import { recordedTotals, unrecordedUsage } from "../usage/ledger.js";
import type { Usage } from "../usage/rows.js";
import { DaemonSetView, NamespaceView, NodeView, pinnedPods, podsByNode, StandingView } from "../views.js";
import type { GpuActivity } from "./gpu-activity.js";

export interface Observation {
  readonly snapshot: Snapshot;
  readonly owners: readonly Owner[];
}

export class Observer {
  readonly #settings: () => CapacitySettings;
  readonly #backends: Backends;
  readonly #gpus: GpuActivity;
  readonly #samples = new Samples();
  readonly #readConfig = configReader();
  #passiveFor: string | undefined;
  /** These arrays are reused while their content is the same, because the plan cache is keyed by their identity. */
  #stable: Pick<Snapshot, "offers" | "daemonSets"> | undefined;

  constructor(settings: () => CapacitySettings, backends: Backends, gpus: GpuActivity) {
    this.#settings = settings;
    this.#backends = backends;
    this.#gpus = gpus;
  }

  async observe(kueue: KueueKinds, context: Context): Promise<Observation> {
    const { cache, log } = context;
    const settings = this.#settings();
    const instaScale = this.#readConfig(context);
    const catalog = await this.#backends.catalog(context);
    this.#samples.refresh(catalog.sources, cache.list(MachineClaims), cache);
    const strategy = settings.strategy ?? instaScale?.strategy ?? "duplicate";
    const offers = catalog.sources
      .toSorted((a, b) => a.source.localeCompare(b.source))
      .map((source) => offerFrom(source, { ...settings, strategy }, this.#samples.of(source)));
    for (const grant of cache.list(MachineGrants).filter(isFormat1)) await migrateGrant(grant, offers, context);

    const { predecessor } = context;
    if (predecessor && predecessor !== this.#passiveFor)
      log.warn({ deployment: predecessor }, "AppWrappers are left to it");
    this.#passiveFor = predecessor;
    const types = new Set(offers.map(({ type }) => type));
    const listOwners = (): Owner[] => {
      const inputs = {
        cache,
        events: context.events,
        settings,
        kueue,
        instaScale,
        types,
        predecessor,
        holders: holdersIn(cache),
      };
      return OWNER_KINDS.flatMap((kind) => kind.list(inputs)).map((owner) => endedWithNamespace(owner, cache));
    };
    let owners = listOwners();

    const granted = new Set(cache.list(MachineGrants).map(({ spec }) => spec.owner.uid));
    const inherited = owners.filter(({ instaScaleLabels, need }) => instaScaleLabels && !granted.has(need.owner.uid));
    // If a backend cannot be asked, we cannot know what InstaScale left there, so those wrappers are not adopted yet.
    const unadopted = new Set(catalog.errors.length > 0 ? inherited.map(({ need }) => need.owner.uid) : []);
    const adoption = { backends: catalog.present, offers, provisioningTimeout: settings.provisioningTimeout };
    for (const owner of unadopted.size > 0 ? [] : inherited) await adopt(owner, adoption, context);

    const checked = new Set(holdersWithoutOwner(cache, owners).map(({ uid }) => uid));
    const unknown = new Set(unadopted);
    for (const holder of holdersWithoutOwner(cache, owners))
      if (await stillExists(holder, context)) unknown.add(holder.uid);
    // Nothing is awaited from here on, so that the whole snapshot shows the caches at one moment.
    if (inherited.length > 0 || checked.size > 0) owners = listOwners();
    for (const { uid } of holdersWithoutOwner(cache, owners)) if (!checked.has(uid)) unknown.add(uid);

    const claims = cache.list(MachineClaims);
    const names = claims.flatMap(({ status }) =>
      (status?.machines ?? []).flatMap(({ node, goneAt }) => (goneAt ? [] : (node ?? []))),
    );
    const nodes = new Map<string, NodeState>(
      names.flatMap((name) => [cache.get(NodeView, name)].flatMap((node) => (node ? [[name, node] as const] : []))),
    );
    const pods = new Set([
      ...cache.lookup(pinnedPods, "pinned"),
      ...names.flatMap((name) => cache.lookup(podsByNode, name)),
    ]);
    const current = { offers, daemonSets: cache.list(DaemonSetView) };
    if (!this.#stable || !sameJson(this.#stable, current)) this.#stable = current;
    const published = cache.get(MachineCatalogs, CATALOG_NAME);
    const boots = (published?.catalog?.offers ?? []).flatMap((offer) =>
      offer.bootSeconds === undefined ? [] : [[offerKey(offer), offer.bootSeconds] as const],
    );
    const payers = [
      ...owners.map(({ need }) => need.owner),
      ...claims.flatMap(({ spec }) => spec.machines.map(payerOf)),
    ];
    const snapshot: Snapshot = {
      settings,
      needs: owners.map(({ need }) => need),
      grants: cache.list(MachineGrants),
      claims,
      unknown,
      ...this.#stable,
      outage: outageOf(catalog),
      paused: published?.metadata.annotations?.[PAUSE_ANNOTATION],
      namespaces: namespaceStates(
        new Set(payers.flatMap((one) => one?.namespace ?? [])),
        settings,
        cache,
        context.now(),
      ),
      bootTimes: new Map(boots),
      nodes,
      pods: [...pods]
        .sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1))
        .map((pod) => (this.#gpus.idlePods.has(keyOf(pod)) ? { ...pod, gpusIdle: true } : pod)),
    };
    return { snapshot, owners };
  }
}

function namespaceStates(
  names: ReadonlySet<string>,
  settings: CapacitySettings,
  cache: CacheReader,
  now: number,
): Map<string, NamespaceState> {
  const states = new Map<string, NamespaceState>();
  let unrecorded: Map<string, Usage[]> | undefined;
  const usageIn = (namespace: string): Usage[] => {
    unrecorded ??= unrecordedUsage(cache);
    return unrecorded.get(namespace) ?? [];
  };
  for (const namespace of names) {
    const { labels, paused } = cache.get(NamespaceView, namespace) ?? {};
    const { use, priorityCap } = cache.get(StandingView, { name: QUEUE_REPORT_NAME, namespace }) ?? {};
    const { budget } = rulesFor(settings, namespace);
    states.set(namespace, {
      labels,
      paused,
      standing: { use: (use?.running ?? 0) + averageUse(use, now), priorityCap },
      spending: budget && spendingOf([...recordedTotals(cache, namespace), ...usageIn(namespace)], now),
    });
  }
  return states;
}

function holdersIn(cache: CacheReader): Map<string, OwnerRef> {
  const ofClaims = cache
    .list(MachineClaims)
    .flatMap(({ spec }) => spec.machines.flatMap(({ holder }) => holder?.owner ?? []));
  return new Map(
    [...ofClaims, ...cache.list(MachineGrants).map(({ spec }) => spec.owner)].map((owner) => [owner.uid, owner]),
  );
}

/** Holders that still keep a machine, and whose owner the caches do not show. */
function holdersWithoutOwner(cache: CacheReader, owners: readonly Owner[]): OwnerRef[] {
  const keeping = cache
    .list(MachineClaims)
    .flatMap((claim) =>
      claim.spec.machines.flatMap(({ holder }, index) => (isReleased(claim, index) ? [] : (holder?.owner ?? []))),
    );
  const missing = new Map(keeping.map((owner) => [owner.uid, owner]));
  for (const { need } of owners) missing.delete(need.owner.uid);
  return [...missing.values()];
}

/**
 * Asks the API server. An owner may be missing from the cache because that is behind, or because an edit has
 * hidden it.
 */
async function stillExists(holder: OwnerRef, { client }: Context): Promise<boolean> {
  for (const kind of OWNER_KINDS.find(({ name }) => name === holder.kind)?.versions ?? []) {
    const live = await client.find(kind, holder).catch((error: unknown) => {
      if (!(error instanceof MissingApiError)) throw error;
    });
    if (live && identityOf(live) === holder.uid && live.metadata.finalizers?.length) return true;
  }
  return false;
}

/**
 * Treats an owner as ended once its namespace is being deleted. The deletion can hang, or be forced, and the owner then
 * stays but accepts no more writes.
 */
function endedWithNamespace(owner: Owner, cache: CacheReader): Owner {
  const namespace = cache.get(NamespaceView, owner.need.owner.namespace);
  return namespace && !isDeleting(namespace) ? owner : { ...owner, need: { ...owner.need, stage: "ended" } };
}

function outageOf({ errors, present }: Catalog): Denial | undefined {
  if (errors.length > 0) return { phase: "Waiting", reason: "BackendError", message: messageOf(errors[0]) };
  const message =
    "This cluster has nothing to get machines from: no machine set, OCM account, offered NodePool or node group.";
  return present.length === 0 ? { phase: "Waiting", reason: "NoBackend", message } : undefined;
}
