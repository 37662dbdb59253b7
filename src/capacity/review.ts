// When a grant must end. Pure.
import { currentStatus, type GrantRelease, type GrantSpec, type MachineGrant } from "../api/machine-grant.js";
import type { GrantReason } from "../api/reasons.js";
import { timestamp } from "../kube/time.js";
import { backoffDelay } from "../support/backoff.js";
import { formatDuration } from "../support/duration.js";
import type { Owner } from "./owners/owner.js";
import type { CapacitySettings } from "./settings.js";
import { offerKey } from "./shopping.js";

export interface Review {
  /** Fields to set in the grant's spec. */
  readonly change?: Partial<GrantSpec>;
  /** When time alone could change the outcome. */
  readonly dueAt?: number;
}

type Timing = Pick<CapacitySettings, "retries" | "retryDelay" | "idleTimeout" | "maxHoldTime">;

const MAX_RETRY_DELAY_MS = 3_600_000;

/** Reviews a grant that has not been ended yet. */
export function review(
  owner: Pick<Owner, "stage" | "started" | "demand">,
  grant: MachineGrant,
  timing: Timing,
  now: number,
): Review {
  const { spec } = grant;
  const status = currentStatus(grant);
  const end = (reason: GrantReason, message: string, more?: Partial<GrantRelease>): Review => ({
    change: { release: { reason, message, at: timestamp(now), ...more } },
  });
  if (owner.stage === "content") return end("NotNeeded", "The workload no longer waits for machines.");
  if (owner.stage !== "using" && owner.demand !== spec.demand)
    return end("NotNeeded", "The workload now asks for other machines.");

  // Times are stored in whole seconds, rounded down.
  const after = (time: string, ms: number): number => Date.parse(time) + 1000 + ms;
  const heldUntil = after(spec.grantedAt, timing.maxHoldTime ?? Number.POSITIVE_INFINITY);
  if (now >= heldUntil) {
    const limit = formatDuration(timing.maxHoldTime ?? 0);
    return end("HeldTooLong", `Machines may be held for ${limit} at most, and that time is up.`, { final: true });
  }

  if (status?.phase !== "Ready" && owner.stage !== "using") {
    const deadline = after(spec.deadline, 0);
    const failed = status?.pools.filter(({ failure }) => failure) ?? [];
    if (failed.length === 0 && now < deadline) return { dueAt: Math.min(deadline, heldUntil) };
    const culprits = spec.pools
      .filter(({ id, count }) =>
        failed.length > 0
          ? failed.some((pool) => pool.id === id)
          : (status?.pools.find((pool) => pool.id === id)?.ready ?? 0) < count,
      )
      .map(offerKey);
    const failures = spec.failures + 1;
    const final = failures > timing.retries;
    const delay = backoffDelay({ firstMs: timing.retryDelay, maxMs: MAX_RETRY_DELAY_MS }, failures);
    const waited = formatDuration(Date.parse(spec.deadline) - Date.parse(spec.grantedAt));
    const what =
      failed[0]?.failure ?? `The machines did not all join within ${waited}. ${status?.message ?? ""}`.trim();
    const { change } = end(
      failed.length > 0 ? "MachineFailed" : "ProvisioningTimeout",
      `${what.replace(/\.$/, "")}. ${final ? "No attempts are left." : `The next attempt follows in ${formatDuration(delay)}.`}`,
      final ? { final } : { retryAt: timestamp(now + delay + 999) },
    );
    return {
      change: {
        ...change,
        failures,
        avoid: [...(spec.avoid ?? []).filter((key) => !culprits.includes(key)), ...culprits],
      },
    };
  }

  if (owner.started && !spec.started) return { change: { started: true } };
  if (spec.started && owner.stage !== "using") return { change: { started: false, idleSince: timestamp(now) } };
  if (spec.started) return { dueAt: heldUntil };
  const idleUntil = after(spec.idleSince ?? status?.readyAt ?? spec.deadline, timing.idleTimeout);
  if (now < idleUntil) return { dueAt: Math.min(idleUntil, heldUntil) };
  const idle = formatDuration(timing.idleTimeout);
  return end("NeverStarted", `The workload did not start within ${idle} of getting its machines.`, { final: true });
}
