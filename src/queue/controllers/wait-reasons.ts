import { hasFinished } from "../../api/appwrapper.js";
import { CAUSE_CONDITION, wrapperCondition } from "../../api/reasons.js";
import { type Controller, defineController, requeueAt } from "../../runtime/index.js";
import type { QueueSettings } from "../settings.js";
import { considered, queued, STEPS, stopped, withHealth } from "../status.js";
import type { PendingDecisions } from "./pending-decisions.js";
import { Wrappers } from "./views.js";

/** Tells each wrapper that was not dispatched why. */
export function waitReasonController(settings: () => QueueSettings, decisions: PendingDecisions): Controller {
  return defineController(Wrappers, {
    name: "queue-reasons",
    concurrency: 4,
    background: decisions.writer("reasons"),
    async reconcile(wrapper, context) {
      const { events, setStatus } = context;
      const decision = decisions.get(wrapper);
      if (!decision || decision.action === "dispatch" || wrapper.status?.canrun || hasFinished(wrapper)) return;
      const { action, cause } = decision;
      const now = context.now();
      const status = queued(considered(wrapper, decision, now), now);
      if (action === "fail") {
        const step = cause.reason === "DeadlineExceeded" ? STEPS.pastDeadline : STEPS.failed;
        await setStatus(withHealth(stopped(status, { state: "Failed", step, cause }, now), now));
        return events.warning(wrapper, cause.reason, cause.message);
      }
      // The numbers in a message change with every pod in the cluster. So a new reason is written at once, but new
      // numbers only after a delay.
      const shown = wrapperCondition(wrapper, CAUSE_CONDITION);
      const dueAt = Date.parse(shown?.lastUpdateMicroTime ?? "") + settings().backoffTime;
      if (shown?.reason === cause.reason && shown.message !== cause.message && now < dueAt) return requeueAt(dueAt);
      return setStatus(withHealth(stopped(status, { state: "Pending", step: STEPS.backoff, cause }, now), now));
    },
  });
}
