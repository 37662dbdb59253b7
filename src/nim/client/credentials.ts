import { type Secret, Secrets, secretValue } from "../../api/core.js";
import type { ServingRuntime } from "../../api/kserve.js";
import { type Account, Accounts, API_KEY_FIELD, resolveReference } from "../../api/nim.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible, isConflict, isForbidden } from "../../kube/errors.js";
import { manifest } from "../../kube/kind.js";
import { keyOf, type Manifest } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import {
  type CopyForm,
  KEY_COPY,
  namesOf,
  PULL_COPY,
  SHARED_WITH_ANNOTATION,
  SOURCE_ANNOTATION,
  sharedWith,
} from "../copies.js";
import { keyInPullSecret } from "../pull-secret.js";
import { KEY_VARIABLE } from "../serving-runtime.js";
import { type Credentials, deployedMetadata, wasDeployed } from "./plan.js";

export interface CredentialPlan {
  readonly credentials: Credentials;
  /** Copies to create. */
  readonly missing: Array<Secret & Manifest>;
  /** Copies from an earlier deploy, as they should be now. */
  readonly present: Array<Secret & Manifest>;
}

/** In its Account's namespace a model uses the Account's own Secrets. In any other it gets copies. */
export async function planCredentials(
  client: KubeClient,
  account: Account,
  base: ServingRuntime,
): Promise<CredentialPlan> {
  const { namespace } = client;
  const source = keyOf(account);
  const pullRef = resolveReference(account, account.status?.nimPullSecret);
  const keyRef = resolveReference(account, account.spec?.apiKeySecret);
  const copies: Pick<CredentialPlan, "missing" | "present"> = { missing: [], present: [] };
  const copy = async (form: CopyForm): Promise<string> => {
    const key = pullRef && keyInPullSecret(await client.get(Secrets, pullRef));
    if (!key) throw new SlipwayError(`the Account ${source} has no pull Secret with a key`);
    const names = namesOf(form, account);
    for (const name of names) {
      const found = await client.find(Secrets, { name, namespace });
      const follows = found?.metadata.annotations?.[SOURCE_ANNOTATION] ?? source;
      if (found && !(wasDeployed(found) && follows === source)) continue;
      const metadata = deployedMetadata(name, namespace, undefined, { [SOURCE_ANNOTATION]: source });
      copies[found ? "present" : "missing"].push(manifest(Secrets, { metadata, ...form.content(key) }));
      return name;
    }
    throw new SlipwayError(`the Secrets ${names.join(" and ")} exist, and are not copies from the Account ${source}`);
  };

  const keyReference = async (): Promise<Credentials["key"]> => {
    if (keyRef?.namespace === namespace) {
      // The pod gets the key exactly as it is stored, so a key that was saved with a line end would not work.
      const stored = secretValue(await ifVisible(client.get(Secrets, keyRef)), API_KEY_FIELD) ?? "";
      if (stored === stored.trim()) return { name: keyRef.name, key: API_KEY_FIELD };
    }
    return { name: await copy(KEY_COPY), key: KEY_VARIABLE };
  };
  const needsKey = base.spec.containers[0]?.env?.some(({ name }) => name === KEY_VARIABLE);
  const key = needsKey ? await keyReference() : undefined;
  if (!base.spec.imagePullSecrets?.length) return { credentials: { key }, ...copies };
  const pullSecret = pullRef?.namespace === namespace ? pullRef.name : await copy(PULL_COPY);
  return { credentials: { key, pullSecret }, ...copies };
}

/** Has the Account send new keys to the client's namespace. Returns a warning if the caller may not decide that. */
export async function followAccount(client: KubeClient, ref: Account): Promise<string[]> {
  const { namespace } = client;
  const account = await client.get(Accounts, ref);
  if ([account.metadata.namespace, ...sharedWith(account)].includes(namespace)) return [];
  const annotations = { [SHARED_WITH_ANNOTATION]: [...sharedWith(account), namespace].join() };
  try {
    const { resourceVersion } = account.metadata;
    await client.patch(Accounts, account, { metadata: { resourceVersion, annotations } });
    return [];
  } catch (error) {
    if (isConflict(error)) return followAccount(client, ref);
    if (!isForbidden(error)) throw error;
    return [
      `This model will get a new key only once the owner of the Account ${keyOf(account)} adds ${namespace} to its annotation ${SHARED_WITH_ANNOTATION}.`,
    ];
  }
}
