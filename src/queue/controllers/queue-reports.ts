// Writes each namespace's QueueReport, which gives the positions of its waiting wrappers in the cluster's queue.
import {
  QUEUE_REPORT_NAME,
  type QueuePlace,
  type QueueReport,
  QueueReports,
  type RecentUse,
} from "../../api/queue-report.js";
import { isNamespaceTerminating, isNotFound } from "../../kube/errors.js";
import { timestamp } from "../../kube/time.js";
import { type Context, type Controller, watch } from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { getOrCreate } from "../../support/collections.js";
import { sameJson } from "../../support/json.js";
import { forecast, queueOrder } from "../plan/forecast.js";
import type { Room, Waiter } from "../plan/types.js";

type Report = QueueReport["report"];

/** Every dispatch moves every position, so reports are made at most this often, and less often in a long queue. */
const EVERY_MS = 250;
const MS_PER_WAITER = 2;
/** The most positions in one report. Wrappers further back in their namespace get none. */
const MAX_PLACES = 5000;

export interface QueueState {
  /** Every wrapper that waits, for whatever reason. */
  waiting(): Array<Pick<Waiter, "uid" | "rank" | "weight"> & { name: string }>;
  /** Those that wait for room alone. */
  readonly placeable: readonly Waiter[];
  readonly room: Room;
  readonly use: ReadonlyMap<string, RecentUse>;
}

export class QueueReporter {
  /** Undefined until the first pass. */
  #reports: ReadonlyMap<string, Report> | undefined;
  #nextAt = 0;
  #writer: Context | undefined;

  /** Recomputes the reports. If it is too soon for that, it returns when to call again. */
  update({ waiting, placeable, room, use }: QueueState, now: number): number | undefined {
    if (now < this.#nextAt) return this.#nextAt;
    const order = queueOrder(waiting(), room);
    this.#nextAt = now + Math.max(EVERY_MS, order.length * MS_PER_WAITER);
    const byUid = new Map(placeable.map((waiter) => [waiter.uid, waiter]));
    const estimates = forecast(
      order.flatMap(({ uid }) => byUid.get(uid) ?? []),
      room,
      now,
    );
    const places = new Map<string, QueuePlace[]>([...use.keys()].map((namespace) => [namespace, []]));
    for (const [index, { uid, name, rank }] of order.entries()) {
      const [startsBy, kept] = [estimates.get(uid), room.memo.reservations.find((one) => one.uid === uid)];
      getOrCreate(places, rank.namespace, () => []).push({
        name,
        position: index + 1,
        startsBy: startsBy === undefined ? undefined : timestamp(startsBy),
        reservation: kept && {
          nodes: new Set(kept.assignments.map(({ node }) => node)).size,
          since: timestamp(kept.since),
        },
      });
    }
    const before = this.#reports;
    this.#reports = new Map(
      [...places].map(([namespace, own]) => {
        const { priorityCap } = room.standingOf(namespace);
        return [namespace, { use: use.get(namespace), priorityCap, waiting: own.slice(0, MAX_PLACES) }];
      }),
    );
    const stored = before
      ? []
      : (this.#writer?.cache.list(QueueReports).map(({ metadata }) => metadata.namespace ?? "") ?? []);
    for (const namespace of new Set([...stored, ...(before?.keys() ?? []), ...this.#reports.keys()])) {
      if (!before || !sameJson(before.get(namespace), this.#reports.get(namespace))) this.#writer?.enqueue(namespace);
    }
    return undefined;
  }

  /** Writes the reports, and puts back one that someone else has changed. */
  controller(): Controller {
    return {
      name: "queue-reports",
      concurrency: 2,
      triggers: [watch(QueueReports, ({ metadata }) => [metadata.namespace])],
      allKeys: (cache) => [
        ...cache.list(QueueReports).map(({ metadata }) => metadata.namespace ?? ""),
        ...(this.#reports?.keys() ?? []),
      ],
      background: async (context) => {
        this.#writer = context;
        await whenAborted(context.signal);
      },
      reconcile: async (namespace, { cache, client }) => {
        const metadata = { name: QUEUE_REPORT_NAME, namespace };
        const [stored, report] = [cache.get(QueueReports, metadata), this.#reports?.get(namespace)];
        if (!this.#reports || sameJson(stored?.report, report)) return;
        try {
          if (!report) await client.delete(QueueReports, stored ?? metadata);
          else if (stored) await client.replace(QueueReports, { ...stored, report });
          else await client.create(QueueReports, { metadata, report });
        } catch (error) {
          // The namespace has gone, and its report with it.
          if (!isNotFound(error) && !isNamespaceTerminating(error)) throw error;
        }
      },
    };
  }
}
