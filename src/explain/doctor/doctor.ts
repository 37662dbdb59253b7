import type { PolicyRule } from "../../api/rbac.js";
import type { KubeClient } from "../../kube/client.js";
import { messageOf } from "../../support/errors.js";
import { checkPart, checkPlatform, checkRights } from "./cluster.js";
import { type Finding, failure } from "./finding.js";
import { checkMachines } from "./machines.js";
import { checkOffers } from "./offers.js";
import { checkOperator, checkUpstream, checkWebhooks } from "./operator.js";
import { checkSettings, type SettingsCheck } from "./settings.js";

export interface DoctorOptions {
  readonly operatorNamespace: string;
  readonly settings: SettingsCheck;
  /** Every part, with the rights that its users need. */
  readonly parts: ReadonlyArray<{ readonly name: string; readonly userRules: readonly PolicyRule[] }>;
}

/** Throws only if the cluster cannot be reached at all. After that, a check that throws is reported as a finding. */
export async function diagnose(
  client: KubeClient,
  { operatorNamespace, parts, settings }: DoctorOptions,
): Promise<Finding[]> {
  const platform = await checkPlatform(client);
  const guarded = (check: string, work: Promise<Finding | Finding[]>): Promise<Finding | Finding[]> =>
    work.catch((error: unknown) => {
      client.signal?.throwIfAborted();
      return failure(
        check,
        `the check broke off: ${messageOf(error)}`,
        "Check the API server's health, and try again.",
      );
    });
  const findings = await Promise.all([
    ...parts.map(({ name }) => guarded(`part/${name}`, checkPart(client, name))),
    ...parts
      .filter(({ userRules }) => userRules.length > 0)
      .map(({ name, userRules }) => guarded(`rights/${name}`, checkRights(client, name, userRules))),
    guarded("operator", checkOperator(client, operatorNamespace)),
    guarded("settings", checkSettings(client, operatorNamespace, settings)),
    guarded("webhooks", checkWebhooks(client, operatorNamespace)),
    guarded("upstream", checkUpstream(client)),
    guarded("machines", checkMachines(client)),
    guarded("offers", checkOffers(client, operatorNamespace)),
  ]);
  return [platform, ...findings.flat()];
}
