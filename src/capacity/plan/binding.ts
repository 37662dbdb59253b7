// Matches the machines that a backend reports with the entries of their claim. Pure.
import { isReleased, type MachineClaim, type ObservedMachine } from "../../api/machine-claim.js";
import type { Fleet, FleetMachine, Goal } from "../backends/backend.js";

/** What the backend is to do for a claim. */
export function goalOf(claim: MachineClaim): Omit<Goal, "force"> {
  const { machines, offer } = claim.spec;
  const indexes = machines.map((_, index) => index);
  const kept = indexes.filter((index) => !isReleased(claim, index));
  const namesOf = (some: number[]): string[] => some.flatMap((index) => claim.status?.machines[index]?.name ?? []);
  if (!offer.removable && kept.length > 0) return { count: machines.length, keep: namesOf(indexes), remove: [] };
  return {
    count: kept.length,
    keep: namesOf(kept),
    remove: namesOf(indexes.filter((index) => isReleased(claim, index))),
  };
}

/**
 * Returns the claim's `status.machines` as they are now. An entry stays with its machine for as long as that exists.
 */
export function bind(claim: MachineClaim, fleet: Fleet, now: string): ObservedMachine[] {
  const { spec, status } = claim;
  const unbound = new Map(fleet.machines.map((machine) => [machine.name, machine]));
  const take = (entry: ObservedMachine, machine: FleetMachine | undefined): ObservedMachine => {
    if (!machine) return entry;
    unbound.delete(machine.name);
    const { name, node, failure } = machine;
    // A failed launch is remembered, because the backend may stop reporting the failure once it removes the machine.
    const launched = node !== undefined || (!failure && !fleet.failure && entry.launched !== false);
    return { lostAt: entry.lostAt, name, node, failure, launched };
  };
  const fill = (
    entries: ObservedMachine[],
    suits: (machine: FleetMachine, index: number) => boolean,
  ): ObservedMachine[] =>
    entries.map((entry, index) =>
      entry.name || entry.goneAt
        ? entry
        : take(
            entry,
            [...unbound.values()].find((machine) => suits(machine, index)),
          ),
    );

  let entries = spec.machines.map((_, index): ObservedMachine => {
    const entry = status?.machines[index] ?? {};
    if (!entry.name || entry.goneAt) return entry;
    const machine = unbound.get(entry.name);
    if (isReleased(claim, index)) return machine ? take(entry, machine) : { launched: entry.launched };
    return machine && !machine.deleting ? take(entry, machine) : { lostAt: now };
  });
  // After a restore from a backup without status, each entry is matched by the Node name in its spec.
  entries = fill(
    entries,
    ({ node, deleting }, index) => !deleting && node !== undefined && node === spec.machines[index]?.node,
  );
  entries = fill(entries, ({ deleting }, index) => !deleting && !isReleased(claim, index));
  // A machine that appears after its entry was released still costs money, so that entry tracks it until it is gone.
  entries = fill(entries, (_, index) => isReleased(claim, index));

  const partial = spec.offer.removable && fleet.progress === "accepted" && goalOf(claim).count > 0;
  return entries.map((entry, index) => {
    const gone = isReleased(claim, index) && !entry.name && (partial || fleet.progress === "gone");
    return gone && !entry.goneAt ? { launched: entry.launched, goneAt: now } : entry;
  });
}
