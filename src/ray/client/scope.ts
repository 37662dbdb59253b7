// A cluster that lives as long as a function runs. It goes when the function ends, on a signal, and when its lease lapses.
import type { KubeClient } from "../../kube/client.js";
import { defineKind } from "../../kube/kind.js";
import { onAbort, openScope, unlessAborted } from "../../support/async.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { ANNOTATIONS, leaseValue } from "../conventions.js";
import type { RayScope, RayScopeOptions } from "./call-types.js";
import type { RayLaunch } from "./types.js";

export interface ScopedCluster {
  up(leaseMs: number): Promise<RayLaunch>;
  down(launch: RayLaunch): Promise<unknown>;
}

const DEFAULT_LEASE_MS = 5 * 60_000;
const MIN_LEASE_MS = 1000;
const RENEWALS_PER_LEASE = 5;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** For each open scope: how to end it, and when its cluster has been taken down. */
const open = new Map<AbortController, Promise<unknown>>();
/** Set from the moment of a Ctrl-C or SIGTERM until every scope has closed. */
let stopping: Promise<void> | undefined;

export async function runInScope<T>(
  client: KubeClient,
  cluster: ScopedCluster,
  work: (scope: RayScope) => Promise<T>,
  { signal: parent, leaseMs = DEFAULT_LEASE_MS }: RayScopeOptions,
): Promise<T> {
  if (!(leaseMs >= MIN_LEASE_MS)) throw new InvalidInputError(`leaseMs: give ${MIN_LEASE_MS} or more`);
  parent?.throwIfAborted();
  if (stopping) await stopping.then(() => Promise.reject(new SlipwayError("the process was told to stop")));
  const ending = new AbortController();
  const outcome = live(client, cluster, work, { leaseMs, ending, parent });
  if (open.size === 0) for (const name of SIGNALS) process.on(name, onSignal);
  open.set(ending, outcome);
  try {
    return await outcome;
  } finally {
    open.delete(ending);
    if (open.size === 0) stopListening();
    // Wait until every scope has closed. The first rejection would end a script that awaits several, and leave the
    // other clusters behind.
    await stopping;
  }
}

async function live<T>(
  client: KubeClient,
  cluster: ScopedCluster,
  work: (scope: RayScope) => Promise<T>,
  { leaseMs, ending, parent }: { leaseMs: number; ending: AbortController; parent: AbortSignal | undefined },
): Promise<T> {
  // This call gets no abort signal, because a write that is cut off may still have created the cluster.
  const launch = await cluster.up(leaseMs);
  const { signal, close } = openScope(ending.signal);
  const stopFollowing = onAbort(parent, () => ending.abort(parent?.reason));
  const renewals = setInterval(() => void renew(client, launch, leaseMs), leaseMs / RENEWALS_PER_LEASE);
  try {
    signal.throwIfAborted();
    return await unlessAborted(work({ ...launch, signal }), signal);
  } finally {
    clearInterval(renewals);
    stopFollowing();
    close();
    await cluster.down(launch);
  }
}

/** Renews the lease. A failure is ignored, since several renewals are tried before it lapses. */
async function renew(client: KubeClient, { manifest, name, namespace }: RayLaunch, leaseMs: number): Promise<void> {
  const kind = defineKind(manifest.apiVersion, manifest.kind, `${manifest.kind.toLowerCase()}s`);
  const metadata = { annotations: { [ANNOTATIONS.lease]: leaseValue(leaseMs) } };
  await client.patch(kind, { name, namespace }, { metadata }).catch(() => undefined);
}

function onSignal(name: NodeJS.Signals): void {
  // A second Ctrl-C now ends the process at once, and the leases take care of the rest.
  stopListening();
  const isHandledElsewhere = process.listenerCount(name) > 0;
  for (const ending of open.keys()) ending.abort(new SlipwayError(`stopped by ${name}`));
  stopping = Promise.allSettled(open.values()).then(() => {
    stopping = undefined;
    if (!isHandledElsewhere) process.kill(process.pid, name);
  });
}

function stopListening(): void {
  for (const name of SIGNALS) process.off(name, onSignal);
}
