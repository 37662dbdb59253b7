// The operator acts on some objects with its own rights, once a webhook has checked their author's. An object that was
// stored while the webhook was absent has had no such check, so the webhook signs what it has seen.
import { createHmac, randomBytes } from "node:crypto";
import { type Secret, Secrets, secretData, secretValue } from "../../api/core.js";
import { REVIEWED_ANNOTATION } from "../../api/labels.js";
import { allow, type PolicyRule, READ } from "../../api/rbac.js";
import type { KubeClient } from "../../kube/client.js";
import { isAlreadyExists } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, ObjectRef, Stored } from "../../kube/objects.js";
import { digest, isRecord } from "../../support/json.js";
import type { CacheReader } from "../cache/reader.js";
import { type View, view } from "../cache/view.js";
import { defineLoop } from "../controller/define.js";
import type { Controller } from "../controller/types.js";

export type Signable = KubeObject & { readonly spec?: unknown };

/** In the key's Secret, once the objects from before the key have been looked at. */
const ACCEPTED_FIELD = "earlier-objects-accepted";

/** Signs and verifies objects of one kind, with a key that lives in a Secret beside the operator. */
export class Signatures<T extends Signable> {
  readonly kind: Kind<T>;
  /** A controller that calls `isReady` or `verify` must watch this. */
  readonly view: View<Secret>;
  readonly #secret: ObjectRef;

  constructor(kind: Kind<T>, namespace: string) {
    this.kind = kind;
    this.#secret = { name: `slipway-review-${kind.plural}`, namespace };
    this.view = view(Secrets, { namespace, fields: [{ path: "metadata.name", is: this.#secret.name }] });
  }

  /** What the operator needs in its own namespace. It may already create Secrets there. */
  get rules(): PolicyRule[] {
    return [allow([...READ, "patch"], Secrets, { names: [this.#secret.name] })];
  }

  /** Whether the key exists and earlier objects have their signatures. Until then, a missing signature means nothing. */
  isReady(cache: CacheReader): boolean {
    return secretValue(cache.get(this.view, this.#secret), ACCEPTED_FIELD) !== undefined;
  }

  /** Whether the object's signature is genuine, and for this very spec. */
  verify(cache: CacheReader, object: T): boolean {
    const secret = cache.get(this.view, this.#secret);
    return secret !== undefined && isSigned(secret, object);
  }

  /** Signs an object on the operator's own word. */
  async sign(client: KubeClient, object: Stored<T>): Promise<void> {
    const annotations = { [REVIEWED_ANNOTATION]: signatureOf(await this.key(client), object) };
    await client.patch(this.kind, object, { metadata: { annotations } });
  }

  /** The key's Secret, read live. Whichever replica needs it first creates it. */
  async key(client: KubeClient): Promise<Stored<Secret>> {
    const found = await client.find(Secrets, this.#secret);
    if (found) return found;
    const data = secretData({ key: randomBytes(32).toString("hex") });
    return client.create(Secrets, { metadata: this.#secret, data }).catch((error: unknown) => {
      if (isAlreadyExists(error)) return client.get(Secrets, this.#secret);
      throw error;
    });
  }

  /** Once in the life of the key, signs the objects that `wasTrusted` before there were signatures. */
  acceptor(wasTrusted: (object: T) => boolean): Controller {
    return defineLoop({
      name: `review-${this.kind.plural}`,
      watches: [this.view],
      requires: [this.kind],
      run: async ({ client }): Promise<void> => {
        const secret = await this.key(client);
        if (secretValue(secret, ACCEPTED_FIELD)) return;
        for await (const { items } of client.pages(this.kind, { pageSize: 100 })) {
          for (const object of items)
            if (wasTrusted(object) && !isSigned(secret, object)) await this.sign(client, object);
        }
        await client.patch(Secrets, secret, { data: secretData({ [ACCEPTED_FIELD]: "true" }) });
      },
    });
  }
}

/** It leaves the uid out, so that an object that is restored from a backup keeps its signature. */
export function signatureOf(secret: Secret, { metadata: { namespace, name }, spec }: Signable): string {
  const key = secretValue(secret, "key");
  if (!key) throw new Error(`the Secret ${secret.metadata.name} has no key`);
  return createHmac("sha256", key)
    .update(digest([namespace, name, withoutBlanks(spec) ?? {}], 64))
    .digest("hex");
}

/** After a server-side apply, the API server drops nulls and empty metadata only once the webhook has seen them. */
function withoutBlanks(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map(withoutBlanks) : undefined;
  if (!isRecord(value)) return value === null || value === "" ? undefined : value;
  const fields = Object.entries(value).map(([key, field]) => [key, withoutBlanks(field)]);
  const kept = fields.filter(([, field]) => field !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

export function isSigned(secret: Secret, object: Signable): boolean {
  return object.metadata.annotations?.[REVIEWED_ANNOTATION] === signatureOf(secret, object);
}
