// A model outside its Account's namespace cannot use the Account's Secrets, so it gets copies of them.
import { type Secret, secretData, secretValue } from "../api/core.js";
import type { Account } from "../api/nim.js";
import { isDnsLabel } from "../kube/names.js";
import { keyOf } from "../kube/objects.js";
import { digest } from "../support/json.js";
import { keyInPullSecret, pullSecretContent } from "./pull-secret.js";
import { KEY_VARIABLE, PLACEHOLDER } from "./serving-runtime.js";

/** On a copy: the Account that it follows, as NAMESPACE/NAME. */
export const SOURCE_ANNOTATION = "slipway.dev/nim-account";
/**
 * On an Account: the other namespaces whose copies get each new key, separated by commas. The annotation on a copy is
 * not enough, since any tenant could write one to get any key.
 */
export const SHARED_WITH_ANNOTATION = "slipway.dev/nim-shared-with";

export interface CopyForm {
  readonly name: string;
  content(key: string): Pick<Secret, "type" | "data">;
  keyIn(secret: Secret): string | undefined;
}

export const KEY_COPY: CopyForm = {
  name: PLACEHOLDER.keySecret,
  content: (key) => ({ data: secretData({ [KEY_VARIABLE]: key }) }),
  keyIn: (secret) => secretValue(secret, KEY_VARIABLE),
};
export const PULL_COPY: CopyForm = { name: PLACEHOLDER.pullSecret, content: pullSecretContent, keyIn: keyInPullSecret };

/** The names that a copy may have: the usual one, and a fallback for a namespace in which that is taken. */
export function namesOf({ name }: CopyForm, account: Account): string[] {
  return [name, `${name}-${digest(keyOf(account), 8)}`];
}

export function sharedWith({ metadata }: Account): string[] {
  const listed = metadata.annotations?.[SHARED_WITH_ANNOTATION]?.split(",") ?? [];
  return listed.map((name) => name.trim()).filter(isDnsLabel);
}
