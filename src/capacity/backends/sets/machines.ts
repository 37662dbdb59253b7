// Helpers that the `duplicate` and `reuse` strategies share. They read from the API server, because a stale read could
// delete someone else's machine.
import { CLAIM_LABEL } from "../../../api/machine-claim.js";
import type { KubeClient } from "../../../kube/client.js";
import { ifVisible } from "../../../kube/errors.js";
import { isDeleting, type KubeObject, type ObjectRef, refOf, type StringMap } from "../../../kube/objects.js";
import { formatSelector } from "../../../kube/selector.js";
import type { Claim, Fleet, Goal } from "../backend.js";
import type { AnyMachine, Dialect, ScalableSet } from "./dialect.js";

export interface SetAccess {
  readonly dialect: Dialect;
  /** The client for the cluster that holds the sets. */
  readonly client: KubeClient;
  /** The client for the cluster that the Nodes join. */
  readonly local: KubeClient;
  readonly warn: (reason: string, message: string) => void;
}

export function claimLabels({ metadata }: Claim): StringMap {
  return { [CLAIM_LABEL]: metadata.name };
}

export function setRef({ spec }: Claim): ObjectRef {
  return { namespace: refOf(spec.offer.source).namespace, name: spec.set };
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

export function fleetOf(
  { dialect }: SetAccess,
  machines: readonly AnyMachine[],
  progress: Fleet["progress"] = "accepted",
): Fleet {
  const all = machines.map((machine) => {
    return { name: machine.metadata.name, deleting: isDeleting(machine), ...dialect.progressOf(machine) };
  });
  const late = all.find(({ delay, deleting }) => delay && !deleting);
  return {
    progress,
    machines: all.map(({ name, node, deleting, launchedAt, terminatedAt, failure }) => {
      return { name, node, deleting, launchedAt, terminatedAt, failure: failure && `Machine ${name}: ${failure}` };
    }),
    note: late && { reason: "Booting", message: `Machine ${late.name}: ${late.delay}` },
  };
}

/** The live Machines that must go to reach the goal: those that it names, and any others beyond its count. */
export function surplusOf<T extends AnyMachine>(machines: readonly T[], { count, keep, remove }: Goal): T[] {
  const live = machines.filter(isLive);
  const named = live.filter(({ metadata }) => remove.includes(metadata.name));
  const others = live.filter(({ metadata }) => !remove.includes(metadata.name) && !keep.includes(metadata.name));
  return [...named, ...others.slice(0, Math.max(0, live.length - named.length - count))];
}

/** Lets the Machines that are being deleted go without a drain. */
export async function skipDrains({ client, dialect }: SetAccess, machines: readonly AnyMachine[]): Promise<void> {
  const annotations = Object.fromEntries(dialect.forceAnnotations.map((key) => [key, "true"]));
  for (const machine of machines.filter(isDeleting)) {
    if (dialect.forceAnnotations.every((key) => machine.metadata.annotations?.[key])) continue;
    await ifVisible(client.patch(dialect.machines, machine, { metadata: { annotations } }));
  }
}
