import { LimitRanges } from "../api/quota.js";
import type { Cause } from "../api/reasons.js";
import type { KubeClient } from "../kube/client.js";
import { isLabelValue } from "../kube/names.js";
import type { Amounts } from "../placement/amounts.js";
import { type PodGroup, totalOf, wrapperGroups } from "../placement/demand.js";
import { containerDefaults } from "../placement/pod-request.js";
import { shapeOfGroup } from "../placement/zone-room.js";
import type { CacheReader } from "../runtime/index.js";
import { InvalidInputError, messageOf } from "../support/errors.js";
import { digest } from "../support/json.js";
import { type KindResolver, objectsOf, titleOf } from "./allow-list.js";
import type { Wrapper } from "./views.js";

/** A wrapper's pods, worked out once for each edit. */
export interface Gang {
  readonly groups: readonly PodGroup[];
  readonly total: Amounts;
  /** Equal for gangs that fit in the same places. */
  readonly shape: string;
  /** Set if the wrapper cannot be read. It then has no groups. */
  readonly problem?: string;
}

export function gangOf(cache: CacheReader, wrapper: Wrapper): Gang {
  try {
    const groups = wrapperGroups(wrapper, containerDefaults(cache.list(LimitRanges, wrapper.metadata.namespace)));
    const shape = digest(
      groups.map((group) => [{ ...group, name: "", spec: group.spec.schedulerName }, shapeOfGroup(group)]),
    );
    return { groups, total: totalOf(groups), shape };
  } catch (error) {
    return { groups: [], total: {}, shape: "", problem: messageOf(error) };
  }
}

/** Why the wrapper may never be dispatched, or why that cannot be told now. */
export async function vet(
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
