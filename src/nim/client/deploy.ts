import { PersistentVolumeClaims, type Secret, Secrets } from "../../api/core.js";
import { InferenceServices, ServingRuntimes } from "../../api/kserve.js";
import type { KubeClient } from "../../kube/client.js";
import { requireKind } from "../../kube/discovery.js";
import { isAlreadyExists } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import { isDeleting, keyOf, type Manifest } from "../../kube/objects.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { readModels, readRuntime, readyAccount } from "./account.js";
import { followAccount, planCredentials } from "./credentials.js";
import { claimFor, resolveTarget, runtimeFor, serviceFor } from "./plan.js";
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
  const { credentials, missing, present } = await planCredentials(client, account, base);

  const claim = await client.find(PersistentVolumeClaims, { name: target.claim, namespace });
  if (!claim && options.claim)
    throw new InvalidInputError(`claim: there is no PersistentVolumeClaim ${namespace}/${options.claim}`);
  if (claim && isDeleting(claim))
    throw new SlipwayError(`the claim ${keyOf(claim)} is still being deleted`, { hint: "Try again when it is gone." });
  const creations: Creation[] = [
    ...missing.map((secret): Creation => [Secrets, secret]),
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
  const warnings: string[] = [];
  if (!options.dryRun) {
    if (missing.length + present.length > 0) warnings.push(...(await followAccount(client, account)));
    for (const copy of present) await client.patch(Secrets, copy, copy);
    await createAll(client, creations);
  }
  return {
    name: target.name,
    image: target.image,
    warnings,
    objects: creations.map(([, object]) => withoutSecretValues(object)),
  };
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
