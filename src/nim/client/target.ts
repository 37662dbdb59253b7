// Which image a request means, and what its objects are called.
import { fitName } from "../../kube/names.js";
import { InvalidInputError } from "../../support/errors.js";
import { type NimModel, REGISTRY } from "../model.js";
import { PLACEHOLDER } from "../serving-runtime.js";
import { requireName } from "./account.js";
import type { NimImageOptions, NimStorageOptions } from "./types.js";

/** KServe appends "-predictor" and more to make the names of Services. */
const MAX_NAME_LENGTH = 45;
/** KServe's host begins NAME-predictor-NAMESPACE, which is one DNS label. */
const MAX_WITH_NAMESPACE = 63 - "-predictor-".length;

export interface Image {
  readonly model: string;
  readonly tag: string;
  readonly image: string;
  /** What a request to the served model calls it, such as `meta/llama-3.1-8b-instruct`. */
  readonly servedName: string;
}

export interface Target extends Image {
  readonly name: string;
  readonly namespace: string;
  readonly claim: string;
  readonly subPath: string | undefined;
}

export function resolveImage(options: NimImageOptions, models: readonly NimModel[]): Image {
  requireName(
    "model",
    options.model,
    models.map(({ name }) => name),
  );
  const model = models.find(({ name }) => name === options.model) as NimModel;
  const tag = options.tag ?? model.latestTag;
  requireName(`${model.name} tag`, tag, [...new Set([model.latestTag, ...model.tags])].filter(Boolean));
  const repository = `${model.namespace}/${model.name}`;
  const image = `${(options.registry ?? REGISTRY).replace(/\/$/, "")}/${repository}:${tag}`;
  return { model: model.name, tag, image, servedName: repository.replace(/^nim\//, "") };
}

export function resolveTarget(image: Image, options: NimStorageOptions, namespace: string): Target {
  const name = deploymentName(image.model, options.name, namespace);
  return { ...image, name, namespace, claim: options.claim ?? cacheName(name), subPath: options.subPath };
}

export function deploymentName(model: string, given: string | undefined, namespace: string): string {
  const room = Math.min(MAX_NAME_LENGTH, MAX_WITH_NAMESPACE - namespace.length);
  const derived = model
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^(?![a-z])/, "nim-")
    .replace(/-$/, "");
  // A shortened name needs 10 characters for its first letter and a hash.
  const name = given ?? fitName(derived, Math.max(room, 10));
  if (name.length > MAX_NAME_LENGTH || !/^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(name)) {
    throw new InvalidInputError(
      `name: "${name}" must be up to ${MAX_NAME_LENGTH} lower-case letters, digits and dashes, starting with a letter`,
    );
  }
  if (name.length > room) {
    throw new InvalidInputError(
      `name: "${name}" and the namespace have ${name.length + namespace.length} characters together, and KServe's host name has room for ${MAX_WITH_NAMESPACE}`,
      { hint: room > 0 ? `Give a name of up to ${room} characters.` : "Use a namespace with a shorter name." },
    );
  }
  return name;
}

/** The claim that a model gets unless it brings one. */
export function cacheName(name: string): string {
  return `${PLACEHOLDER.claim}-${name}`;
}
