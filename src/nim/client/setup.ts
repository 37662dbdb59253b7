// Reads and creates what every NIM command that starts a pod needs first.
import { type PersistentVolumeClaim, PersistentVolumeClaims, Secrets } from "../../api/core.js";
import type { Account } from "../../api/nim.js";
import { DataScienceClusterVersions } from "../../api/open-data-hub.js";
import { SecurityContextConstraints } from "../../api/openshift.js";
import { hasEnded, Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { firstServed, serves } from "../../kube/discovery.js";
import { ifVisible, isAlreadyExists } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import { isDeleting, keyOf, type Manifest } from "../../kube/objects.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { readModels, readRuntime, readyAccount } from "./account.js";
import { type CredentialPlan, followAccount, planCredentials } from "./credentials.js";
import type { Platform } from "./plan.js";
import { type Image, resolveImage, type Target } from "./target.js";
import type { NimImageOptions, NimStorageOptions } from "./types.js";

export type Creation = readonly [Kind, Manifest];

export interface Observed extends Platform, CredentialPlan {
  readonly account: Account;
  readonly image: Image;
}

export async function observe(client: KubeClient, options: NimImageOptions): Promise<Observed> {
  const account = await readyAccount(client, options.account);
  const [models, base, openShift, openDataHub] = await Promise.all([
    readModels(client, account),
    readRuntime(client, account),
    serves(client, SecurityContextConstraints),
    firstServed(client, DataScienceClusterVersions),
  ]);
  const image = resolveImage(options, models);
  const authenticates = openShift && openDataHub !== undefined;
  return { account, image, base, openShift, authenticates, ...(await planCredentials(client, account, base)) };
}

/** Undefined if the claim is ours to create. */
export async function findClaim(
  client: KubeClient,
  target: Target,
  options: NimStorageOptions,
): Promise<PersistentVolumeClaim | undefined> {
  const { namespace } = target;
  const claim = await client.find(PersistentVolumeClaims, { name: target.claim, namespace });
  if (!claim && options.claim)
    throw new InvalidInputError(`claim: there is no PersistentVolumeClaim ${namespace}/${options.claim}`);
  if (claim && isDeleting(claim))
    throw new SlipwayError(`the claim ${keyOf(claim)} is still being deleted`, { hint: "Try again when it is gone." });
  return claim;
}

/** Says what may keep `pods` new pods from attaching the claim. */
export async function claimWarnings(
  client: KubeClient,
  { metadata, spec }: PersistentVolumeClaim,
  pods: number,
): Promise<string[]> {
  const modes = spec?.accessModes ?? [];
  if (modes.includes("ReadWriteMany")) return [];
  const limit = modes.includes("ReadWriteOncePod") ? "one pod" : "one node";
  const start = `The claim ${metadata.name} is ${modes.join(" and ")}`;
  if (modes.every((mode) => mode === "ReadOnlyMany")) return [`${start}, and a NIM writes to its cache.`];
  const holder = (await ifVisible(client.list(Pods, { namespace: metadata.namespace })))?.find(
    (pod) =>
      pod.spec.nodeName &&
      !hasEnded(pod) &&
      !isDeleting(pod) &&
      pod.spec.volumes?.some((volume) => volume.persistentVolumeClaim?.claimName === metadata.name),
  );
  if (holder) {
    return [
      `${start} and in use by the pod ${holder.metadata.name} on ${holder.spec.nodeName}. Only ${limit} can attach it, so the new pod may not start until that one ends.`,
    ];
  }
  return pods > 1
    ? [`${start}, so only ${limit} can attach it. For ${pods} replicas, bring a ReadWriteMany claim.`]
    : [];
}

export function withCopies({ missing }: CredentialPlan, creations: readonly Creation[]): Creation[] {
  return [...missing.map((secret): Creation => [Secrets, secret]), ...creations];
}

export async function checkAll(client: KubeClient, creations: readonly Creation[]): Promise<void> {
  for (const [kind, object] of creations) {
    await client.create(kind, object, { dryRun: true }).catch((error: unknown) => {
      if (!isAlreadyExists(error)) throw error;
      throw new SlipwayError(`${kind.kind} ${keyOf(object)} already exists`, {
        hint: "Choose another name, or undeploy that one first.",
      });
    });
  }
}

/** Creates all of the objects or none, and renews the copies of the key. Returns warnings. */
export async function createAll(
  client: KubeClient,
  { account, missing, present }: Observed,
  creations: readonly Creation[],
): Promise<string[]> {
  const warnings = missing.length + present.length > 0 ? await followAccount(client, account) : [];
  for (const copy of present) await client.patch(Secrets, copy, copy);
  const created: Creation[] = [];
  try {
    for (const [kind, object] of creations) created.push([kind, await client.create(kind, object)]);
  } catch (error) {
    // The failure may be the caller's abort, so the clean-up uses a signal of its own.
    const undoing = client.with({ signal: new AbortController().signal });
    await Promise.allSettled(created.map(([kind, object]) => undoing.delete(kind, object)));
    throw error;
  }
  return warnings;
}
