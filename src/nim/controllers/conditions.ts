import { ACCOUNT_CONDITIONS } from "../../api/nim.js";
import type { ConditionStatus, ConditionUpdate } from "../../kube/conditions.js";

export type Step = Exclude<keyof typeof ACCOUNT_CONDITIONS, "AccountStatus">;

export interface Verdict {
  readonly status: ConditionStatus;
  readonly message: string;
}

export const passed = (message: string): Verdict => ({ status: "True", message });
export const failed = (message: string): Verdict => ({ status: "False", message });
export const undecided = (message: string): Verdict => ({ status: "Unknown", message });

const STEPS: readonly Step[] = ["APIKeyValidation", "ConfigMapUpdate", "TemplateUpdate", "SecretUpdate"];

/**
 * All five conditions. A step that is missing from `steps` was not reached. The overall condition repeats the first
 * step that has not passed.
 */
export function conditionsFor(steps: Partial<Record<Step, Verdict>>, overall?: Verdict): ConditionUpdate[] {
  const verdicts = STEPS.map((type) => ({ type, ...(steps[type] ?? undecided("Not reached")) }));
  const blamed = verdicts.find(({ status }) => status !== "True");
  const summary = overall ?? (blamed ? failed(blamed.message) : passed("The Account is ready"));
  return [{ type: "AccountStatus" as const, ...summary }, ...verdicts].map((verdict) => ({
    ...verdict,
    reason: ACCOUNT_CONDITIONS[verdict.type][verdict.status],
  }));
}
