import { Accounts } from "../../api/nim.js";
import { Templates } from "../../api/template.js";
import { isTransient } from "../../kube/errors.js";
import type { Change } from "../../runtime/index.js";
import { SlipwayError } from "../../support/errors.js";
import { KeyRejectedError } from "../ngc/errors.js";
import { findAirGappedCatalog, refreshCatalog } from "./catalog-step.js";
import { conditionsFor, failed, passed, type Step, type Verdict } from "./conditions.js";
import { refreshCopies } from "./copies-step.js";
import { checkKey, type KeyOutcome, rejection } from "./key-step.js";
import {
  ensurePullSecret,
  ensureRuntime,
  type Output,
  PULL_SECRET,
  RUNTIME_CONFIG_MAP,
  referenceTo,
  removeOutputs,
  TEMPLATE,
} from "./outputs.js";
import type { Pass } from "./pass.js";
import { KEY_RECORD_ANNOTATION, type KeyState, keyRecord } from "./schedule.js";

/** How soon a step that was refused, by a quota for instance, is tried again if no event says that it can be. */
const REFUSAL_RETRY_MS = 60_000;

/** Reconciles an Account on a cluster that can reach NVIDIA. */
export async function reconcileConnected(pass: Pass, key: string): Promise<void> {
  let outcome: KeyOutcome = await checkKey(pass, key);
  let steps: Partial<Record<Step, Verdict>> = {};
  if (outcome.state === "valid") {
    try {
      steps = {
        ConfigMapUpdate: await isolateFailure(pass, () => refreshCatalog(pass, key)),
        TemplateUpdate: await storeRuntime(pass, false),
        SecretUpdate: await storeKey(pass, key),
      };
    } catch (error) {
      // The refresh sends a legacy key to another of NVIDIA's servers, which may reject it although the check passed.
      if (!(error instanceof KeyRejectedError)) throw error;
      outcome = rejection(pass, error);
    }
  }
  if (outcome.state === "rejected") await withdraw(pass, { APIKeyValidation: outcome.verdict });
  else
    await pass.report({ ...pass.status, conditions: conditionsFor({ APIKeyValidation: outcome.verdict, ...steps }) });
  await recordKey(pass, key, outcome.state);
}

/** Reconciles an Account on a cluster that cannot reach NVIDIA. Its key is optional, and is not checked. */
export async function reconcileAirGapped(
  pass: Pass,
  key: string | undefined,
  applicationsNamespace: string,
): Promise<void> {
  await recordKey(pass, "", "unproven");
  if (!key) {
    await removeOutputs(pass.account, pass, [PULL_SECRET]);
    pass.status.nimPullSecret = undefined;
  }
  const conditions = conditionsFor({
    APIKeyValidation: passed("Air-gapped: the key is not checked"),
    ConfigMapUpdate: await findAirGappedCatalog(pass, applicationsNamespace),
    TemplateUpdate: await storeRuntime(pass, true),
    SecretUpdate: key ? await storeKey(pass, key) : passed("Air-gapped: no key, so no pull Secret"),
  });
  await pass.report({ ...pass.status, conditions });
}

/** Takes the outputs away, and says why. */
export async function withdraw(pass: Pass, steps: Partial<Record<Step, Verdict>>, overall?: Verdict): Promise<void> {
  await removeOutputs(pass.account, pass);
  const cleared = { nimConfig: undefined, runtimeTemplate: undefined, nimPullSecret: undefined };
  await pass.report({ ...pass.status, ...cleared, conditions: conditionsFor(steps, overall) });
}

async function storeRuntime(pass: Pass, airGapped: boolean): Promise<Verdict> {
  const output = pass.cache.serves(Templates) ? TEMPLATE : RUNTIME_CONFIG_MAP;
  if (output === TEMPLATE) await removeOutputs(pass.account, pass, [RUNTIME_CONFIG_MAP]);
  return store(pass, output, ensureRuntime(pass.account, output, airGapped));
}

function storeKey(pass: Pass, key: string): Promise<Verdict> {
  return isolateFailure(pass, async () => {
    const verdict = await store(pass, PULL_SECRET, ensurePullSecret(pass.account, key));
    await refreshCopies(pass, key);
    return verdict;
  });
}

function store(pass: Pass, output: Output, change: Change): Promise<Verdict> {
  return isolateFailure(pass, async () => {
    await pass.apply([change]);
    const reference = referenceTo(pass.account, output);
    pass.status[output.field] = reference;
    return passed(`${reference.kind} ${reference.name} is up to date`);
  });
}

/**
 * Runs one step. A refusal fails only this step. A transient error of the API server fails the whole pass, which leaves
 * the status as it is.
 */
async function isolateFailure(pass: Pass, step: () => Promise<Verdict>): Promise<Verdict> {
  try {
    return await step();
  } catch (error) {
    if (!(error instanceof SlipwayError) || error instanceof KeyRejectedError || isTransient(error)) throw error;
    pass.wakeAt(pass.now() + REFUSAL_RETRY_MS);
    return failed(error.message);
  }
}

async function recordKey({ account, client }: Pass, key: string, state: KeyState): Promise<void> {
  const record = keyRecord(account, key, state);
  if (account.metadata.annotations?.[KEY_RECORD_ANNOTATION] === record) return;
  await client.patch(Accounts, account, { metadata: { annotations: { [KEY_RECORD_ANNOTATION]: record } } });
}
