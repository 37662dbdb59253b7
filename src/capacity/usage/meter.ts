// The meter in each machine's claim, which records how its time was spent. It is written only when the state changes.
import type { Meter } from "../../api/machine-claim.js";
import type { OwnerRef } from "../../api/machine-grant.js";
import type { UsageState } from "../../api/machine-usage.js";

export function startMeter(owner: OwnerRef, state: UsageState, at: string): Meter {
  return { state, since: at, terms: [termOf(owner, at)] };
}

/** The meter once the machine has gone over to `state`. */
export function switchMeter(meter: Meter, state: UsageState, at: string): Meter {
  return meter.state === state ? meter : { ...readMeter(meter, at), state };
}

/** The meter once `owner` pays for the machine. */
export function changePayer(meter: Meter, owner: OwnerRef, at: string): Meter {
  const { since, terms } = readMeter(meter, at);
  return { state: meter.state, since, terms: [...terms, termOf(owner, since)] };
}

/** The meter with the time up to `at` added to its last term. A clock that has gone back adds nothing. */
export function readMeter(meter: Meter, at: string): Meter {
  const { state, since, terms } = meter;
  const passed = (Date.parse(at) - Date.parse(since)) / 1000;
  const last = terms.at(-1);
  if (!last || passed <= 0) return meter;
  const seconds = { ...last.seconds, [state]: (last.seconds[state] ?? 0) + passed };
  return { state, since: at, terms: terms.with(-1, { ...last, seconds }) };
}

function termOf({ namespace, kind, name }: OwnerRef, from: string): Meter["terms"][number] {
  return { namespace, workload: `${kind.toLowerCase()}/${name}`, from, seconds: {} };
}
