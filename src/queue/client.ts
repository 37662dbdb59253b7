import { type AppWrapper, type AppWrapperState, AppWrappers, hasFinished } from "../api/appwrapper.js";
import { unmetGrant } from "../api/grant-summary.js";
import { type QueuePlace, type QueueReport, QueueReports } from "../api/queue-report.js";
import { causeOf, lacksRoom } from "../api/reasons.js";
import type { KubeClient } from "../kube/client.js";
import { ifVisible } from "../kube/errors.js";
import { keyOf } from "../kube/objects.js";
import { waitForList } from "../kube/wait.js";
import type { StartEstimate } from "../placement/estimate.js";
import { byRank, reportedRank } from "../placement/order.js";
import { TimeoutError } from "../support/errors.js";

/** One workload in Slipway's queue, which is a v1beta1 AppWrapper. */
export interface QueueEntry {
  readonly namespace: string;
  readonly name: string;
  /** The AppWrapper's `status.state`. It is `Pending` while it waits. */
  readonly state: AppWrapperState;
  /**
   * Its place among all waiting workloads of the cluster, from 1. Absent until the operator has seen it, and once it is
   * dispatched.
   */
  readonly position?: number;
  /** Absent if nothing allows an estimate. */
  readonly estimatedStart?: StartEstimate;
  /** Set while room on the cluster's nodes is kept for it: on how many nodes, and since when. */
  readonly reservation?: { readonly nodes: number; readonly since: string };
  /** Its priority, including what it has gained by waiting. Higher goes first. */
  readonly priority: number;
  /** When it was created, in ISO 8601. */
  readonly createdAt: string;
  /** A stable code for why it is in this state. Absent until the operator has seen it. */
  readonly reason?: string;
  readonly message?: string;
}

/**
 * Reads Slipway's queue.
 *
 * @example
 * for (const { position, name, message } of await slipway.queue.list()) console.log(position, name, message);
 */
export interface QueueClient {
  /**
   * Lists the workloads of the connection's namespace, or of all namespaces. Those that wait come first, in the queue's
   * order, then those that run, then those that have ended.
   */
  list(options?: { readonly allNamespaces?: boolean }): Promise<QueueEntry[]>;
}

/** How long to wait for the QueueReports, which are written a moment after the wrappers change. */
const REPORT_WAIT_MS = 1500;

export function queueClient(client: KubeClient): QueueClient {
  return {
    async list({ allNamespaces } = {}): Promise<QueueEntry[]> {
      const namespace = allNamespaces ? undefined : client.namespace;
      const wrappers = await client.list(AppWrappers, { namespace });
      let entries = queueEntries(wrappers, []);
      const isPlaced = (reports: readonly QueueReport[]): boolean => {
        entries = queueEntries(wrappers, reports);
        return (
          entries.filter(({ position }) => position).length >=
          wrappers.filter((one) => waits(one) && causeOf(one)).length
        );
      };
      const options = { namespace, what: "the queue's positions", timeoutMs: REPORT_WAIT_MS };
      await ifVisible(waitForList(client, QueueReports, isPlaced, options)).catch((error: unknown) => {
        if (!(error instanceof TimeoutError)) throw error;
      });
      return entries;
    },
  };
}

function waits(wrapper: AppWrapper): boolean {
  return !hasFinished(wrapper) && !wrapper.status?.canrun;
}

/** The wrappers in the order of the queue. Pure. */
export function queueEntries(wrappers: readonly AppWrapper[], reports: readonly QueueReport[]): QueueEntry[] {
  return wrappers
    .map((wrapper) => {
      const entry = queueEntry(wrapper, reports);
      const stage = entry.position ? 0 : waits(wrapper) ? 1 : hasFinished(wrapper) ? 3 : 2;
      return { entry, stage, position: entry.position ?? 0, rank: reportedRank(wrapper) };
    })
    .sort((a, b) => a.stage - b.stage || a.position - b.position || byRank(a.rank, b.rank))
    .map(({ entry }) => entry);
}

const placesByKey = new WeakMap<readonly QueueReport[], ReadonlyMap<string, QueuePlace>>();

function placesIn(reports: readonly QueueReport[]): ReadonlyMap<string, QueuePlace> {
  const places =
    placesByKey.get(reports) ??
    new Map(
      reports.flatMap(({ metadata: { namespace }, report }) =>
        report.waiting.map((place) => [keyOf({ namespace, name: place.name }), place] as const),
      ),
    );
  placesByKey.set(reports, places);
  return places;
}

/** One wrapper's state and position, for `queue list`, `explain` and the console alike. Pure. */
export function queueEntry(wrapper: AppWrapper, reports: readonly QueueReport[]): QueueEntry {
  const place = waits(wrapper) ? placesIn(reports).get(keyOf(wrapper)) : undefined;
  const { name, namespace = "", creationTimestamp: createdAt = "" } = wrapper.metadata;
  const cause = causeOf(wrapper);
  // While it waits for machines, their state is more useful to the user than the fact that the cluster is full.
  const machines = lacksRoom(cause?.reason) ? unmetGrant(wrapper) : undefined;
  const { reason, message = wrapper.status?.message } = machines ?? cause ?? {};
  const booted = typeof machines?.expectedAt === "string" ? machines.expectedAt : undefined;
  const at = booted ?? place?.startsBy;
  return {
    namespace,
    name,
    state: wrapper.status?.state ?? "Pending",
    position: place?.position,
    estimatedStart: at === undefined ? undefined : { at, basis: booted ? "BootTime" : "TimeLimits" },
    reservation: place?.reservation,
    priority: reportedRank(wrapper).priority,
    createdAt,
    reason,
    message,
  };
}
