// Derives a grant's status, and the summary for its owner, from an allocation.
import type { GrantPhase, GrantSummary } from "../../api/grant-summary.js";
import type { ClaimSpec } from "../../api/machine-claim.js";
import type { GrantSpec, GrantStatus } from "../../api/machine-grant.js";
import { timestamp } from "../../kube/time.js";
import { counted } from "../../placement/shortfall.js";
import { groupBy } from "../../support/collections.js";
import type { Allocation } from "./allocation.js";
import type { Machine } from "./machines.js";
import { offerKey } from "./snapshot.js";
import { isCurrent } from "./spares.js";

export interface Report {
  /** The grant's status, if there is a grant. */
  readonly status: GrantStatus | undefined;
  /** What the owner is told. Undefined if there is nothing to say. */
  readonly summary: GrantSummary | undefined;
}

interface Entry {
  readonly offer: ClaimSpec["offer"];
  readonly since: string;
  readonly state: Machine["state"];
  readonly drifted: boolean;
}

type Verdict = { phase: GrantPhase; reason: string; message: string };

/** The reasons of a claim that add nothing to the states of its machines, and so are not shown. */
const ROUTINE = ["Booting", "MachinesReady", "NotNeeded"];

export function reportOf(allocation: Allocation): Report {
  const { grant, denial, purchases, awaitingMachines } = allocation;
  if (!grant) return { status: undefined, summary: denial };
  const existing = allocation.machines.filter(({ state, record }) => state !== "gone" && record.holder);
  const { offers, bootTimes, outage } = allocation.snapshot;
  const entries: Entry[] = [
    ...existing.map(({ claim, state, record }) => {
      const drifted = claim.spec.offer.revision !== undefined && !outage && !isCurrent(claim, offers);
      return { offer: claim.spec.offer, since: record.holder?.since ?? "", state, drifted };
    }),
    ...purchases.flatMap(({ spec }) =>
      spec.machines.map((): Entry => ({ offer: spec.offer, since: spec.orderedAt, state: "booting", drifted: false })),
    ),
  ];
  const byOffer = groupBy(entries, ({ offer }) => `${offer.type} ${offer.market} ${offer.price?.perHour}`);
  const machines = [...byOffer.values()].map((alike) => {
    const { type, market, price } = (alike[0] as Entry).offer;
    return {
      type,
      market,
      count: alike.length,
      ready: alike.filter(({ state }) => state === "ready").length,
      drifted: alike.filter(({ drifted }) => drifted).length || undefined,
      pricePerHour: price?.perHour,
    };
  });
  const heldSince = entries.map(({ since }) => since).sort()[0];
  const arrivals = entries
    .filter(({ state }) => state === "booting")
    .map(({ offer, since }) => Date.parse(since) + 1000 * (bootTimes?.get(offerKey(offer)) ?? Number.NaN));
  const last = Math.max(...arrivals);
  const expectedAt = Number.isFinite(last) ? timestamp(last) : undefined;
  const facts = { ...verdictOf(allocation, grant, existing), attempt: grant.attempt, heldSince, expectedAt, machines };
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
  const verdictFor = (phase: GrantPhase, { reason, message }: Omit<Verdict, "phase">): Verdict => ({
    phase,
    reason,
    message,
  });
  if (denial && release) return denial;
  if (release?.final || release?.untilEdited) return verdictFor("Failed", release);
  if (release && existing.length > 0) return verdictFor("Releasing", note ?? release);
  if (release) return verdictFor(release.retryAt ? "Waiting" : "Released", release);

  const wanted = live.length + purchases.flatMap(({ spec }) => spec.machines).length;
  if (wanted === 0) {
    if (denial) return denial;
    const last = existing[0]?.record.release ?? {
      reason: "NotNeeded",
      message: "The machines have been given back. They are bought again if pods need them.",
    };
    return existing.length > 0 ? verdictFor("Releasing", note ?? last) : verdictFor("Released", last);
  }
  const ready = live.filter(({ state }) => state === "ready").length;
  const late = live.find(({ state, claim }) => state === "booting" && claim.status?.message)?.claim.status;
  const detail = denial ?? live.find(({ problem }) => problem)?.problem ?? note ?? late ?? allocation.warning;
  return {
    phase: grant.readyAt ? "Ready" : "Provisioning",
    reason: detail?.reason ?? (ready === wanted ? "MachinesReady" : "Booting"),
    message: `${ready} of ${counted(wanted, "machine")} ready. ${detail?.message ?? ""}`.trim(),
  };
}
