import { formatDuration } from "../../support/duration.js";
import type { Allocation } from "./allocation.js";
import { budgetReached, WARNING_SHARE } from "./budget.js";
import { rulesFor } from "./limits.js";
import type { Reason } from "./machines.js";

/**
 * Warns the owner, once each, of a budget that runs out and of idle GPUs. It ends or suspends the work if the settings
 * say so.
 */
export function checkSpending(allocation: Allocation): void {
  const { need, settings, snapshot, clock, grant, live } = allocation;
  const { namespace } = need.owner;
  const { budget } = rulesFor(settings, namespace);
  const reached = (share: number): string | undefined =>
    budgetReached(namespace, budget, snapshot.namespaces.get(namespace)?.spending, share, clock);
  const [spent, nearly, idle] = live.length > 0 ? [reached(1), reached(WARNING_SHARE), idleGpus(allocation)] : [];
  const { action } = settings.gpuMetrics;
  const suspends = action === "pause" && need.editable;

  if (spent && budget?.stopRunning) {
    allocation.end({ reason: "BudgetSpent", message: spent }, { final: true });
    return;
  }
  if (idle && action !== "notify" && !suspends) {
    allocation.end({ reason: "GpusIdle", message: idle }, { final: true });
    return;
  }
  const warnings: Reason[] = [];
  if (idle) warnings.push({ reason: "GpusIdle", message: suspends ? `${idle} The work is being suspended.` : idle });
  if (spent) warnings.push({ reason: "BudgetSpent", message: `${spent} No more machines are bought.` });
  else if (nearly) warnings.push({ reason: "BudgetNearlySpent", message: nearly });
  for (const warning of warnings) {
    if (!grant?.warnings?.includes(warning.reason)) allocation.notices.push({ type: "warning", ...warning });
  }
  allocation.warning = warnings[0];
  allocation.update({
    warnings: warnings.length > 0 ? warnings.map(({ reason }) => reason) : undefined,
    suspendAt: idle && suspends ? (grant?.suspendAt ?? clock.timestamp) : undefined,
  });
}

/** Returns a message if all the GPUs of the holder's pods have done nothing for too long. */
function idleGpus({ live, clock, settings }: Allocation): string | undefined {
  const { idleAfter } = settings.gpuMetrics;
  const meters = live.flatMap(({ claim, record, busy }) => (busy && claim.spec.offer.gpus > 0 ? [record.meter] : []));
  const idle = meters.every((meter) => meter?.state === "gpusIdle" && clock.elapsed(meter.since, idleAfter));
  return meters.length > 0 && idle ? `Its GPUs have done no work for ${formatDuration(idleAfter)}.` : undefined;
}
