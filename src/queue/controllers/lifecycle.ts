import { type AppWrapper, hasFinished, WRAPPER_LABEL } from "../../api/appwrapper.js";
import { MachineGrants } from "../../api/machine-grant.js";
import { type Cause, causeOf, placementOf } from "../../api/reasons.js";
import { keyOf } from "../../kube/objects.js";
import { podCount, wrapperGroups } from "../../placement/demand.js";
import { ItemViews } from "../../placement/item-state.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAt,
  watch,
} from "../../runtime/index.js";
import { messageOf } from "../../support/errors.js";
import type { KindResolver } from "../allow-list.js";
import { CREATED, deadlineOf, isStranded, planProgress } from "../plan/progress.js";
import type { QueueSettings } from "../settings.js";
import { considered, dispatched, STEPS, stopped, tearingDown, withCause, withHealth, withIdentity } from "../status.js";
import { mayRun, type WrapperSignatures } from "../trust.js";
import { observeWork } from "./completion.js";
import { createItems, deleteItems, ItemRefusedError, stopItems } from "./items.js";
import type { PendingDecisions } from "./pending-decisions.js";
import { grantOf, PodView, podsOf, type Wrapper, Wrappers } from "./views.js";

/** How soon to check again for a terminating object that has an item's name. Its kind may not be watched. */
const IN_THE_WAY_MS = 500;

type Run = ObjectContext<AppWrapper> & {
  readonly kinds: KindResolver;
  readonly signatures: WrapperSignatures;
  readonly settings: QueueSettings;
  /** Nodes that are reserved for another gang. */
  readonly avoid: readonly string[];
};

/** Starts the wrappers that the dispatcher has chosen, and follows them to their end. */
export function lifecycleController(
  settings: () => QueueSettings,
  decisions: PendingDecisions,
  kinds: KindResolver,
  signatures: WrapperSignatures,
): Controller {
  return defineController(Wrappers, {
    name: "appwrapper",
    concurrency: 16,
    backoff: { firstMs: 5, maxMs: 60_000 },
    optional: [MachineGrants, ...ItemViews],
    background: decisions.writer("dispatch"),
    watches: [
      watch(PodView, ({ member }) => [member?.wrapper]),
      watch(MachineGrants, ({ spec }) => [spec.owner]),
      watch(signatures.view, (_, cache) => cache.list(Wrappers).map(keyOf)),
      ...ItemViews.map((items) =>
        watch(items, ({ metadata: { labels, namespace } }) => [{ name: labels?.[WRAPPER_LABEL] ?? "", namespace }]),
      ),
    ],
    async reconcile(wrapper, context) {
      const decision = decisions.get(wrapper);
      const avoid = decision?.action === "dispatch" ? decision.avoid : [];
      const setStatus: Run["setStatus"] = (status) => context.setStatus(withHealth(status, context.now()));
      const run: Run = { ...context, setStatus, kinds, signatures, avoid, settings: settings() };
      if (hasFinished(wrapper)) return;
      if (wrapper.status?.canrun) return follow(wrapper, run);
      if (decision?.action !== "dispatch") return;
      // The decision is stored before it is acted on, so a crash cannot give the same room away twice.
      const now = context.now();
      const decided = dispatched(considered(wrapper, decision, now), decision.placement, now);
      // A new wrapper has no conditions that would go stale, so its health can wait for the write that follows.
      const status = wrapper.status ? withHealth(decided, now) : decided;
      await context.setStatus(status);
      context.metrics.counter({ name: "slipway_queue_dispatches_total", help: "AppWrappers dispatched." }).inc();
      return follow({ ...wrapper, status }, run);
    },
  });
}

async function follow(dispatchedWrapper: Wrapper, run: Run): Promise<Result> {
  const { cache, settings } = run;
  let wrapper = dispatchedWrapper;
  const grant = grantOf(cache, wrapper);
  const onMachines = placementOf(wrapper) === "Machines";
  const stranded = isStranded(wrapper, grant);

  if (causeOf(wrapper)?.reason === "CreatingItems" && !stranded && run.now() < deadlineOf(wrapper)) {
    if ((onMachines && !grant) || !mayRun(run.signatures, cache, wrapper)) return requeueAt(deadlineOf(wrapper));
    const options = {
      grant: onMachines ? grant?.spec : undefined,
      avoid: run.avoid,
      allowedKinds: settings.allowedKinds,
    };
    try {
      if (!(await createItems(run, wrapper, options))) return requeueAt(run.now() + IN_THE_WAY_MS);
    } catch (error) {
      if (error instanceof ItemRefusedError) return refuse(wrapper, error, run);
      throw error;
    }
    // From here on a missing item is not created again: a Job that its TTL has removed must not run twice.
    wrapper = { ...wrapper, status: withCause(wrapper.status ?? {}, CREATED, run.now()) };
  }

  const { work, polled } = await observeWork(run, wrapper);
  const now = run.now();
  const {
    status,
    removeItems,
    stopItems: stop,
    dueAt,
  } = planProgress({
    wrapper: { ...wrapper, status: withIdentity(wrapper.status ?? {}, wrapper.metadata.uid, now) },
    pods: podsOf(cache, wrapper),
    size: placementOf(wrapper) === "Autoscaler" ? podCount(wrapperGroups(wrapper)) : 0,
    work,
    grant,
    autoscalerTimeoutMs: settings.autoscalerTimeout,
    now,
  });
  if (removeItems) {
    await run.setStatus(tearingDown(wrapper.status ?? {}, now));
    await deleteItems(run, wrapper);
  }
  const suspend = onMachines && grant?.spec.suspendAt !== undefined && status.running !== undefined && !removeItems;
  if (stop || suspend) await stopItems(run, wrapper, { jobs: suspend });
  await run.setStatus(status);
  const cause = causeOf({ status });
  if ((removeItems || status.state === "Failed") && cause) run.events.warning(wrapper, cause.reason, cause.message);
  return requeueAt(dueAt, polled && status.canrun ? now + settings.backoffTime : undefined);
}

async function refuse(wrapper: Wrapper, error: ItemRefusedError, run: Run): Promise<void> {
  const cause: Cause = { reason: "ItemRefused", message: messageOf(error) };
  await deleteItems(run, wrapper);
  await run.setStatus(stopped(wrapper.status ?? {}, { state: "Failed", step: STEPS.failed, cause }, run.now()));
  run.events.warning(wrapper, cause.reason, cause.message);
}
