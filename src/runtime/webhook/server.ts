import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import type { KubeClient } from "../../kube/client.js";
import { isDeleting, type KubeObject } from "../../kube/objects.js";
import { openScope } from "../../support/async.js";
import { InvalidInputError, TimeoutError } from "../../support/errors.js";
import { isDeeperThan, isRecord, type JsonObject, tryParseJson, valueAt } from "../../support/json.js";
import { MiB, readAtMost } from "../../support/streams.js";
import { standard } from "../standard-metrics.js";
import type { Telemetry } from "../telemetry.js";
import { type AdmissionRequest, admit, deny, type Verdict, type Webhook, type WebhookContext } from "./define.js";

/** How long the API server waits for an answer. */
export const WEBHOOK_TIMEOUT_SECONDS = 10;
/** Room for an object and its old version, at the API server's own limit of 3 MiB each. */
const MAX_REVIEW_BYTES = 7 * MiB;
/** Real objects are about 20 levels deep. Code that copies or compares one overflows its stack at a few thousand. */
const MAX_DEPTH = 100;

type Review = AdmissionRequest<KubeObject> & { readonly uid: string };
type Reply = { readonly status: number; readonly body?: JsonObject };

/** Serves admission reviews. It has no certificate until `setSecureContext` gives it one. */
export function webhookServer(webhooks: readonly Webhook[], client: KubeClient, { log, metrics }: Telemetry): Server {
  const byPath = new Map(webhooks.map((webhook) => [webhook.path, webhook]));
  // Longer than the API server keeps an idle connection, so that it never sends a review on one we are closing.
  return createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    const webhook = byPath.get(request.url?.split("?")[0] ?? "");
    if (!webhook) return void response.writeHead(404).end();

    const stopTimer = metrics.seconds(standard.webhookTime).startTimer({ webhook: webhook.path });
    const scope = openScope(undefined, {
      ms: WEBHOOK_TIMEOUT_SECONDS * 1000,
      error: () => new TimeoutError("the review timed out"),
    });
    const context = { client: client.with({ signal: scope.signal }), log: log.child({ webhook: webhook.name }) };
    const { status, body } = await answer(webhook, request, context).catch((error: unknown): Reply => {
      context.log.error({ error }, "review failed");
      return { status: 500 };
    });
    scope.close();
    response.writeHead(status, { "content-type": "application/json" }).end(body && JSON.stringify(body));
    metrics.counter(standard.webhookRequests).inc({ webhook: webhook.path, code: status });
    stopTimer();
  });
}

async function answer(webhook: Webhook, request: IncomingMessage, context: WebhookContext): Promise<Reply> {
  if (request.method !== "POST") return { status: 405 };
  const bytes = await readAtMost(request.iterator({ destroyOnReturn: false }), MAX_REVIEW_BYTES);
  if (!bytes) return { status: 413 };
  const review = parseReview(bytes.toString());
  if (!review) return { status: 400 };

  const verdict = await verdictOn(review, webhook, context);
  const response = { uid: review.uid, ...(await encodeVerdict(verdict, review.object)) };
  return { status: 200, body: { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response } };
}

async function verdictOn(review: Review, webhook: Webhook, context: WebhookContext): Promise<Verdict<KubeObject>> {
  if (isDeeperThan(review.object, MAX_DEPTH)) {
    // One that was stored before the webhook must still be able to lose its finalizers.
    return review.oldObject && isDeleting(review.oldObject)
      ? admit()
      : deny(`the object is nested more than ${MAX_DEPTH} levels deep`);
  }
  try {
    // The handler gets its own copy, so that the patch is computed against what the API server sent.
    return await webhook.review({ ...review, object: structuredClone(review.object) }, context);
  } catch (error) {
    if (error instanceof InvalidInputError) return deny(error.message);
    throw error;
  }
}

function parseReview(text: string): Review | undefined {
  const request = valueAt(tryParseJson(text), ["request"]);
  if (!isRecord(request) || typeof request.uid !== "string") return undefined;
  if (!isRecord(request.userInfo) || !isRecord(valueAt(request, ["object", "metadata"]))) return undefined;
  const { namespace = "", oldObject, dryRun } = request;
  return { ...request, namespace, oldObject: oldObject ?? undefined, dryRun: dryRun === true } as Review;
}

async function encodeVerdict(verdict: Verdict<KubeObject>, original: KubeObject): Promise<JsonObject> {
  if (!verdict.allowed) return { allowed: false, status: { code: 403, reason: "Forbidden", message: verdict.message } };
  const { warnings, changedTo } = verdict;
  if (!changedTo) return { allowed: true, warnings };
  const { default: jsonPatch } = await import("fast-json-patch");
  // It compares lists place by place, in linear time. A search for the shortest patch would take quadratic time.
  const patch = jsonPatch.compare(original, JSON.parse(JSON.stringify(changedTo)));
  return {
    allowed: true,
    warnings,
    patchType: "JSONPatch",
    patch: Buffer.from(JSON.stringify(patch)).toString("base64"),
  };
}
