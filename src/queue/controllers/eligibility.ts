// What keeps a waiting wrapper from starting, other than room.
import { grantName, isEnding, isReady, type MachineGrant, MachineGrants } from "../../api/machine-grant.js";
import type { Cause } from "../../api/reasons.js";
import { INSUFFICIENT, identityOf } from "../../api/reasons.js";
import type { Stored } from "../../kube/objects.js";
import type { CacheReader } from "../../runtime/index.js";
import { backoffDelay } from "../../support/backoff.js";
import { deadlineOf, pastDeadline } from "../plan/progress.js";
import type { QueueSettings } from "../settings.js";
import { queuedAt, requeuedAt } from "../status.js";
import { UNREVIEWED } from "../trust.js";
import { demandOf } from "./gangs.js";
import type { Verdict } from "./pending-decisions.js";
import { AccessChecks, hasEarlierPods, type Wrapper } from "./views.js";

const NO_ACCESS_CHECK: Cause = {
  reason: "AccessCheckMissing",
  message: "Nothing is dispatched until an administrator installs the ValidatingWebhookConfiguration slipway-queue.",
};
const MACHINES_PENDING: Cause = {
  reason: "WaitingForMachines",
  message: `${INSUFFICIENT} Waiting for all of its machines to join.`,
};
const PODS_TERMINATING: Cause = { reason: "Requeued", message: "The pods of its last run have not all gone yet." };

/** What every pass asks of every waiting wrapper. It is worked out once for each version, which keeps a long queue quick. */
export interface WrapperFacts {
  readonly uid: string;
  readonly grantName: string;
  readonly queuedAt: number;
  readonly deadline: number;
  readonly requeued: boolean;
}

export function factsOf(wrapper: Wrapper): WrapperFacts {
  const uid = identityOf(wrapper);
  const requeued = Boolean(wrapper.status?.numberOfRequeueings);
  return { uid, grantName: grantName(uid), queuedAt: queuedAt(wrapper), deadline: deadlineOf(wrapper), requeued };
}

/** Returns why the wrapper may not be placed now, or else its grant, if it must go on machines of its own. */
export function eligibility(
  cache: CacheReader,
  { wrapper, facts, reviewed }: { wrapper: Wrapper; facts: WrapperFacts; reviewed?: boolean },
  now: number,
): Verdict | { readonly grant: Stored<MachineGrant> | undefined } {
  const wait = (cause: Cause): Verdict => ({ action: "wait", cause });
  if (now >= facts.deadline) return { action: "fail", cause: pastDeadline(wrapper) };
  const grant = cache.get(MachineGrants, facts.grantName);
  const { release } = grant?.spec ?? {};
  if (release?.final) return { action: "fail", cause: { reason: "MachinesFailed", message: release.message } };
  if (cache.list(AccessChecks).length === 0) return wait(NO_ACCESS_CHECK);
  if (!reviewed) return wait(UNREVIEWED);
  if (facts.requeued && hasEarlierPods(cache, wrapper)) return wait(PODS_TERMINATING);
  if (!grant) return { grant };

  const edited = grant.spec.demand !== demandOf(wrapper);
  // Its owner has been told that it failed, so it must not start later when room comes free.
  if (release?.untilEdited && !edited) return wait(lastFailure(cache, facts) as Cause);
  if (isEnding(grant)) return { grant: undefined };
  return isReady(grant) && !edited ? { grant } : wait(MACHINES_PENDING);
}

/**
 * Why the last attempt to get machines failed. Between attempts, that is more useful to the user than the lack of room.
 */
export function lastFailure(cache: CacheReader, facts: WrapperFacts): Cause | undefined {
  const { retryAt, untilEdited, message } = cache.get(MachineGrants, facts.grantName)?.spec.release ?? {};
  return retryAt || untilEdited ? { reason: "WaitingForMachines", message: `${INSUFFICIENT} ${message}` } : undefined;
}

/** When the wrapper may next be handed to the autoscaler. One that it failed to serve lets others go first. */
export function autoscalerTurnAt(wrapper: Wrapper, { backoffTime }: QueueSettings): number {
  const since = requeuedAt(wrapper);
  const policy = { firstMs: backoffTime, maxMs: 64 * backoffTime };
  return since === undefined ? 0 : since + backoffDelay(policy, wrapper.status?.numberOfRequeueings || 1);
}
