import { PersistentVolumeClaims, type Secret, Secrets, secretData, secretValue } from "../../api/core.js";
import { InferenceServices, type ServingRuntime, ServingRuntimes } from "../../api/kserve.js";
import { type Account, API_KEY_FIELD, resolveReference } from "../../api/nim.js";
import type { KubeClient } from "../../kube/client.js";
import { requireKind } from "../../kube/discovery.js";
import { ifVisible, isAlreadyExists } from "../../kube/errors.js";
import { type Kind, manifest } from "../../kube/kind.js";
import { isDeleting, keyOf, type Manifest } from "../../kube/objects.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { keyInPullSecret, pullSecretContent } from "../pull-secret.js";
import { KEY_VARIABLE, PLACEHOLDER } from "../serving-runtime.js";
import { readModels, readRuntime, readyAccount } from "./account.js";
import { type Credentials, claimFor, deployedMetadata, resolveTarget, runtimeFor, serviceFor } from "./plan.js";
import type { NimDeployment, NimDeployOptions } from "./types.js";

type Creation = readonly [Kind, Manifest];

export async function deploy(client: KubeClient, options: NimDeployOptions): Promise<NimDeployment> {
  const { namespace } = client;
  const account = await readyAccount(client, options.account);
  const [models, base] = await Promise.all([
    readModels(client, account),
    readRuntime(client, account),
    requireKind(client, InferenceServices),
  ]);
  const target = resolveTarget(options, models, namespace);
  const { credentials, copies } = await credentialsFor(client, account, base);

  const claim = await client.find(PersistentVolumeClaims, { name: target.claim, namespace });
  if (!claim && options.claim)
    throw new InvalidInputError(`claim: there is no PersistentVolumeClaim ${namespace}/${options.claim}`);
  if (claim && isDeleting(claim))
    throw new SlipwayError(`the claim ${keyOf(claim)} is still being deleted`, { hint: "Try again when it is gone." });
  const creations: Creation[] = [
    ...copies.map((secret): Creation => [Secrets, secret]),
    ...(claim ? [] : [[PersistentVolumeClaims, claimFor(target, options)] as const]),
    [ServingRuntimes, runtimeFor(target, base, credentials, options)],
    [InferenceServices, serviceFor(target, base, options)],
  ];

  for (const [kind, object] of creations) {
    await client.create(kind, object, { dryRun: true }).catch((error: unknown) => {
      if (!isAlreadyExists(error)) throw error;
      throw new SlipwayError(`${kind.kind} ${keyOf(object)} already exists`, {
        hint: "Choose another name, or undeploy that one first.",
      });
    });
  }
  if (!options.dryRun) await createAll(client, creations);
  return {
    name: target.name,
    image: target.image,
    objects: creations.map(([, object]) => withoutSecretValues(object)),
  };
}

/** Beside its Account a model uses the Account's own Secrets, and so follows a new key. Elsewhere it gets copies. */
async function credentialsFor(
  client: KubeClient,
  account: Account,
  base: ServingRuntime,
): Promise<{ credentials: Credentials; copies: Array<Secret & Manifest> }> {
  const { namespace } = client;
  const pullRef = resolveReference(account, account.status?.nimPullSecret);
  const keyRef = resolveReference(account, account.spec?.apiKeySecret);
  const copies: Array<Secret & Manifest> = [];
  const copy = async (name: string, content: (key: string) => Partial<Secret>): Promise<string> => {
    if (await client.find(Secrets, { name, namespace })) return name;
    const key = pullRef && keyInPullSecret(await client.get(Secrets, pullRef));
    if (!key) throw new SlipwayError(`the Account ${keyOf(account)} has no pull Secret with a key`);
    copies.push(manifest(Secrets, { metadata: deployedMetadata(name, namespace), ...content(key) }));
    return name;
  };

  const keyReference = async (): Promise<Credentials["key"]> => {
    if (keyRef?.namespace === namespace) {
      // A variable gets the value as it is stored, so one saved with a line end would not work.
      const stored = secretValue(await ifVisible(client.get(Secrets, keyRef)), API_KEY_FIELD) ?? "";
      if (stored === stored.trim()) return { name: keyRef.name, key: API_KEY_FIELD };
    }
    return {
      name: await copy(PLACEHOLDER.keySecret, (key) => ({ data: secretData({ [KEY_VARIABLE]: key }) })),
      key: KEY_VARIABLE,
    };
  };
  const needsKey = base.spec.containers[0]?.env?.some(({ name }) => name === KEY_VARIABLE);
  const key = needsKey ? await keyReference() : undefined;
  if (!base.spec.imagePullSecrets?.length) return { credentials: { key }, copies };
  const pullSecret =
    pullRef?.namespace === namespace ? pullRef.name : await copy(PLACEHOLDER.pullSecret, pullSecretContent);
  return { credentials: { key, pullSecret }, copies };
}

async function createAll(client: KubeClient, creations: readonly Creation[]): Promise<void> {
  const created: Creation[] = [];
  try {
    for (const [kind, object] of creations) created.push([kind, await client.create(kind, object)]);
  } catch (error) {
    // The caller's signal may be why we are here.
    const undoing = client.with({ signal: new AbortController().signal });
    await Promise.allSettled(created.map(([kind, object]) => undoing.delete(kind, object)));
    throw error;
  }
}

function withoutSecretValues(object: Manifest & Pick<Secret, "data">): Manifest {
  if (object.kind !== Secrets.kind) return object;
  const hidden = {
    ...object,
    data: Object.fromEntries(Object.keys(object.data ?? {}).map((field) => [field, "(hidden)"])),
  };
  return hidden;
}
