// Reconciles each MachineClaim with its backend, using nothing but the claim. No other controller writes to a backend.
import { type ClaimStatus, isReleased, type MachineClaim, MachineClaims } from "../../api/machine-claim.js";
import { MACHINES_FINALIZER } from "../../api/machine-grant.js";
import { isConflict } from "../../kube/errors.js";
import { isDeleting } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAfter,
} from "../../runtime/index.js";
import { MAX_TIMER_MS } from "../../support/async.js";
import { formatDuration } from "../../support/duration.js";
import { messageOf } from "../../support/errors.js";
import type { Claim } from "../backends/backend.js";
import type { Backends } from "../backends/backends.js";
import { bind, goalOf } from "../plan/binding.js";
import type { CapacitySettings } from "../settings.js";
import { shutdownLeft, trackInstances } from "../usage/instances.js";
import { type Ledger, PageView } from "../usage/ledger.js";
import { EndedInstances } from "./ended-instances.js";

/** How long an ended claim waits for a watch that is behind. A dead watch is replaced sooner than this. */
const WATCH_CATCH_UP_MS = 60_000;

export function claimController(
  settings: () => CapacitySettings,
  { backends, ledger }: { backends: Backends; ledger: Ledger },
): Controller {
  const endedInstances = new EndedInstances(backends.definitions.flatMap(({ instanceView }) => instanceView ?? []));
  const triggers = [...endedInstances.triggers, ...backends.definitions.flatMap(({ claimTriggers }) => claimTriggers)];
  const tracked = backends.definitions.flatMap(({ instanceView, types }) => (instanceView ? types : []));

  const reconcileClaim = async (claim: Claim, context: ObjectContext<MachineClaim>): Promise<Result> => {
    const { releaseTimeout } = settings();
    const { name: claimName } = claim.metadata;
    const goal = goalOf(claim);
    const overdueAt = goingSince(claim, goal.count) + releaseTimeout;
    const overdue = context.now() >= overdueAt;
    const fleet = await backends.of(claim).resize(claim, { ...goal, force: overdue }, context);
    const now = context.now();
    const bound = bind(claim, fleet, timestamp(now));
    const sighting = { machines: fleet.machines, ended: endedInstances.of(claimName, now), now: timestamp(now) };
    const watchShowsRunning = endedInstances.showsRunning(claimName, context.cache);
    const machines = tracked.includes(claim.spec.backend.type) ? trackInstances(claim, bound, sighting) : bound;
    const going = machines.filter(({ goneAt }, index) => isReleased(claim, index) && !goneAt);
    const names = going.flatMap(({ name }) => name ?? []).join(", ") || claim.spec.set;
    const late = overdue && going.length > 0;
    const { reason, message } = late
      ? {
          reason: "ReleaseOverdue",
          message: `Not gone after ${formatDuration(releaseTimeout)}: ${names}. ${fleet.note?.message ?? "The drain is skipped where the backend allows that."}`,
        }
      : (fleet.note ?? { reason: goal.count > 0 ? "MachinesReady" : "NotNeeded", message: "" });
    if (late && claim.status?.reason !== reason) context.events.warning(claim, reason, message);
    const releaseAccepted = (goal.count === 0 && fleet.progress !== "blocked") || undefined;
    const status = { reason, message, failure: goal.count > 0 ? fleet.failure : undefined, releaseAccepted, machines };
    await context.setStatus(status);
    const inStatus = machines.flatMap(({ instances = [] }) => instances);
    endedInstances.recorded(claimName, sighting.ended, inStatus);

    if (fleet.progress === "gone") {
      // While the record's CRD is missing, the claim stays and keeps its hours, unless someone has deleted it too.
      if (!context.cache.serves(PageView)) return undefined;
      // Only the watch can still tell when the instances were terminated, and a claim is recorded once.
      const catchUpMs = Math.max(...machines.map(({ goneAt = "" }) => Date.parse(goneAt))) + WATCH_CATCH_UP_MS - now;
      if (watchShowsRunning && catchUpMs > 0) return requeueAfter(catchUpMs);
      await ledger.record({ ...claim, status }, context);
      if (!isDeleting(claim)) await context.client.delete(MachineClaims, claim);
      return undefined;
    }
    const waits = [fleet.pollMs, overdue ? undefined : overdueAt - now, isDeleting(claim) ? MAX_TIMER_MS : undefined];
    const shutdowns = fleet.machines.flatMap((machine) => shutdownLeft(machine, now) || []);
    const soonest = Math.min(...waits.flatMap((ms) => ms ?? []), ...shutdowns);
    return Number.isFinite(soonest) ? requeueAfter(soonest) : undefined;
  };

  return defineController(MachineClaims, {
    name: "machine-claim",
    backoff: { firstMs: 50, maxMs: 30_000 },
    optional: [PageView, ...triggers.map(({ view }) => view)],
    watches: triggers,
    reads: [PageView],
    background: (context) => backends.listen(context),
    finalizer: { name: MACHINES_FINALIZER, cleanup: reconcileClaim },
    reconcile: reconcileClaim,
    gone: async (name) => void endedInstances.forget(name),
    async onError(claim, error, { setStatus }) {
      const status: ClaimStatus = { machines: [], ...claim.status, reason: "BackendError", message: messageOf(error) };
      await setStatus(status).catch((second: unknown) => {
        if (!isConflict(second)) throw second;
      });
    },
  });
}

/** When the backend was first asked to remove a machine that is still there. */
function goingSince(claim: Claim, count: number): number {
  const { spec, status, metadata } = claim;
  const times = spec.machines.flatMap(({ release }, index) => {
    const at = release?.at ?? metadata.deletionTimestamp;
    return at && !status?.machines[index]?.goneAt ? Date.parse(at) + 1000 : [];
  });
  if (spec.offer.removable) return Math.min(...times);
  return count === 0 && times.length > 0 ? Math.max(...times) : Number.POSITIVE_INFINITY;
}
