import { randomInt } from "node:crypto";
import { REVIEWED_ANNOTATION } from "../../api/labels.js";
import { InvalidInputError } from "../../support/errors.js";
import { sameJson } from "../../support/json.js";
import { ReplyCache } from "../../support/reply-cache.js";
import {
  type AdmissionRequest,
  admit,
  admitAs,
  defineWebhook,
  deny,
  type Verdict,
  type Webhook,
  type WebhookContext,
} from "../webhook/define.js";
import { isSigned, type Signable, type Signatures, signatureOf } from "./signatures.js";

/** A burst of objects needs only one read of the key. */
const KEY_REUSE_MS = 1000;
const SIGNATURE = `metadata.?annotations[?"${REVIEWED_ANNOTATION}"]`;

// A controller that adds a finalizer or a label vouches for nothing, however wide its rights.
const IS_A_SAVE = [
  "object.?spec != oldObject.?spec",
  `object.${SIGNATURE} != oldObject.${SIGNATURE}`,
  "!request.userInfo.username.matches('^system:(serviceaccount:|kube-)')",
].join(" || ");

/**
 * The webhooks that run `check`, a validating webhook, and sign what passes it. `guarded` picks what that check is
 * about: an edit of anything else keeps a genuine signature.
 *
 * A new object is checked and signed in one call. No validating webhook needs to follow, since whatever changes the spec
 * afterwards also voids the signature.
 */
export function signingWebhooks<T extends Signable>(
  signatures: Signatures<T>,
  check: Webhook,
  guarded: (object: T) => unknown,
): Webhook[] {
  const { kind } = signatures;
  const keys = new ReplyCache();
  const review = async (request: AdmissionRequest<T>, context: WebhookContext): Promise<Verdict<T>> => {
    const { oldObject, namespace } = request;
    const { metadata } = request.object;
    const name = metadata.name || generatedName(metadata.generateName);
    if (!name) return admit();
    const object = { ...request.object, metadata: { ...metadata, namespace, name } };
    const secret = await keys.get("key", () => signatures.key(context.client), { ms: KEY_REUSE_MS });

    const isVouchedFor =
      oldObject &&
      sameJson(guarded(oldObject), guarded(object)) &&
      (isSigned(secret, oldObject) || isSigned(secret, object));
    if (!isVouchedFor) {
      const refusal = await refusalOf(
        check,
        { ...request, operation: "CREATE", object, oldObject: undefined },
        context,
      );
      // An edit is only left unsigned. Whether to refuse it is up to `check`, which then sees the old object too.
      if (refusal) return oldObject ? admit() : refusal;
    }
    const annotations = { ...metadata.annotations, [REVIEWED_ANNOTATION]: signatureOf(secret, object) };
    return admitAs({ ...object, metadata: { ...object.metadata, annotations } });
  };
  // They are called again if a later webhook changes the spec.
  const signing = { type: "mutating", coversOwnNamespace: true, reinvocationPolicy: "IfNeeded", review } as const;
  return [
    defineWebhook<T>(kind, { ...signing, name: check.name, path: `/admit/${kind.plural}`, operations: ["CREATE"] }),
    defineWebhook<T>(kind, {
      ...signing,
      name: `mark-${check.name}`,
      path: `/mark/${kind.plural}`,
      operations: ["UPDATE"],
      failurePolicy: "Ignore",
      matchConditions: [{ name: "saved", expression: IS_A_SAVE }],
    }),
    check,
  ];
}

/** The answer for an object that must not be signed. Undefined if it passes. */
async function refusalOf<T extends Signable>(
  check: Webhook,
  request: AdmissionRequest<T>,
  context: WebhookContext,
): Promise<Verdict<T> | undefined> {
  try {
    const verdict = await check.review(request, context);
    return verdict.allowed ? undefined : verdict;
  } catch (error) {
    if (error instanceof InvalidInputError) return deny(error.message);
    if (!(error instanceof TypeError)) throw error;
    // The object has not met its schema yet, and may have any shape. The API server's own refusal will name the field.
    // Should it be stored after all, it must not bring along a signature of its own.
    const { object } = request;
    const { [REVIEWED_ANNOTATION]: _, ...annotations } = object.metadata.annotations ?? {};
    return admitAs({ ...object, metadata: { ...object.metadata, annotations } });
  }
}

/** The API server would choose the name only after this webhook, and the signature covers it. This is its recipe. */
function generatedName(prefix: string | undefined): string | undefined {
  const alphabet = "bcdfghjklmnpqrstvwxz2456789";
  return prefix && prefix.slice(0, 58) + Array.from({ length: 5 }, () => alphabet[randomInt(alphabet.length)]).join("");
}
