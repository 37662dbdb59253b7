import { hasFinished } from "../../api/appwrapper.js";
import { MachineGrants } from "../../api/machine-grant.js";
import { PriorityClasses } from "../../api/priority-class.js";
import { QueueReports } from "../../api/queue-report.js";
import { LimitRanges, ResourceQuotas } from "../../api/quota.js";
import { causeOf, lacksRoom } from "../../api/reasons.js";
import { isDeleting, keyOf } from "../../kube/objects.js";
import { type CacheReader, type Context, type Controller, type Result, watch } from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { groupBy } from "../../support/collections.js";
import type { QueueSettings } from "../settings.js";
import { Dispatcher, type Shared } from "./dispatcher.js";
import { AccessChecks, NodeView, PodView, PURCHASE_WAIT, Topologies, type Wrapper, Wrappers } from "./views.js";

const PASS = "queue";

/** The loop that runs the dispatcher. Each event notes what it touched, and starts a pass. */
export function dispatchController(settings: () => QueueSettings, shared: Shared): Controller {
  const { signatures } = shared;
  // Undefined whenever events may have been missed, so that the next pass starts from the caches.
  let dispatcher: Dispatcher | undefined;
  const touch = ({ node, wrapper }: { node?: string | undefined; wrapper?: string | undefined }): string[] => {
    if (node) dispatcher?.dirty.nodes.add(node);
    if (wrapper) dispatcher?.dirty.wrappers.add(wrapper);
    return [PASS];
  };
  const startOver = (): string[] => {
    dispatcher = undefined;
    return [PASS];
  };
  const fromCaches = (cache: CacheReader): Dispatcher => {
    const fresh = new Dispatcher(cache, shared);
    for (const { metadata } of cache.list(NodeView)) fresh.dirty.nodes.add(metadata.name);
    for (const wrapper of cache.list(Wrappers)) fresh.dirty.wrappers.add(keyOf(wrapper));
    return fresh;
  };

  return {
    name: "queue",
    concurrency: 1,
    backoff: { firstMs: 5, maxMs: 30_000 },
    optional: [Topologies, MachineGrants, QueueReports],
    reads: [QueueReports],
    triggers: [
      watch(Wrappers, (wrapper) => touch({ wrapper: keyOf(wrapper) })),
      watch(NodeView, ({ metadata }) => {
        if (dispatcher) dispatcher.dirty.nodeFacts = true;
        return touch({ node: metadata.name });
      }),
      watch(PriorityClasses, startOver),
      watch(Topologies, ({ metadata }) => touch({ node: metadata.name })),
      watch(PodView, ({ node, member }) => touch({ node, wrapper: member?.wrapper })),
      watch(LimitRanges, ({ metadata }, cache) =>
        cache.list(Wrappers, metadata.namespace).length > 0 ? startOver() : [],
      ),
      watch(signatures.view, startOver),
      ...[MachineGrants, ResourceQuotas, AccessChecks].map((view) => ({ view, keys: () => [PASS] })),
    ],
    allKeys: () => [PASS],
    async background(context): Promise<void> {
      startOver();
      const stopSampling = context.metrics.onScrape(() => sample(context));
      await whenAborted(context.signal);
      stopSampling();
    },
    async reconcile(_key, context): Promise<Result> {
      if (!signatures.isReady(context.cache)) return undefined;
      dispatcher ??= fromCaches(context.cache);
      return dispatcher.pass(context, settings()).catch((error: unknown) => {
        startOver();
        throw error;
      });
    },
  };
}

function sample({ cache, metrics, now: clock }: Context): void {
  const waiting = cache.list(Wrappers).filter((one) => !one.status?.canrun && !hasFinished(one) && !isDeleting(one));
  const count = metrics.gauge({
    name: "slipway_queue_waiting",
    help: "AppWrappers that wait, by reason.",
    labelNames: ["reason"],
  });
  count.reset();
  for (const [reason, wrappers] of groupBy(waiting, reasonOf)) {
    count.set({ reason }, wrappers.length);
  }
  const now = clock();
  const oldest = waiting.reduce((at, { metadata }) => Math.min(at, Date.parse(metadata.creationTimestamp)), now);
  metrics
    .gauge({ name: "slipway_queue_oldest_wait_seconds", help: "Age of the oldest AppWrapper that waits." })
    .set((now - oldest) / 1000);
}

/** A wrapper that lacks room because it may not buy machines is counted under that cause. */
function reasonOf(wrapper: Wrapper): string {
  const { reason = "New" } = causeOf(wrapper) ?? {};
  return (lacksRoom(reason) && wrapper.metadata.annotations?.[PURCHASE_WAIT]) || reason;
}
