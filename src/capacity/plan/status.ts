// How an allocation looks to its owner and to an admin.
import type { GrantPhase, GrantSummary } from "../../api/grant-summary.js";
import type { ClaimSpec } from "../../api/machine-claim.js";
import type { GrantSpec, GrantStatus } from "../../api/machine-grant.js";
import { counted } from "../../placement/shortfall.js";
import { groupBy } from "../../support/collections.js";
import type { Allocation } from "./allocation.js";
import type { Machine } from "./machines.js";

export interface Report {
  /** The grant's status, if there is a grant. */
  readonly status: GrantStatus | undefined;
  /** What the owner is told. Undefined if there is nothing to say. */
  readonly summary: GrantSummary | undefined;
}

type Verdict = { phase: GrantPhase; reason: string; message: string };

/** Reasons of a claim that only repeat what the machines' states say. */
const ROUTINE = ["Booting", "MachinesReady", "NotNeeded"];

export function reportOf(allocation: Allocation): Report {
  const { grant, denial, purchases, awaitingMachines } = allocation;
  if (!grant) return { status: undefined, summary: denial };
  const existing = allocation.machines.filter(({ state }) => state !== "gone");
  const entries: Array<{ spec: ClaimSpec; ready: boolean }> = [
    ...existing.map(({ claim, state }) => ({ spec: claim.spec, ready: state === "ready" })),
    ...purchases.flatMap(({ spec }) => spec.machines.map(() => ({ spec, ready: false }))),
  ];
  const byOffer = groupBy(entries, ({ spec: { offer } }) => `${offer.type} ${offer.price?.perHour}`);
  const machines = [...byOffer.values()].map((alike) => {
    const { type, price } = (alike[0] as (typeof entries)[number]).spec.offer;
    return {
      type,
      count: alike.length,
      ready: alike.filter(({ ready }) => ready).length,
      pricePerHour: price?.perHour,
    };
  });
  const heldSince = entries.map(({ spec }) => spec.orderedAt).sort()[0];
  const facts = { ...verdictOf(allocation, grant, existing), attempt: grant.attempt, heldSince, machines };
  const podGroups = grant.pools.flatMap((pool) => pool.podGroups).sort((a, b) => a - b);
  return {
    status: { ...facts, awaitingMachines: (awaitingMachines && !grant.release) || undefined },
    summary: { ...facts, podGroups, holder: grant.owner.uid },
  };
}

function verdictOf(allocation: Allocation, grant: GrantSpec, existing: readonly Machine[]): Verdict {
  const { denial, live, purchases } = allocation;
  const { release } = grant;
  const notes = existing.flatMap(({ claim: { status } }) => (status && !ROUTINE.includes(status.reason) ? status : []));
  const note = notes.find(({ reason }) => reason === "ReleaseOverdue") ?? notes[0];
  const say = (phase: GrantPhase, { reason, message }: Omit<Verdict, "phase">): Verdict => ({ phase, reason, message });
  if (denial && release) return denial;
  if (release?.final || release?.untilEdited) return say("Failed", release);
  if (release && existing.length > 0) return say("Releasing", note ?? release);
  if (release) return say(release.retryAt ? "Waiting" : "Released", release);

  const wanted = live.length + purchases.flatMap(({ spec }) => spec.machines).length;
  if (wanted === 0) {
    if (denial) return denial;
    const last = existing[0]?.record.release ?? {
      reason: "NotNeeded",
      message: "The machines have been given back. They are bought again if pods need them.",
    };
    return existing.length > 0 ? say("Releasing", note ?? last) : say("Released", last);
  }
  const ready = live.filter(({ state }) => state === "ready").length;
  const late = live.find(({ state, claim }) => state === "booting" && claim.status?.message)?.claim.status;
  const detail = denial ?? live.find(({ problem }) => problem)?.problem ?? note ?? late;
  return {
    phase: grant.readyAt ? "Ready" : "Provisioning",
    reason: detail?.reason ?? (ready === wanted ? "MachinesReady" : "Booting"),
    message: `${ready} of ${counted(wanted, "machine")} ready. ${detail?.message ?? ""}`.trim(),
  };
}
