import type { ResourceList } from "../api/pod.js";
import { formatQuantity, parseMilli } from "../kube/quantity.js";
import { InvalidInputError } from "../support/errors.js";

/** Resources by name, in thousandths, so that sums are exact. */
export type Amounts = Readonly<Record<string, number>>;

/** One whole unit, such as a core, a GPU or a pod. */
export const UNIT = 1000;

/** Reads a list that the API server has validated. */
export function amountsOf(list: ResourceList | undefined): Amounts {
  return Object.fromEntries(Object.entries(list ?? {}).map(([name, quantity]) => [name, parseMilli(quantity, name)]));
}

/** Reads a container's requests or limits as a user wrote them. Errors name `field`. */
export function parseAmounts(list: Readonly<Record<string, unknown>>, field: string): Amounts {
  const amounts: Record<string, number> = {};
  for (const [name, quantity] of Object.entries(list)) {
    if (!/^(cpu|memory|ephemeral-storage|hugepages-.+|.+\/.+)$/.test(name)) {
      throw new InvalidInputError(`${field}: "${name}" is not a resource such as cpu, memory or nvidia.com/gpu`);
    }
    const amount = parseMilli(typeof quantity === "number" ? quantity : String(quantity ?? 0), `${field}.${name}`);
    if (amount < 0) throw new InvalidInputError(`${field}.${name}: must not be negative`);
    amounts[name] = amount;
  }
  return amounts;
}

/** Adds `times` x `amounts` to `target`, in place. */
export function addTo(target: Record<string, number>, amounts: Amounts, times = 1): void {
  for (const name in amounts) target[name] = (target[name] ?? 0) + (amounts[name] ?? 0) * times;
}

export function plus(...terms: readonly Amounts[]): Amounts {
  const total: Record<string, number> = {};
  for (const term of terms) addTo(total, term);
  return total;
}

/** The largest amount of each resource. */
export function ceiling(...terms: readonly Amounts[]): Amounts {
  const largest: Record<string, number> = {};
  for (const [name, amount] of terms.flatMap((term) => Object.entries(term))) {
    largest[name] = Math.max(largest[name] ?? 0, amount);
  }
  return largest;
}

export function withoutZeros(amounts: Amounts): Amounts {
  return Object.fromEntries(Object.entries(amounts).filter(([, amount]) => amount > 0));
}

/** How many times `request` goes into `free`. */
export function timesWithin(request: Amounts, free: Amounts): number {
  let times = Number.POSITIVE_INFINITY;
  for (const name in request) {
    const wanted = request[name] ?? 0;
    if (wanted > 0) times = Math.min(times, Math.floor((free[name] ?? 0) / wanted));
    if (times <= 0) return 0;
  }
  return times;
}

/** Names of the resources that a device plugin or an operator advertises. */
export function extendedResources(amounts: Amounts): string[] {
  return Object.keys(amounts).filter((name) => name.includes("/"));
}

/** Whole GPUs, of any vendor. */
export function gpusIn(amounts: Amounts): number {
  return Object.entries(amounts).reduce(
    (gpus, [name, amount]) => gpus + (name.endsWith("/gpu") ? amount / UNIT : 0),
    0,
  );
}

export function formatAmount(amount: number): string {
  return formatQuantity(Math.max(0, amount) / UNIT);
}
