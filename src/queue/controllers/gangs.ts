import { PriorityClasses } from "../../api/priority-class.js";
import { LimitRanges } from "../../api/quota.js";
import type { Cause } from "../../api/reasons.js";
import type { KubeClient } from "../../kube/client.js";
import { isLabelValue } from "../../kube/names.js";
import type { Amounts } from "../../placement/amounts.js";
import { demandDigest, type PodGroup, totalOf, wrapperGroups } from "../../placement/demand.js";
import { itemsOf } from "../../placement/items.js";
import { weightOf } from "../../placement/order.js";
import { containerDefaults } from "../../placement/pod-request.js";
import { shapeOfGroup } from "../../placement/zone-room.js";
import type { CacheReader } from "../../runtime/index.js";
import { InvalidInputError, messageOf } from "../../support/errors.js";
import { digest, valueAt } from "../../support/json.js";
import { type KindResolver, objectsOf, requireItems, titleOf } from "../allow-list.js";
import { deadlineOf } from "../plan/progress.js";
import type { Wrapper } from "./views.js";

/** How long a pod has to stop, unless it says otherwise. */
const TERMINATION_MS = 30_000;

/** A wrapper's pods, worked out once for each edit. */
export interface Gang {
  readonly groups: readonly PodGroup[];
  readonly total: Amounts;
  /** A digest that is equal for gangs that fit in the same places. */
  readonly shape: string;
  /** How much it adds to its namespace's use for fair sharing. */
  readonly weight: number;
  /** The scheduler may preempt pods with a priority below this for any pod of the gang. */
  readonly preemptsBelow: number;
  /** The longest `activeDeadlineSeconds` of its items, if each that makes pods has one. */
  readonly activeMs?: number | undefined;
  /** Set if the wrapper cannot be read. It then has no groups. */
  readonly problem?: string;
}

export function gangOf(cache: CacheReader, wrapper: Wrapper): Gang {
  try {
    requireItems(wrapper);
    const groups = wrapperGroups(wrapper, containerDefaults(cache.list(LimitRanges, wrapper.metadata.namespace)));
    const shape = digest(
      groups.map((group) => [{ ...group, name: "", spec: group.spec.schedulerName }, shapeOfGroup(group)]),
    );
    const total = totalOf(groups);
    const preemptsBelow = Math.min(...groups.map((group) => preemptionPriority(cache, group)));
    const items = itemsOf(wrapper);
    const seconds = groups.map(({ item }) =>
      Number(valueAt(items[item]?.generictemplate, ["spec", "activeDeadlineSeconds"])),
    );
    const activeMs = seconds.length > 0 && seconds.every((one) => one > 0) ? Math.max(...seconds) * 1000 : undefined;
    return { groups, total, shape: `${shape} ${preemptsBelow}`, weight: weightOf(total), preemptsBelow, activeMs };
  } catch (error) {
    return { groups: [], total: {}, shape: "", weight: 0, preemptsBelow: 0, problem: messageOf(error) };
  }
}

function preemptionPriority(cache: CacheReader, { spec: { priorityClassName, preemptionPolicy } }: PodGroup): number {
  const found = cache
    .list(PriorityClasses)
    .find(({ metadata, globalDefault }) => (priorityClassName ? metadata.name === priorityClassName : globalDefault));
  return (found?.preemptionPolicy ?? preemptionPolicy) === "Never" ? Number.NEGATIVE_INFINITY : (found?.value ?? 0);
}

/** When the pods of a wrapper that is dispatched at `startedAt` are gone, by its stated limits. */
export function endOf(
  wrapper: Wrapper,
  { activeMs = Number.POSITIVE_INFINITY }: Gang,
  startedAt: number,
): number | undefined {
  const limitMs = (wrapper.spec.schedulingSpec?.dispatchDuration?.limit || Number.POSITIVE_INFINITY) * 1000;
  const end = Math.min(deadlineOf(wrapper), startedAt + Math.min(activeMs, limitMs > 0 ? limitMs : activeMs));
  return Number.isFinite(end) ? end + TERMINATION_MS : undefined;
}

const demands = new WeakMap<Wrapper, string>();

/** The digest of what a wrapper asks of machines, worked out once for each version of it. */
export function demandOf(wrapper: Wrapper): string {
  if (!demands.has(wrapper)) demands.set(wrapper, demandDigest(wrapper));
  return demands.get(wrapper) as string;
}

/**
 * Checks the wrapper's name and the kinds of its items. Returns why it can never be dispatched, or why the check
 * failed.
 */
export async function validateWrapper(
  wrapper: Wrapper,
  gang: Gang,
  { client, kinds, allowedKinds }: { client: KubeClient; kinds: KindResolver; allowedKinds: readonly string[] },
): Promise<Cause | undefined> {
  const { name, namespace } = wrapper.metadata;
  const invalid = (message: string): Cause => ({ reason: "InvalidWrapper", message });
  if (gang.problem) return invalid(gang.problem);
  if (!isLabelValue(name)) return invalid("metadata.name labels the pods, so it must have at most 63 characters");
  try {
    for (const object of objectsOf(wrapper)) {
      if (await kinds.permitted(client, object, { namespace, allowedKinds })) continue;
      return invalid(`${titleOf(object)} cannot be created: the cluster does not serve it in ${object.apiVersion}`);
    }
    return undefined;
  } catch (error) {
    if (error instanceof InvalidInputError) return invalid(error.message);
    return { reason: "DiscoveryFailed", message: `Cannot look up the wrapped kinds: ${messageOf(error)}` };
  }
}
