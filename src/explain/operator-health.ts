// Whether the operator runs: by its Lease for those who may read it, and by its webhooks for everyone else.
import { AppWrappers } from "../api/appwrapper.js";
import type { Lease } from "../api/coordination.js";
import { KfDefs } from "../api/kfdef.js";
import { Accounts } from "../api/nim.js";
import type { KubeClient } from "../kube/client.js";
import { gapFrom } from "../kube/collections.js";
import { ApiError } from "../kube/errors.js";
import type { Kind } from "../kube/kind.js";
import { formatDuration } from "../support/duration.js";
import type { Snapshot } from "./snapshot.js";
import { withPrecondition } from "./stages.js";
import type { Explanation } from "./types.js";

/**
 * How long a Lease may be overdue. It allows for a change of leader, and for a clock that differs from the operator's.
 */
const GRACE_MS = 30_000;
const PROBE_INTERVAL_MS = 30_000;

/** Undefined while some replica leads. */
export function leaseTrouble(lease: Lease, now: number): string | undefined {
  const { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = lease.spec ?? {};
  const silentMs = now - Date.parse(renewTime);
  if (!holderIdentity) return `no replica holds the Lease ${lease.metadata.name}`;
  if (silentMs <= leaseDurationSeconds * 1000 + GRACE_MS) return undefined;
  return `the Lease ${lease.metadata.name} was last renewed ${formatDuration(silentMs)} ago`;
}

export function leaseFor({ kind }: Explanation, { leases }: Snapshot): Lease | undefined {
  return leases?.find(({ metadata }) => metadata.name === (kind === "KfDef" ? "slipway-mesh" : "slipway"));
}

const OF_OTHERS = [
  "AwaitingQuota",
  "AwaitingKueue",
  "AwaitingAdmissionCheck",
  "AwaitingController",
  "Deactivated",
  "Suspended",
  "Paused",
  "IdleTimeout",
  "Unschedulable",
  "TopologyAffinityError",
  "RoutePending",
  "KubeRayMissing",
];

/**
 * Whether the workload cannot make progress without Slipway's operator. Other waits are for Kubernetes, Kueue or
 * KubeRay.
 */
export function dependsOnOperator({ state, blocker }: Explanation): boolean {
  if (state !== "Waiting" || !blocker) return false;
  return !["pods", "job", "dashboard"].includes(blocker.stage) && !OF_OTHERS.includes(blocker.reason);
}

export function withOperatorDown(explanation: Explanation, trouble: string | undefined): Explanation {
  if (!trouble || !dependsOnOperator(explanation)) return explanation;
  const message = `the operator is not running: ${trouble}`;
  return withPrecondition(explanation, { stage: "operator", reason: "OperatorDown", message });
}

export function withLeaseChecked(explanation: Explanation, snapshot: Snapshot, now: number): Explanation {
  const lease = leaseFor(explanation, snapshot);
  return withOperatorDown(explanation, lease && leaseTrouble(lease, now));
}

/** For each part, a minimal object that passes the schema, so that a dry run of it reaches the webhook. */
export const WEBHOOK_PROBES = {
  queue: { kind: AppWrappers, spec: { resources: { GenericItems: [] } } },
  nim: { kind: Accounts, spec: { apiKeySecret: { name: "slipway-probe" } } },
  mesh: { kind: KfDefs, spec: {} },
} as const;

/** Sends a dry run, which stores nothing. Undefined if the caller may not, or the kind is not served. */
export async function probeWebhook(
  client: KubeClient,
  { kind, spec }: { kind: Kind; spec: object },
): Promise<{ failure: string | undefined } | undefined> {
  const object = { metadata: { name: "slipway-probe", namespace: client.namespace }, spec };
  try {
    await client.create(kind, object, { dryRun: true });
    return { failure: undefined };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const failure = /failed calling webhook.*/s.exec(error.message)?.[0];
    return gapFrom(error) && !error.message.includes("admission webhook") ? undefined : { failure };
  }
}

/** Whether a part's webhook fails. An answer is kept for a while, or a long watch would flood the audit log. */
export function webhookChecker(client: KubeClient, part: keyof typeof WEBHOOK_PROBES): () => Promise<boolean> {
  let [fails, freshUntil] = [false, 0];
  return async () => {
    if (Date.now() >= freshUntil) {
      fails = (await probeWebhook(client, WEBHOOK_PROBES[part]))?.failure !== undefined;
      freshUntil = Date.now() + PROBE_INTERVAL_MS;
    }
    return fails;
  };
}
