import { AppWrappers } from "../../api/appwrapper.js";
import { PersistentVolumeClaims, type Secret, Secrets } from "../../api/core.js";
import { InferenceServices, ServingRuntimes } from "../../api/kserve.js";
import type { KubeClient } from "../../kube/client.js";
import { requireKind } from "../../kube/discovery.js";
import type { Manifest } from "../../kube/objects.js";
import { InvalidInputError } from "../../support/errors.js";
import { cache, cachedProfiles, readProfiles } from "./cache.js";
import { claimFor, runtimeFor, serviceFor, validate, wrapperFor } from "./plan.js";
import { type ChosenProfile, chooseProfile } from "./profiles.js";
import { type Creation, checkAll, claimWarnings, createAll, findClaim, observe, withCopies } from "./setup.js";
import { resolveTarget } from "./target.js";
import type { NimDeployment, NimDeployOptions } from "./types.js";

export async function deploy(client: KubeClient, options: NimDeployOptions): Promise<NimDeployment> {
  const { machineTypes, dryRun } = options;
  await requireKind(client, InferenceServices);
  if (machineTypes) await requireKind(client, AppWrappers);
  let platform = await observe(client, options);
  validate(options, platform);
  const target = resolveTarget(platform.image, options, client.namespace);
  let claim = await findClaim(client, target, options);
  const cached = cachedProfiles(claim, target);
  const profile = await profileFor(client, options, cached);
  const sized = { ...options, profile: profile?.id, gpus: options.gpus ?? profile?.gpus };
  if (profile?.gpus !== undefined && sized.gpus !== profile.gpus)
    throw new InvalidInputError(`gpus: the profile ${profile.id} runs on ${profile.gpus}, not ${sized.gpus}`);

  const service = serviceFor(target, platform, sized);
  const serving: Creation[] = [
    [ServingRuntimes, runtimeFor(target, platform, sized)],
    machineTypes ? [AppWrappers, wrapperFor(service, machineTypes)] : [InferenceServices, service],
  ];
  // A dry run of the wrapper does not show whether KServe accepts the InferenceService in it, so that is checked too.
  if (machineTypes) await checkAll(client, [[InferenceServices, service], ...serving]);
  // Machines cost money from their first minute, so the download comes before them.
  if (machineTypes && profile && !dryRun && !cached.some(({ id }) => id === profile.id)) {
    const zones = Object.entries(options.nodeSelector ?? {}).filter(([key]) => key.startsWith("topology."));
    await cache(client, { ...options, nodeSelector: Object.fromEntries(zones) }, [profile]);
    claim = await findClaim(client, target, options);
  }
  // A Job that ran meanwhile may have created the copies of the key, so read them again.
  if (platform.missing.length > 0) platform = await observe(client, options);

  const newClaim = claimFor(target, options);
  const creations = withCopies(platform, claim ? serving : [[PersistentVolumeClaims, newClaim], ...serving]);
  await checkAll(client, creations);
  const warnings = await claimWarnings(client, claim ?? newClaim, options.replicas ?? 1);
  if (!dryRun) warnings.push(...(await createAll(client, platform, creations)));
  return {
    name: target.name,
    image: target.image,
    profile: profile?.id,
    warnings,
    objects: creations.map(([, object]) => withoutSecretValues(object)),
  };
}

/** The profile that was asked for, or else the only cached one that suits. Undefined leaves the choice to the NIM. */
async function profileFor(
  client: KubeClient,
  options: NimDeployOptions,
  cached: readonly ChosenProfile[],
): Promise<ChosenProfile | undefined> {
  const { gpus, machineTypes, dryRun } = options;
  const wanted = options.profile;
  if (wanted === undefined && options.env?.NIM_MODEL_PROFILE && !machineTypes) return undefined;
  const suiting = cached.filter((profile) =>
    wanted === undefined ? gpus === undefined || (profile.gpus ?? gpus) === gpus : profile.id.startsWith(wanted),
  );
  if (suiting.length === 1) return suiting[0];
  if (wanted === undefined && (!machineTypes || dryRun)) return undefined;
  if (dryRun) {
    throw new InvalidInputError(`profile: "${wanted}" is not in the cache, and a dry run starts no Job to look it up`, {
      hint: "Cache it first, or leave the profile out and give its GPU count.",
    });
  }
  return chooseProfile(await readProfiles(client, { ...options, nodeSelector: undefined }), wanted);
}

function withoutSecretValues(object: Manifest & Pick<Secret, "data">): Manifest {
  if (object.kind !== Secrets.kind) return object;
  const hidden = {
    ...object,
    data: Object.fromEntries(Object.keys(object.data ?? {}).map((field) => [field, "(hidden)"])),
  };
  return hidden;
}
