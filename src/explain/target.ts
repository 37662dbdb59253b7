import { InvalidInputError } from "../support/errors.js";
import { didYouMean } from "../support/nearest.js";

/** Each kind with its short names. Its own name works too, as kubectl would take it. */
const SHORT_NAMES = {
  RayCluster: ["ray"],
  RayJob: [],
  AppWrapper: ["aw"],
  Workload: ["wl"],
  Account: ["nim"],
  InferenceService: ["model", "isvc"],
  KfDef: ["mesh"],
  NUMAResourcesOperator: ["numa", "numaresop"],
};

export interface Target {
  readonly kind: keyof typeof SHORT_NAMES;
  readonly name: string;
}

export function parseTarget(text: string): Target {
  const kinds = Object.keys(SHORT_NAMES) as Array<Target["kind"]>;
  const words = ["ray", ...kinds.map((kind) => kind.toLowerCase())];
  const hint = `KIND is one of: ${words.join(", ")}, node.`;
  const [, type, name] = /^([^/.]+)[^/]*\/([^/]+)$/.exec(text) ?? [];
  if (!type || !name) throw new InvalidInputError(`"${text}" is not KIND/NAME, such as ray/demo`, { hint });
  const word = type.toLowerCase();
  const kind = kinds.find((it) => [it.toLowerCase(), `${it.toLowerCase()}s`, ...SHORT_NAMES[it]].includes(word));
  if (!kind) throw new InvalidInputError(`cannot explain a "${type}".${didYouMean(word, words)}`, { hint });
  return { kind, name };
}
