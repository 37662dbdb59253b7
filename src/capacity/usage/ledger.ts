// The MachineUsage pages. Each claim's rows are added once, and old pages are folded into monthly totals once.
import { type MachineClaim, MachineClaims } from "../../api/machine-claim.js";
import {
  type MachineUsage,
  MachineUsages,
  pageName,
  USAGE_NAMESPACE_LABEL,
  type UsageRow,
} from "../../api/machine-usage.js";
import type { KubeClient } from "../../kube/client.js";
import { type CacheReader, type Context, index, view } from "../../runtime/index.js";
import { groupBy } from "../../support/collections.js";
import { claimId, currentPages, dayOf, monthOf, rollUp, type Usage, usageOf } from "./rows.js";

/** A full page is about 60 kB. The newest page is rewritten each time that a claim ends. */
const ROWS_PER_PAGE = 250;
/** How long usage rows keep the name of their workload: a whole month, and the two weeks in which its bill is read. */
const DETAIL_MS = 45 * 86_400_000;

/** A page without its detail, so that the operator's memory grows with days and not with workloads. */
export const PageView = view(MachineUsages, {
  pageSize: 20,
  keep: ({ spec: { namespace, page, through, rows } }) => ({
    namespace,
    page,
    through,
    size: rows.length,
    claims: rows.flatMap(({ claim }) => claim ?? []),
    totals: page === 0 ? rows : rollUp(rows, dayOf),
  }),
});
export const pagesByNamespace = index(PageView, ({ namespace }) => [namespace]);

/** The rows of the claims that exist and are on no page yet, by namespace. */
export function unrecordedUsage(cache: CacheReader): Map<string, Usage[]> {
  const rows = cache.list(MachineClaims).flatMap(usageOf);
  return groupBy(
    rows.filter(({ namespace, claim = "", accruing }) => accruing || !isRecorded(cache, namespace, claim)),
    ({ namespace }) => namespace,
  );
}

/** The daily and monthly totals of a namespace's ended claims. */
export function recordedTotals(cache: CacheReader, namespace: string): UsageRow[] {
  return currentPages(cache.lookup(pagesByNamespace, namespace)).flatMap(({ totals }) => totals);
}

function isRecorded(cache: CacheReader, namespace: string, claim: string): boolean {
  return cache.lookup(pagesByNamespace, namespace).some(({ claims }) => claims.includes(claim));
}

/** Each write names the version of the page that it read, so a stale cache or a second leader only causes a retry. */
export class Ledger {
  /** Writes are made one at a time, since concurrent writes to one page would only conflict. */
  #last: Promise<unknown> = Promise.resolve();

  /** Adds the rows of a claim whose machines are all gone. It may be repeated until the claim is deleted. */
  async record(claim: MachineClaim, context: Context): Promise<void> {
    for (const [namespace, usage] of groupBy(usageOf(claim), (row) => row.namespace)) {
      const rows = usage.map(({ namespace: _, ...row }) => row);
      await this.#inTurn(() => append(namespace, claimId(claim), rows, context));
    }
  }

  /** Folds a namespace's oldest page into its totals if that is due. Returns when to call again. */
  expire(namespace: string, now: number, { cache, client }: Context): Promise<number | undefined> {
    return this.#inTurn(async () => {
      const pages = cache.lookup(pagesByNamespace, namespace);
      const current = currentPages(pages);
      for (const counted of pages.filter((page) => !current.includes(page)))
        await client.delete(MachineUsages, counted);
      const oldest = current.find(({ page }) => page > 0);
      if (!oldest) return undefined;
      const dueAt = Math.max(0, ...oldest.totals.map(({ to }) => Date.parse(to))) + DETAIL_MS;
      if (now < dueAt) return dueAt;
      const [{ spec }, totals] = await Promise.all([
        client.get(MachineUsages, oldest),
        client.find(MachineUsages, { name: pageName(namespace, 0) }),
      ]);
      if ((totals?.spec.through ?? 0) >= spec.page) return now;
      const rows = rollUp([...(totals?.spec.rows ?? []), ...spec.rows], monthOf);
      await writePage(client, totals, { namespace, page: 0, through: spec.page, rows });
      return now;
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work, work);
    this.#last = result;
    return result;
  }
}

async function append(namespace: string, claim: string, rows: UsageRow[], { cache, client }: Context): Promise<void> {
  if (isRecorded(cache, namespace, claim)) return;
  const last = currentPages(cache.lookup(pagesByNamespace, namespace)).at(-1);
  const stored = last?.page ? await client.get(MachineUsages, last) : undefined;
  if (stored?.spec.rows.some((row) => row.claim === claim)) return;
  if (stored && stored.spec.rows.length < ROWS_PER_PAGE) {
    await writePage(client, stored, { ...stored.spec, rows: [...stored.spec.rows, ...rows] });
  } else {
    await writePage(client, undefined, { namespace, page: (last?.page || last?.through || 0) + 1, rows });
  }
}

async function writePage(
  client: KubeClient,
  stored: MachineUsage | undefined,
  spec: MachineUsage["spec"],
): Promise<void> {
  const metadata = { name: pageName(spec.namespace, spec.page), labels: { [USAGE_NAMESPACE_LABEL]: spec.namespace } };
  if (stored) await client.replace(MachineUsages, { ...stored, spec });
  else await client.create(MachineUsages, { metadata, spec });
}
