// A set's controller chooses what a scale-down deletes, from its cache, and it learns of Machines and of the set through
// separate watches. If it saw the lower replicas before the marks on the Machines, it could delete one that is in use.
import type { Stored } from "../../../kube/objects.js";
import { pause } from "../../../support/async.js";
import type { Fleet } from "../backend.js";
import type { AnyMachine, ScalableSet } from "./dialect.js";
import { isLive, type SetAccess } from "./machines.js";

/** How long a mark is given to reach the controller, where the controller has no way to show that it has. */
const MARK_LEAD_MS = 1000;

/**
 * Marks the victims among a set's Machines for deletion. Returns why the replicas must not be lowered yet, or nothing
 * once the controller has seen the marks.
 */
export async function markVictims(
  { client, dialect }: SetAccess,
  set: Stored<ScalableSet>,
  { machines, victims }: { machines: readonly AnyMachine[]; victims: readonly AnyMachine[] },
): Promise<Fleet["note"]> {
  const [mark] = dialect.deleteAnnotations;
  const unmarked = victims.filter(({ metadata }) => !metadata.annotations?.[mark]);
  const live = machines.filter((machine) => isLive(machine) && !unmarked.includes(machine));
  for (const machine of unmarked) {
    const { resourceVersion } = machine.metadata;
    const metadata = { ...dialect.receipt.request(set, machine), resourceVersion, annotations: { [mark]: "true" } };
    live.push(await client.patch(dialect.machines, machine, { metadata }));
  }
  if (!dialect.receipt.isGiven(set, live)) {
    const message = `The controller of ${set.kind} ${set.metadata.name} has yet to see which Machines are to go.`;
    return { reason: "SetBusy", message };
  }
  if (unmarked.length > 0) await pause(MARK_LEAD_MS, client.signal);
  return undefined;
}
