// What both strategies need of a set and its Machines. They read live: a stale read could cost someone a machine.
import type { Taint } from "../../api/core.js";
import { type GrantPool, type GrantSpec, OWNER_LABEL, POOL_LABEL } from "../../api/machine-grant.js";
import type { KubeClient } from "../../kube/client.js";
import { isDeleting, type KubeObject, type ObjectRef, refOf, type Stored, type StringMap } from "../../kube/objects.js";
import { formatSelector } from "../../kube/selector.js";
import type { PoolState } from "./backend.js";
import type { Dialect, ScalableSet } from "./dialects.js";

export interface SetAccess {
  readonly dialect: Dialect;
  /** For the cluster that holds the sets. */
  readonly client: KubeClient;
  /** For the cluster that the Nodes join. */
  readonly local: KubeClient;
  readonly warn: (reason: string, message: string) => void;
}

export type AnyMachine = Stored<KubeObject>;

/** A failed Machine stays this long before it is replaced, so that a stock-out is not retried in a tight loop. */
const REPLACE_AFTER_MS = 60_000;

export function poolLabels({ owner }: GrantSpec, pool: GrantPool): StringMap {
  return { [OWNER_LABEL]: owner.uid, [POOL_LABEL]: pool.id };
}

/** It only discourages pods, so that the DaemonSets that install GPU drivers can start. */
export function bootTaint({ owner }: GrantSpec): Taint {
  return { key: OWNER_LABEL, value: owner.uid, effect: "PreferNoSchedule" };
}

export function setRef({ source, name }: GrantPool): ObjectRef {
  return { namespace: refOf(source).namespace, name };
}

/** The Machines of a set, which may be gone itself. */
export async function machinesOf(
  { client, dialect }: SetAccess,
  ref: ObjectRef,
  set?: ScalableSet,
): Promise<AnyMachine[]> {
  const labelSelector = formatSelector(set?.spec.selector ?? { matchLabels: { [dialect.memberLabel]: ref.name } });
  const machines = await client.list(dialect.machines, { namespace: ref.namespace, labelSelector });
  return machines.filter((machine) => (dialect.setOf(machine) ?? ref.name) === ref.name);
}

export function isLive(machine: KubeObject): boolean {
  return !isDeleting(machine);
}

export function stateOf({ dialect }: SetAccess, machines: readonly AnyMachine[]): PoolState {
  const all = machines.map((machine) => ({ name: machine.metadata.name, ...dialect.progressOf(machine) }));
  const failed = all.find(({ failure }) => failure);
  const late = all.find(({ delay }) => delay);
  return {
    machines: all.map(({ name, node }) => ({ name, node })),
    failure: failed && `Machine ${failed.name}: ${failed.failure}`,
    note: late && { reason: "Booting", message: `Machine ${late.name}: ${late.delay}` },
  };
}

/** The state of a pool that is being filled. A set never replaces a failed Machine unless it is deleted. */
export async function tend(access: SetAccess, machines: readonly AnyMachine[], replace: boolean): Promise<PoolState> {
  const live = machines.filter(isLive);
  const state = stateOf(access, live);
  if (!replace || !state.failure) return state;
  for (const machine of live.filter((one) => access.dialect.progressOf(one).failure)) {
    const age = Date.now() - Date.parse(machine.metadata.creationTimestamp);
    if (age >= REPLACE_AFTER_MS || access.dialect.progressOf(machine).node)
      await access.client.delete(access.dialect.machines, machine);
  }
  return { machines: state.machines, note: { reason: "Booting", message: state.failure }, pollMs: REPLACE_AFTER_MS };
}
