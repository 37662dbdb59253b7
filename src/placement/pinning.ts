// Sends pods to the machines that were granted for them.
import { type GrantSpec, OWNER_LABEL, POOL_LABEL } from "../api/machine-grant.js";
import type { Toleration } from "../api/pod.js";
import type { StringMap } from "../kube/objects.js";
import type { Requirement } from "../kube/selector.js";
import type { Constraints, PodGroup } from "./demand.js";

export interface Pin {
  readonly nodeSelector: StringMap;
  readonly tolerations: Toleration[];
}

/**
 * What a pod of these groups needs to reach its machines; undefined if none of them was granted any. Naming the pool
 * keeps a small pod off the machine that was bought for a large one.
 */
export function pinFor(
  { owner, pools }: Pick<GrantSpec, "owner" | "pools">,
  groups: readonly number[],
): Pin | undefined {
  const [pool, ...others] = pools.filter(({ podGroups }) => podGroups.some((group) => groups.includes(group)));
  if (!pool) return undefined;
  return {
    nodeSelector: { [OWNER_LABEL]: owner.uid, ...(others.length === 0 && { [POOL_LABEL]: pool.id }) },
    tolerations: [{ key: OWNER_LABEL, operator: "Equal", value: owner.uid }],
  };
}

/** The labels by which InstaScale marks a wrapper's nodes. Each has its key as its value. */
export function nameLabelKeys({ name, namespace }: { name: string; namespace: string }): string[] {
  return [`${name}-${namespace}`, name];
}

/**
 * Adds the pin to a pod's constraints. An affinity for InstaScale's name label is replaced by one for the owner label,
 * because tenants may not choose Node labels.
 */
export function pinned(constraints: Constraints, pin: Pin, owner: GrantSpec["owner"]): Constraints {
  const rewrite = (requirement: Requirement): Requirement => {
    const { key, operator, values } = requirement;
    const byName = nameLabelKeys(owner).includes(key) && operator === "In" && values?.includes(key);
    return byName ? { key: OWNER_LABEL, operator, values: [owner.uid] } : requirement;
  };
  return {
    nodeSelector: { ...constraints.nodeSelector, ...pin.nodeSelector },
    tolerations: [...constraints.tolerations, ...pin.tolerations],
    terms: constraints.terms?.map((term) => ({ ...term, matchExpressions: term.matchExpressions?.map(rewrite) })),
  };
}

export function pinGroups<G extends PodGroup>(groups: readonly G[], grant: GrantSpec): G[] {
  return groups.map((group, index) => {
    const pin = pinFor(grant, [index]);
    return pin ? { ...group, ...pinned(group, pin, grant.owner) } : group;
  });
}
