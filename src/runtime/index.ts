// What a part needs to write controllers and webhooks.
export type { CacheReader } from "./cache/reader.js";
export { type Index, index, type View, view } from "./cache/view.js";
export { applyChanges, type Change, ensure, NotOwnedError, remove } from "./controller/changes.js";
export { defineController, defineLoop, type ObjectContext } from "./controller/define.js";
export { addFinalizer, hasFinalizer, removeFinalizer } from "./controller/finalizers.js";
export { type Result, requeueAfter, requeueAt, TerminalError } from "./controller/result.js";
export { type StatusReport, withReport, writeStatus } from "./controller/status.js";
export { byOwner, bySameName, type Trigger, watch } from "./controller/triggers.js";
export type { Context, Controller } from "./controller/types.js";
export type { Logger } from "./log.js";
export type { Metrics } from "./metrics.js";
export type { Installation, Part, PartEnvironment } from "./part.js";
export { Signatures } from "./signatures/signatures.js";
export { signingWebhooks } from "./signatures/webhook.js";
export {
  type AdmissionRequest,
  admit,
  admitAs,
  defineWebhook,
  deny,
  type Verdict,
  type Webhook,
  type WebhookContext,
} from "./webhook/define.js";
