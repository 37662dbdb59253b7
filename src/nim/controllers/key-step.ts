import { type Secret, Secrets } from "../../api/core.js";
import { FORCE_VALIDATION_ANNOTATION } from "../../api/nim.js";
import { findCondition } from "../../kube/conditions.js";
import type { Stored } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import { digest } from "../../support/json.js";
import { KeyRejectedError, NgcUnavailableError } from "../ngc/errors.js";
import { validateKey } from "../ngc/key.js";
import { keyInPullSecret } from "../pull-secret.js";
import { failed, passed, undecided, type Verdict } from "./conditions.js";
import { PULL_SECRET, referenceTo } from "./outputs.js";
import { PROGRESS_MAX_AGE_MS } from "./pacing.js";
import type { Pass } from "./pass.js";
import { KEY_RECORD_ANNOTATION, type KeyState, keyStateOf, refreshRate, validationDueAt } from "./schedule.js";

export interface KeyOutcome {
  readonly state: KeyState;
  readonly verdict: Verdict;
}

const VALID: KeyOutcome = { state: "valid", verdict: passed("NVIDIA accepts the key") };

/**
 * Asks NVIDIA about the key if it is new, or a check is due or requested. While NVIDIA is down, the last result stands.
 */
export async function checkKey(pass: Pass, key: string): Promise<KeyOutcome> {
  const { account, pacing, client, events, signal } = pass;
  const isAdopted = account.metadata.annotations?.[KEY_RECORD_ANNOTATION] === undefined;
  const pulledKey = isAdopted
    ? keyInPullSecret(await client.find(Secrets, referenceTo(account, PULL_SECRET)))
    : undefined;
  const state = keyStateOf(account, key, pulledKey);
  const known = (obstacle?: Error): KeyOutcome => {
    if (state === "valid") return VALID;
    if (state === "unproven") return { state, verdict: undecided(`The key is not yet checked: ${obstacle?.message}`) };
    return { state, verdict: failed(findCondition(account.status?.conditions, "APIKeyValidation")?.message ?? "") };
  };

  const dueAt = validationDueAt(account, state);
  const urgent = state === "unproven" || pacing.forced?.owed;
  if (!urgent && pass.now() < dueAt) {
    pass.wakeAt(dueAt);
    return known();
  }
  const inputs = digest([key, pacing.forced?.revision]);
  const standing = pacing.validation.standing(inputs, pass.now());
  if (standing) pass.wakeAt(standing.notBefore);
  if (standing || !(urgent || pass.mayDoRoutineWork())) return known(standing?.error);

  const { ngc, catalog } = await pass.nvidia();
  const answers = pacing.probes.resume(inputs, PROGRESS_MAX_AGE_MS);
  const answered = answers.size;
  let outcome = VALID;
  try {
    await validateKey(
      ngc,
      key,
      () => catalog.get(refreshRate(account.spec?.validationRefreshRate), signal),
      signal,
      answers,
    );
    pass.status.lastSuccessfulValidation = timestamp();
  } catch (error) {
    if (error instanceof KeyRejectedError) outcome = rejection(pass, error);
    else if (error instanceof NgcUnavailableError) {
      events.warning(account, "NvidiaUnavailable", `Cannot check the key: ${error.message}`);
      // An attempt that got further than the last resets the back-off.
      if (answers.size > answered) pacing.validation.succeeded();
      pass.wakeAt(pacing.validation.failed(inputs, error, pass));
      return known(error);
    } else throw error;
  } finally {
    pass.status.lastAccountCheck = timestamp();
  }
  pacing.validation.succeeded();
  pacing.probes.finish();
  pass.wakeAt(validationDueAt({ ...account, status: pass.status }, outcome.state));
  if (pacing.forced) pacing.forced.owed = false;
  return outcome;
}

export function rejection({ account, events, status }: Pass, error: KeyRejectedError): KeyOutcome {
  events.warning(account, "KeyRejected", error.message);
  status.lastAccountCheck = timestamp();
  return { state: "rejected", verdict: failed(error.message) };
}

export function asksForCheck(secret: Secret): boolean {
  return secret.metadata.annotations?.[FORCE_VALIDATION_ANNOTATION] !== undefined;
}

/** Guarded by version, so that a request made during the check is not lost. */
export async function clearRequestForCheck({ client }: Pass, secret: Stored<Secret>): Promise<void> {
  const metadata = {
    resourceVersion: secret.metadata.resourceVersion,
    annotations: { [FORCE_VALIDATION_ANNOTATION]: null },
  };
  await client.patch(Secrets, secret, { metadata });
}
