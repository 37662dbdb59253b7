// A profile is one build of a model: for an engine, a precision, and a number and kind of GPUs.
import { parseDocuments } from "../../support/documents.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { isRecord } from "../../support/json.js";
import type { NimProfile } from "./types.js";

export type ChosenProfile = Pick<NimProfile, "id" | "gpus">;

/** Reads a `model_manifest.yaml`. The first version maps IDs to profiles, and the second lists them. */
export function parseProfiles(text: string, image: string): NimProfile[] {
  const [manifest] = parseDocuments(text, `the model manifest of ${image}`) as unknown[];
  const entries: Array<[unknown, unknown]> = !isRecord(manifest)
    ? []
    : Array.isArray(manifest.profiles)
      ? manifest.profiles.filter(isRecord).map((profile) => [profile.id, profile])
      : Object.entries(manifest);
  const profiles = entries.flatMap(([id, profile]) => {
    if (typeof id !== "string" || !isRecord(profile)) return [];
    const pairs = Object.entries(isRecord(profile.tags) ? profile.tags : {});
    const tags = Object.fromEntries(pairs.map(([key, value]) => [key, String(value)]));
    // A replica needs a GPU for each tensor-parallel rank of each pipeline stage.
    const gpus = Number(tags.tp) * Number(tags.pp ?? 1);
    return [{ id, tags, gpus: Number.isInteger(gpus) && gpus > 0 ? gpus : undefined }];
  });
  if (profiles.length === 0) throw new SlipwayError(`the model manifest of ${image} lists no profile`);
  return profiles;
}

/** `wanted` is an ID or its start. A model with one profile needs none. */
export function chooseProfile<P extends ChosenProfile>(profiles: readonly P[], wanted: string | undefined): P {
  const [match, ...others] = profiles.filter(({ id }) => id.startsWith(wanted ?? ""));
  if (match && others.length === 0) return match;
  const problem =
    wanted === undefined
      ? `choose one of the model's ${profiles.length}, since a download without a GPU cannot tell which suits`
      : `${match ? "several IDs start" : "no ID starts"} with "${wanted}"`;
  throw new InvalidInputError(`profile: ${problem}`, { hint: "List them with: slipway nim profiles MODEL" });
}
