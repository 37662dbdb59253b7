import type { Account } from "../../api/nim.js";
import type { Stored } from "../../kube/objects.js";
import type { ObjectContext, StatusReport } from "../../runtime/index.js";
import type { Nvidia } from "./nvidia.js";
import type { AccountPacing } from "./pacing.js";

/** One reconcile of one Account. Steps gather what they find here, and the status is written once, at the end. */
export interface Pass extends ObjectContext<Account> {
  readonly account: Stored<Account>;
  readonly pacing: AccountPacing;
  readonly retryDelayMs: number;
  /** The status fields to write, besides the conditions. */
  readonly status: Omit<
    { -readonly [Field in keyof StatusReport<Account>]: StatusReport<Account>[Field] },
    "conditions"
  >;
  nvidia(): Promise<Nvidia>;
  /** Whether a check that is only due by the clock may run now. If not, the Account is woken again shortly. */
  mayDoRoutineWork(): boolean;
  /** Asks for another pass no later than this time. */
  wakeAt(time: number): void;
}
