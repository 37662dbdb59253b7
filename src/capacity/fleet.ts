// Each bought machine as an admin sees it, from the claims alone. Pure.
import type { Catalog } from "../api/machine-catalog.js";
import { type ClaimedMachine, isGone, isReleased, type MachineClaim, payerOf } from "../api/machine-claim.js";
import type { Market } from "../api/quote.js";
import { timestamp } from "../kube/time.js";

/**
 * `GpusIdle`: its pods run, and their GPUs do nothing. `Idle`: it runs none of its holder's pods. `Spare`: its holder
 * has left, and it waits for the next.
 */
export type MachinePhase = "Booting" | "Busy" | "GpusIdle" | "Idle" | "Unhealthy" | "Spare" | "Releasing";

/** One machine that Slipway has bought, as `machines.fleet` lists it for an admin. */
export interface BoughtMachine {
  /** The name of its Node. Null until it has joined the cluster. */
  readonly node: string | null;
  /** The name of the MachineClaim that records it. */
  readonly claim: string;
  /** The workload that pays for it: the one that holds it or, for a spare, the one that held it last. */
  readonly owner: { readonly kind: string; readonly namespace: string; readonly name: string };
  /** When that workload got it or, for a spare, left it, in ISO 8601. */
  readonly heldSince: string;
  /** The instance type, such as `g4dn.xlarge`. */
  readonly type: string;
  readonly zone: string | null;
  readonly market: Market;
  readonly gpus: number;
  /** The hourly price at the time of the purchase. Null if it was not known. */
  readonly pricePerHour: number | null;
  /** What it is doing now. */
  readonly phase: MachinePhase;
  /** When it entered that phase, in ISO 8601. */
  readonly phaseSince: string;
  /** When it will be given back if nothing changes, in ISO 8601. Null if no time is set. */
  readonly goesAt: string | null;
  /** A sentence that says what will make it go back. */
  readonly goesBecause: string;
}

const WASTE_FIRST: readonly MachinePhase[] = ["Idle", "GpusIdle", "Spare", "Unhealthy", "Releasing", "Booting", "Busy"];

/** Those that do no work come first. Without `timeouts`, `goesAt` is known only for machines that boot or leave. */
export function fleetOf(claims: readonly MachineClaim[], timeouts?: Catalog["timeouts"]): BoughtMachine[] {
  const fleet = claims.flatMap((claim) =>
    claim.spec.machines.flatMap((machine, index): BoughtMachine[] => {
      if (isGone(claim, index)) return [];
      const { type, zone = null, market, gpus, price } = claim.spec.offer;
      const { kind = "", namespace = "", name = "" } = payerOf(machine) ?? {};
      const heldSince = machine.holder?.since ?? machine.lastHolder?.leftAt ?? claim.spec.orderedAt;
      const [phase, phaseSince = heldSince] = phaseOf(claim, index);
      const after = (time: string, ms: number | undefined): string | null =>
        ms === undefined ? null : timestamp(Date.parse(time) + ms);
      const ending: Record<MachinePhase, [string | null, string]> = {
        Booting: [machine.readyAt ? null : claim.spec.deadline, "It goes back if it does not join in time."],
        Busy: [after(heldSince, timeouts?.maxHoldTime), "It goes back when its work ends."],
        GpusIdle: [after(heldSince, timeouts?.maxHoldTime), "Its GPUs do nothing. It goes back when its work ends."],
        Idle: [after(phaseSince, timeouts?.idleTimeout), "It goes back unless a pod of its holder runs on it."],
        Unhealthy: [after(phaseSince, timeouts?.replaceAfter), "It is replaced unless its Node recovers."],
        Spare: [after(phaseSince, timeouts?.keepWarm), "It goes back unless another workload takes it over."],
        Releasing: [phaseSince, `It is going back. ${machine.release?.message ?? "Its claim was deleted."}`],
      };
      const [goesAt, goesBecause] = ending[phase];
      const node = claim.status?.machines[index]?.node ?? null;
      const facts = { type, zone, market, gpus, pricePerHour: price?.perHour ?? null };
      const owner = { kind, namespace, name };
      return [{ node, claim: claim.metadata.name, owner, heldSince, ...facts, phase, phaseSince, goesAt, goesBecause }];
    }),
  );
  return fleet.sort(
    (a, b) => WASTE_FIRST.indexOf(a.phase) - WASTE_FIRST.indexOf(b.phase) || a.phaseSince.localeCompare(b.phaseSince),
  );
}

function phaseOf(claim: MachineClaim, index: number): [MachinePhase, string | undefined] {
  const { release, lastHolder, unhealthySince, idleSince, meter } = claim.spec.machines[index] as ClaimedMachine;
  if (isReleased(claim, index)) return ["Releasing", release?.at ?? claim.metadata.deletionTimestamp];
  if (lastHolder) return ["Spare", lastHolder.leftAt];
  if (!meter || meter.state === "booting") return ["Booting", meter?.since];
  if (unhealthySince) return ["Unhealthy", unhealthySince];
  if (meter.state === "idle") return ["Idle", idleSince];
  return [meter.state === "gpusIdle" ? "GpusIdle" : "Busy", meter.since];
}
