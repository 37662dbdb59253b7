import type { GrantSummary } from "../api/grant-summary.js";
import { currentStatus, isEnding, isHolding, type MachineGrant } from "../api/machine-grant.js";

/** How a grant looks to its owner. */
export function summarize(grant: MachineGrant): GrantSummary {
  const { attempt, pools, release, grantedAt } = grant.spec;
  const status = currentStatus(grant);
  const facts = {
    attempt,
    heldSince: isHolding(grant) ? grantedAt : undefined,
    machines: pools.map(({ id, type, count }) => ({
      type,
      count,
      ready: status?.pools.find((pool) => pool.id === id)?.ready ?? 0,
    })),
    podGroups: pools.flatMap(({ podGroups }) => podGroups).sort((a, b) => a - b),
  };
  if (!isEnding(grant)) {
    const { reason = "Booting", message = "The machines have been asked for." } = status ?? {};
    return { phase: status?.phase === "Ready" ? "Ready" : "Provisioning", reason, message, ...facts };
  }
  const held = status?.phase === "Releasing" && status.reason !== (release?.reason ?? "NotNeeded") ? status : undefined;
  const { reason = "NotNeeded", message = "The workload no longer needs its machines." } =
    (release?.final ? release : (held ?? release)) ?? {};
  const phase = release?.final ? "Failed" : isHolding(grant) ? "Releasing" : release?.retryAt ? "Waiting" : "Released";
  return { phase, reason, message, ...facts };
}
