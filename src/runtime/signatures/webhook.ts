import { randomInt } from "node:crypto";
import { REVIEWED_ANNOTATION } from "../../api/labels.js";
import { InvalidInputError } from "../../support/errors.js";
import { sameJson } from "../../support/json.js";
import { ReplyCache } from "../../support/reply-cache.js";
import { admit, admitAs, defineWebhook, type Verdict, type Webhook } from "../webhook/define.js";
import { isSigned, type Signable, type Signatures, signatureOf } from "./signatures.js";

/** A burst of objects needs only one read of the key. */
const KEY_REUSE_MS = 1000;
const SIGNATURE = `metadata.?annotations[?"${REVIEWED_ANNOTATION}"]`;

// A controller that adds a finalizer or a label vouches for nothing, however wide its rights.
const IS_A_SAVE = [
  "oldObject == null",
  "object.?spec != oldObject.?spec",
  `object.${SIGNATURE} != oldObject.${SIGNATURE}`,
  "!request.userInfo.username.matches('^system:(serviceaccount:|kube-)')",
].join(" || ");

/**
 * Signs an object whose author passes `check`, the validating webhook of its kind. `guarded` picks what that check is
 * about: an edit of anything else keeps a genuine signature.
 */
export function signingWebhook<T extends Signable>(
  signatures: Signatures<T>,
  check: Webhook,
  guarded: (object: T) => unknown,
): Webhook {
  const keys = new ReplyCache();
  return defineWebhook<T>(signatures.kind, {
    type: "mutating",
    name: `mark-${check.name}`,
    path: `/mark/${signatures.kind.plural}`,
    operations: ["CREATE", "UPDATE"],
    coversOwnNamespace: true,
    // Without an answer the object is only left unsigned. Refusing is up to the validating webhook.
    failurePolicy: "Ignore",
    // A later webhook may change the spec.
    reinvocationPolicy: "IfNeeded",
    matchConditions: [{ name: "saved", expression: IS_A_SAVE }],
    async review(request, context): Promise<Verdict<T>> {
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
      const passes = (): Promise<boolean> =>
        check.review({ ...request, operation: "CREATE", object, oldObject: undefined }, context).then(
          ({ allowed }) => allowed,
          (error: unknown) => {
            // This object has not met its schema yet, and may have any shape.
            if (error instanceof InvalidInputError || error instanceof TypeError) return false;
            throw error;
          },
        );
      if (!isVouchedFor && !(await passes())) return admit();
      const annotations = { ...metadata.annotations, [REVIEWED_ANNOTATION]: signatureOf(secret, object) };
      return admitAs({ ...object, metadata: { ...object.metadata, annotations } });
    },
  });
}

/** The API server would choose the name only after this webhook, and the signature covers it. This is its recipe. */
function generatedName(prefix: string | undefined): string | undefined {
  const alphabet = "bcdfghjklmnpqrstvwxz2456789";
  return prefix && prefix.slice(0, 58) + Array.from({ length: 5 }, () => alphabet[randomInt(alphabet.length)]).join("");
}
