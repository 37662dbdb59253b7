// What is known of an Account's key, and when its next checks are due. All of it is read from the Account.
import type { Account } from "../../api/nim.js";
import { findCondition } from "../../kube/conditions.js";
import { parseDuration } from "../../support/duration.js";
import { digest } from "../../support/json.js";

/**
 * Annotation on the Account: NVIDIA's last verdict, and a salted digest of the key that it was about. The upstream
 * status has no field for it.
 */
export const KEY_RECORD_ANNOTATION = "slipway.dev/nim-key";

export type KeyState = "valid" | "rejected" | "unproven";

const DEFAULT_RATE_MS = 24 * 3_600_000;
/** The shortest interval between checks, since the times in the status count whole seconds. */
const FASTEST_RATE_MS = 1000;
const MAX_SPREAD_MS = 3_600_000;

export function keyRecord(account: Account, key: string, state: KeyState): string {
  return `${state}:${digest([account.metadata.uid, key])}`;
}

/** `pulledKey` is the key in the Account's pull Secret. For an adopted Account it is the only record there is. */
export function keyStateOf(account: Account, key: string, pulledKey: string | undefined): KeyState {
  const record = account.metadata.annotations?.[KEY_RECORD_ANNOTATION];
  const status = findCondition(account.status?.conditions, "APIKeyValidation")?.status;
  // The annotation and the status are written separately. If they disagree, neither is trusted.
  if (status === "False" && record === keyRecord(account, key, "rejected")) return "rejected";
  const vouchedFor = record === undefined ? pulledKey === key : record === keyRecord(account, key, "valid");
  return status === "True" && vouchedFor ? "valid" : "unproven";
}

export function refreshRate(text: string | undefined): number {
  const ms = parseDuration(text ?? "") ?? 0;
  return ms > 0 ? Math.max(ms, FASTEST_RATE_MS) : DEFAULT_RATE_MS;
}

export function validationDueAt(account: Account, state: KeyState): number {
  const { lastSuccessfulValidation, lastAccountCheck } = account.status ?? {};
  if (state === "unproven") return 0;
  return dueAt(
    account,
    state === "valid" ? lastSuccessfulValidation : lastAccountCheck,
    account.spec?.validationRefreshRate,
  );
}

export function refreshDueAt(account: Account): number {
  const { lastSuccessfulValidation = "", lastSuccessfulConfigRefresh = "" } = account.status ?? {};
  // Every validation is followed by a refresh, even if the process dies between the two.
  if (Date.parse(lastSuccessfulConfigRefresh) < Date.parse(lastSuccessfulValidation)) return 0;
  return dueAt(account, lastSuccessfulConfigRefresh, account.spec?.nimConfigRefreshRate);
}

// When the next check is due. Each Account adds its own delay of up to 5% of the interval, so that Accounts made
// together do not call NVIDIA together.
function dueAt(account: Account, last: string | undefined, rateText: string | undefined): number {
  const rate = refreshRate(rateText);
  const share = Number.parseInt(digest(account.metadata.uid ?? "", 4), 16) / 0xffff;
  return Date.parse(last ?? "") + rate + share * Math.min(rate / 20, MAX_SPREAD_MS) || 0;
}
