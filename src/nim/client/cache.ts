// Reads a model's profiles, and downloads some of them to a claim.
import { type PersistentVolumeClaim, PersistentVolumeClaims } from "../../api/core.js";
import { type Job, Jobs } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import type { Manifest } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { digest, isRecord, tryParseJson, valueAt } from "../../support/json.js";
import { downloadJob, finishJob, manifestJob, readLog } from "./jobs.js";
import { claimFor, validate } from "./plan.js";
import { type ChosenProfile, chooseProfile, parseProfiles } from "./profiles.js";
import {
  type Creation,
  checkAll,
  claimWarnings,
  createAll,
  findClaim,
  type Observed,
  observe,
  withCopies,
} from "./setup.js";
import { resolveTarget, type Target } from "./target.js";
import type { NimCache, NimCacheOptions, NimProfile, NimProfilesOptions } from "./types.js";

/** The annotation on a claim that records what it holds of one image, in one directory. */
function recordKey({ image, subPath }: Target): string {
  return `slipway.dev/nim-cache-${digest([image, subPath ?? ""], 8)}`;
}

export function cachedProfiles(claim: PersistentVolumeClaim | undefined, target: Target): ChosenProfile[] {
  const profiles = valueAt(tryParseJson(claim?.metadata.annotations?.[recordKey(target)] ?? ""), ["profiles"]);
  return (Array.isArray(profiles) ? profiles.filter(isRecord) : []).map(({ id, gpus }) => ({
    id: String(id),
    gpus: typeof gpus === "number" ? gpus : undefined,
  }));
}

export async function readProfiles(client: KubeClient, options: NimProfilesOptions): Promise<NimProfile[]> {
  const platform = await observe(client, options);
  const job = manifestJob(platform.image, client.namespace, platform, options);
  await start(client, platform, job, []);
  return finishJob(client, job, options, async (pod) => {
    if (!pod) throw new SlipwayError(`the pod of the Job ${job.metadata.name} is gone, and its log with it`);
    return parseProfiles(await readLog(client, pod), platform.image.image);
  });
}

/** Pass `known` if the profiles have been read already, to save the Job that reads them. */
export async function cache(
  client: KubeClient,
  options: NimCacheOptions,
  known?: readonly ChosenProfile[],
): Promise<NimCache> {
  let platform = await observe(client, options);
  validate(options, platform);
  const target = resolveTarget(platform.image, options, client.namespace);
  const claim = await findClaim(client, target, options);
  const newClaim = claimFor(target, options);
  const storage: Creation[] = claim ? [] : [[PersistentVolumeClaims, newClaim]];
  await checkAll(client, storage);

  const chosen = known ?? choose(await readProfiles(client, options), options.profiles);
  const ids = [...new Set(chosen.map(({ id }) => id))];
  if (platform.missing.length > 0) platform = await observe(client, options);
  const job = downloadJob(target, ids, platform, options);
  for (const warning of await claimWarnings(client, claim ?? newClaim, 1)) options.onProgress?.(warning);
  const warnings = await start(client, platform, job, storage);
  await finishJob(client, job, options, async () => {
    const earlier = cachedProfiles(await client.get(PersistentVolumeClaims, newClaim), target);
    const profiles = [...new Map([...earlier, ...chosen].map(({ id, gpus }) => [id, { id, gpus }])).values()];
    const annotations = { [recordKey(target)]: JSON.stringify({ image: target.image, profiles }) };
    await client.patch(PersistentVolumeClaims, newClaim, { metadata: { annotations } });
  });
  return { name: target.name, claim: target.claim, image: target.image, profiles: ids, warnings };
}

function choose(profiles: readonly NimProfile[], wanted: readonly string[] = []): readonly NimProfile[] {
  if (wanted.includes("all")) return profiles;
  return wanted.length === 0 ? [chooseProfile(profiles, undefined)] : wanted.map((id) => chooseProfile(profiles, id));
}

async function start(
  client: KubeClient,
  platform: Observed,
  job: Job & Manifest,
  before: readonly Creation[],
): Promise<string[]> {
  const creations = withCopies(platform, (await client.find(Jobs, job)) ? before : [...before, [Jobs, job]]);
  await checkAll(client, creations);
  return createAll(client, platform, creations);
}
