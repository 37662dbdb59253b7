import type { LimitRange } from "../api/quota.js";
import { getOrCreate } from "../support/collections.js";
import type { JsonObject } from "../support/json.js";
import { type Amounts, amountsOf, ceiling, parseAmounts, plus, UNIT, withoutZeros } from "./amounts.js";
import { asObject, asObjects } from "./fields.js";

export interface PodResources {
  readonly requests: Amounts;
  readonly limits: Amounts;
}

const NONE: PodResources = { requests: {}, limits: {} };

/** What the namespace's LimitRanges give a container that names no amount. */
export function containerDefaults(ranges: readonly LimitRange[]): PodResources {
  const entries = ranges.flatMap(({ spec }) => spec?.limits ?? []).filter(({ type }) => type === "Container");
  return {
    requests: ceiling(...entries.map((entry) => amountsOf(entry.defaultRequest))),
    limits: ceiling(...entries.map((entry) => amountsOf(entry.default))),
  };
}

/** Reads `requests` and `limits`. A missing request takes the limit. */
export function declaredResources(resources: unknown, field: string): PodResources {
  const given = asObject(resources, field);
  const read = (key: string): Amounts => parseAmounts(asObject(given[key], `${field}.${key}`), `${field}.${key}`);
  const limits = read("limits");
  return { requests: { ...limits, ...read("requests") }, limits };
}

/** What the scheduler and the quota charge for a pod, including its own slot among the node's `pods`. */
export function podResources(podSpec: object, field = "spec", defaults: PodResources = NONE): PodResources {
  const spec = podSpec as JsonObject;
  const containersIn = (key: string): Array<PodResources & { sidecar: boolean }> =>
    asObjects(spec[key], `${field}.${key}`).map((container, index) => ({
      ...declaredResources(container.resources, `${field}.${key}[${index}].resources`),
      sidecar: container.restartPolicy === "Always",
    }));
  const [main, init] = [containersIn("containers"), containersIn("initContainers")];
  const podLevel = declaredResources(spec.resources, `${field}.resources`);
  const overhead = parseAmounts(asObject(spec.overhead, `${field}.overhead`), `${field}.overhead`);

  const total = (side: keyof PodResources): Amounts => {
    const of = (container: PodResources): Amounts => ({ ...defaults[side], ...container[side] });
    // An init container runs beside the sidecars that started before it; the main ones run beside all sidecars.
    let sidecars: Amounts = {};
    let startup: Amounts = {};
    for (const container of init) {
      const together = plus(sidecars, of(container));
      startup = ceiling(startup, together);
      if (container.sidecar) sidecars = together;
    }
    return withoutZeros(plus({ ...ceiling(startup, plus(sidecars, ...main.map(of))), ...podLevel[side] }, overhead));
  };
  return { requests: { ...total("requests"), pods: UNIT }, limits: total("limits") };
}

const MAX_SHARED = 4096;
const shared = new Map<string, Amounts>();

/** A pod's requests, for a cache. Most pods ask for the same as many others, and can share one object. */
export function sharedRequests(podSpec: object): Amounts {
  const { requests } = podResources(podSpec);
  if (shared.size > MAX_SHARED) shared.clear();
  return getOrCreate(shared, JSON.stringify(requests), () => requests);
}
