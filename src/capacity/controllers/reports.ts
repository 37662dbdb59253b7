// Publishes what tenants may know: the cluster's catalog, and a report in each namespace that has anything of its own.
import {
  CATALOG_NAME,
  type Catalog,
  MACHINE_REPORT_NAME,
  MachineCatalogs,
  type MachineReport,
  MachineReports,
} from "../../api/machine-catalog.js";
import { type MachineClaim, MachineClaims } from "../../api/machine-claim.js";
import { MachineUsages } from "../../api/machine-usage.js";
import { RuntimeClasses } from "../../api/scheduling.js";
import { isNamespaceTerminating, isNotFound } from "../../kube/errors.js";
import { isDeleting } from "../../kube/objects.js";
import {
  type Context,
  type Controller,
  defineLoop,
  type Result,
  requeueAfter,
  view,
  watch,
} from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { digest, sameJson } from "../../support/json.js";
import { catalogOffers } from "../offers/catalog.js";
import { Limits, rulesFor } from "../plan/limits.js";
import type { Snapshot } from "../plan/snapshot.js";
import { type Ledger, PageView, pagesByNamespace, unrecordedUsage } from "../usage/ledger.js";
import { currentPages, dayOf, rollUp } from "../usage/rows.js";
import { NamespaceView } from "../views.js";

/** A report names the workloads of this many of the newest usage pages, and has only totals of the rest. */
const DETAILED_PAGES = 4;
/**
 * Machines change often while work comes and goes. After a round of writes, the next waits this many times as long as
 * that round took.
 */
const REST_FACTOR = 10;
const LEAST_REST_MS = 200;
const HOUR_MS = 3_600_000;

const ReportView = view(MachineReports, { pageSize: 20, keep: () => ({}) });

export class Reports {
  readonly #ledger: Ledger;
  #snapshot: Snapshot | undefined;
  #wake: (() => void) | undefined;
  #restUntil = 0;
  /**
   * Claims that have changed since the catalog was written. They are kept here because a failed one may be deleted
   * before the next write.
   */
  readonly #recent = new Map<string, MachineClaim>();
  /**
   * For each namespace, a digest of its report's inputs and of the version that was written, by which an unchanged
   * report is skipped.
   */
  readonly #written = new Map<string, string>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** The allocator calls it with each snapshot. */
  update(snapshot: Snapshot): void {
    this.#snapshot = snapshot;
    this.#wake?.();
  }

  controller(): Controller {
    const name = "machine-reports";
    const loop = defineLoop({
      name,
      watches: [PageView, ReportView],
      reads: [MachineCatalogs, NamespaceView, RuntimeClasses],
      background: async ({ enqueue, signal }) => {
        this.#wake = () => enqueue(name);
        this.#wake();
        await whenAborted(signal);
      },
      run: async (context): Promise<Result> => {
        const began = performance.now();
        if (!this.#snapshot) return undefined;
        if (began < this.#restUntil) return requeueAfter(this.#restUntil - began);
        const dueAt = await this.#publish(this.#snapshot, context);
        this.#restUntil =
          performance.now() + Math.max(LEAST_REST_MS, REST_FACTOR * Math.min(performance.now() - began, 1000));
        // No event announces that a stock-out or a usage page has expired, so a timer is needed.
        return requeueAfter(Math.min(HOUR_MS, dueAt - context.now()));
      },
    });
    const remember = watch(MachineClaims, (claim) => {
      this.#recent.set(claim.metadata.uid, claim);
      return [];
    });
    return { ...loop, triggers: [...loop.triggers, remember] };
  }

  /** Returns when the next page of usage expires. */
  async #publish(snapshot: Snapshot, context: Context): Promise<number> {
    const { cache } = context;
    const { settings } = snapshot;
    const namespaces = new Map(cache.list(NamespaceView).map((one) => [one.metadata.name, one]));
    const limits = new Limits({ settings, claims: snapshot.claims, namespaces });
    await this.#writeCatalog(snapshot, limits, context);

    for (const namespace of this.#written.keys()) if (!namespaces.has(namespace)) this.#written.delete(namespace);
    const unrecorded = unrecordedUsage(cache);
    for (const [namespace, object] of namespaces) {
      if (isDeleting(object)) continue;
      const { nodeSelector, paused } = object;
      const usage = (unrecorded.get(namespace) ?? []).map(({ namespace: _, ...row }) => row);
      const own = { rules: rulesFor(settings, namespace), nodeSelector, paused, limits: limits.use(namespace), usage };
      const isPlain =
        !Object.hasOwn(settings.namespaces, namespace) &&
        !nodeSelector &&
        paused === undefined &&
        usage.length === 0 &&
        cache.lookup(pagesByNamespace, namespace).length === 0 &&
        own.limits.every(({ scope }) => scope.startsWith("namespace/"));
      await this.#writeReport(namespace, isPlain ? undefined : own, context).catch((error: unknown) => {
        if (!isNotFound(error) && !isNamespaceTerminating(error)) throw error;
      });
    }

    let dueAt = Number.POSITIVE_INFINITY;
    for (const namespace of new Set(cache.list(PageView).map((page) => page.namespace)))
      dueAt = Math.min(dueAt, (await this.#ledger.expire(namespace, context.now(), context)) ?? dueAt);
    return dueAt;
  }

  async #writeCatalog(snapshot: Snapshot, limits: Limits, { cache, client, events, now }: Context): Promise<void> {
    const stored = cache.get(MachineCatalogs, CATALOG_NAME);
    const { perNamespace, idleTimeout, replaceAfter, keepWarm, maxHoldTime } = snapshot.settings;
    const recent = new Map(this.#recent);
    const forget = (): void => {
      for (const [uid, claim] of recent) if (this.#recent.get(uid) === claim) this.#recent.delete(uid);
    };
    const catalog: Catalog = {
      offers: catalogOffers(
        { ...snapshot, claims: [...snapshot.claims, ...recent.values()] },
        stored?.catalog?.offers ?? [],
        now(),
      ),
      outage: snapshot.outage?.message,
      runtimeClasses: cache
        .list(RuntimeClasses)
        .flatMap(({ metadata: { name }, overhead, scheduling }) =>
          overhead || scheduling ? { metadata: { name }, overhead, scheduling } : [],
        ),
      perNamespace,
      unknownNamespaces: Object.keys(snapshot.settings.namespaces).filter((name) => !cache.get(NamespaceView, name)),
      timeouts: { idleTimeout, replaceAfter, keepWarm, maxHoldTime },
      limits: limits.use(),
    };
    if (sameJson(stored?.catalog, catalog)) return forget();
    const written = stored
      ? await client.replace(MachineCatalogs, { ...stored, catalog })
      : await client.create(MachineCatalogs, { metadata: { name: CATALOG_NAME }, catalog });
    forget();
    for (const name of catalog.unknownNamespaces.filter((one) => !stored?.catalog?.unknownNamespaces.includes(one)))
      events.warning(written, "UnknownNamespace", `capacity.namespaces has rules for ${name}, which does not exist.`);
  }

  async #writeReport(namespace: string, own: MachineReport["report"] | undefined, context: Context): Promise<void> {
    const { cache, client } = context;
    const metadata = { name: MACHINE_REPORT_NAME, namespace };
    const stored = cache.get(ReportView, metadata);
    if (!own) {
      this.#written.delete(namespace);
      if (stored) await client.delete(MachineReports, stored);
      return;
    }
    const pages = currentPages(cache.lookup(pagesByNamespace, namespace));
    const stamp = (version: string | undefined): string =>
      digest([own, pages.map((page) => page.metadata.resourceVersion), version]);
    if (this.#written.get(namespace) === stamp(stored?.metadata.resourceVersion)) return;

    const detailed = pages.slice(-DETAILED_PAGES).filter(({ page }) => page > 0);
    const monthly = pages.find(({ page }) => page === 0)?.totals ?? [];
    const daily = pages.slice(0, -DETAILED_PAGES).flatMap(({ page, totals }) => (page > 0 ? totals : []));
    const read = await Promise.all(detailed.map((page) => client.get(MachineUsages, page)));
    const recorded = read.flatMap(({ spec }) => spec.rows);
    // A claim may have been copied to a usage page since the cache was read, and must not be counted twice.
    const claims = new Set(recorded.map(({ claim }) => claim));
    const usage = [
      ...monthly,
      ...rollUp(daily, dayOf),
      ...recorded,
      ...own.usage.filter(({ claim }) => !claims.has(claim)),
    ];
    const report = { ...own, usage };
    const { resourceVersion } = stored?.metadata ?? {};
    // The API server writes nothing if the report is as it was, as after a restart.
    const written = resourceVersion
      ? await client.replace(MachineReports, { metadata: { ...metadata, resourceVersion }, report })
      : await client.create(MachineReports, { metadata, report });
    this.#written.set(namespace, stamp(written.metadata.resourceVersion));
  }
}
