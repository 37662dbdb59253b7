// Caches the plans of waiting gangs. Each would otherwise be planned again in every pass, with the same result until it
// or the offers change.
import { getOrCreate } from "../../support/collections.js";
import { type Choice, Refusal } from "./candidates.js";
import { type GangPlan, planGang } from "./gang.js";
import type { NeedGroup } from "./snapshot.js";

type Plans = Map<string, { readonly text: string; readonly key: string; readonly result: GangPlan | Refusal }>;

const plans = new WeakMap<Choice["offers"], WeakMap<Choice["daemonSets"], Plans>>();
const texts = new WeakMap<readonly NeedGroup[], string>();

/** The same as `planGang`. It is quick for as long as the caller keeps passing the same arrays of offers and DaemonSets. */
export function cachedPlan(groups: readonly NeedGroup[], choice: Choice): GangPlan {
  const { offers, daemonSets, spares, ...rest } = choice;
  const byDaemonSets = plans.get(offers) ?? new WeakMap();
  const known: Plans = byDaemonSets.get(daemonSets) ?? new Map();
  plans.set(offers, byDaemonSets.set(daemonSets, known));
  const text = texts.get(groups) ?? JSON.stringify(groups);
  texts.set(groups, text);
  const key = JSON.stringify([rest, [...(spares ?? [])]]);
  const before = known.get(choice.uid);
  if (before?.text !== text || before.key !== key) known.delete(choice.uid);
  const { result } = getOrCreate(known, choice.uid, () => ({ text, key, result: planOrRefusal(groups, choice) }));
  if (result instanceof Refusal) throw result;
  return result;
}

/** Drops the plans of all gangs but those that still wait. */
export function forgetPlans(
  { offers, daemonSets }: Pick<Choice, "offers" | "daemonSets">,
  waiting: ReadonlySet<string>,
): void {
  const known = plans.get(offers)?.get(daemonSets);
  for (const uid of known?.keys() ?? []) if (!waiting.has(uid)) known?.delete(uid);
}

function planOrRefusal(groups: readonly NeedGroup[], choice: Choice): GangPlan | Refusal {
  try {
    return planGang(groups, choice);
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}
