// Where controller-runtime has a name for a figure, that name is used, so existing dashboards and alerts work.
import type { MetricSpec } from "./metrics.js";

function spec<const Label extends string>(name: string, help: string, ...labelNames: Label[]): MetricSpec<Label> {
  return { name, help, labelNames };
}

const ofController = (name: string, help: string): MetricSpec<"controller"> =>
  spec(`controller_runtime_${name}`, help, "controller");
const ofQueue = (name: string, help: string): MetricSpec<"name" | "controller"> =>
  spec(`workqueue_${name}`, help, "name", "controller");

export const standard = {
  reconciles: spec("controller_runtime_reconcile_total", "Reconciles, by result.", "controller", "result"),
  errors: ofController("reconcile_errors_total", "Reconciles that failed."),
  terminalErrors: ofController(
    "terminal_reconcile_errors_total",
    "Failures that wait for a change instead of a retry.",
  ),
  panics: ofController("reconcile_panics_total", "Failures that the code did not foresee."),
  reconcileTime: ofController("reconcile_time_seconds", "Duration of a reconcile."),
  activeWorkers: ofController("active_workers", "Reconciles under way."),
  maxWorkers: ofController("max_concurrent_reconciles", "Limit on reconciles under way."),

  depth: ofQueue("depth", "Keys that wait for a worker."),
  adds: ofQueue("adds_total", "Keys added."),
  retries: ofQueue("retries_total", "Keys put back after a failure."),
  queueTime: ofQueue("queue_duration_seconds", "Time from adding a key to starting on it."),
  workTime: ofQueue("work_duration_seconds", "Time spent on a key."),
  unfinishedWork: ofQueue("unfinished_work_seconds", "Summed age of the work under way."),
  longestRunning: ofQueue("longest_running_processor_seconds", "Age of the oldest work under way."),

  requests: spec("rest_client_requests_total", "Requests to the API server.", "code", "method", "host"),
  leader: spec("leader_election_master_status", "1 while this process holds the Lease.", "name"),
  webhookRequests: spec("controller_runtime_webhook_requests_total", "Admission requests.", "webhook", "code"),
  webhookTime: spec("controller_runtime_webhook_latency_seconds", "Duration of an admission request.", "webhook"),

  controllerUp: spec(
    "slipway_controller_up",
    "1 once a controller works, 0 while it waits for its caches; absent while its APIs are.",
    "controller",
  ),
  watchUp: spec("slipway_watch_up", "1 while a watch is open, 0 while it fails.", "resource", "selector"),
  watchFailures: spec("slipway_watch_failures_total", "Failed list and watch requests.", "resource"),
  handlerErrors: spec("slipway_watch_handler_errors_total", "Exceptions while handling a watch event.", "resource"),
  certificateExpiry: spec("slipway_webhook_certificate_expiry_timestamp_seconds", "When the served certificate ends."),
  settingsValid: spec("slipway_settings_valid", "0 while the settings file is wrong and the last good one is in use."),
} as const;
