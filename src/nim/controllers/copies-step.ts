import { Secrets } from "../../api/core.js";
import { keyOf } from "../../kube/objects.js";
import { KEY_COPY, namesOf, PULL_COPY, SOURCE_ANNOTATION, sharedWith } from "../copies.js";
import type { Pass } from "./pass.js";
import { SecretChanges } from "./views.js";

/** Gives the key to each copy that follows this Account, in the namespaces that the Account allows. */
export async function refreshCopies({ account, cache, client }: Pass, key: string): Promise<void> {
  for (const namespace of new Set([account.metadata.namespace, ...sharedWith(account)])) {
    for (const form of [KEY_COPY, PULL_COPY]) {
      const present = namesOf(form, account).flatMap((name) => cache.get(SecretChanges, { name, namespace }) ?? []);
      for (const known of present) {
        const copy = await client.find(Secrets, known);
        if (copy?.metadata.annotations?.[SOURCE_ANNOTATION] !== keyOf(account) || form.keyIn(copy) === key) continue;
        const { resourceVersion } = copy.metadata;
        await client.patch(Secrets, copy, { metadata: { resourceVersion }, data: form.content(key).data });
      }
    }
  }
}
