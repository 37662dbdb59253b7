import { Namespaces } from "../../api/core.js";
import { manifest } from "../../kube/kind.js";
import type { Manifest } from "../../kube/objects.js";
import { readDocument } from "../../support/documents.js";
import { InvalidInputError } from "../../support/errors.js";
import { inputName } from "../../support/files.js";
import { isRecord, type JsonObject, valueAt } from "../../support/json.js";
import { DEFAULT_NAMESPACE, instancesOf } from "../instance.js";
import { parseSettings, type Settings } from "../settings.js";
import { accessObjects, installedCrds } from "./access.js";
import { monitoringObjects } from "./monitoring.js";
import { loadValues, RESERVED_SETTINGS, type Values } from "./values.js";
import { PART_OF, priorityQuota, settingsObject, workloadObjects } from "./workload.js";

export interface ManifestOptions {
  /** Path of a file of chart values. */
  readonly values?: string | undefined;
  /** Path of an operator settings file, which takes the place of the values' `settings`. */
  readonly config?: string | undefined;
  readonly image?: string | undefined;
  /** Comma-separated part names. */
  readonly parts?: string | undefined;
  readonly namespace?: string | undefined;
}

/** The CRDs of the parts that are on. They are kept apart, because applying or deleting them can do harm. */
export async function crdManifests(options: ManifestOptions): Promise<Manifest[]> {
  const { values, settings } = await resolve(options);
  return installedCrds(settings)
    .filter(({ metadata }) => !values.skipCrds.includes(metadata.name))
    .map(withKeepPolicy);
}

/** Everything else, in an order in which it can be applied. */
export async function installManifests(options: ManifestOptions): Promise<Manifest[]> {
  const { values, settings } = await resolve(options);
  if (!values.image) {
    throw new InvalidInputError("image: is required", {
      hint: "No image is published. Build the Dockerfile, push it, and pass --image.",
    });
  }
  if (values.hostNetwork && instancesOf(settings).length > 1)
    throw new InvalidInputError("hostNetwork: cannot be used with a part that has its own Deployment");
  // A namespace that someone names may hold others' objects, which must not go when these manifests are deleted.
  const own = settings.core.namespace ? [] : [manifest(Namespaces, { metadata: { name: DEFAULT_NAMESPACE } })];
  return [...own.map(withKeepPolicy), ...(await installObjects(settings, values))];
}

/** An install's objects, but for its Namespace and CRDs. */
export async function installObjects(settings: Settings, values: Values): Promise<Manifest[]> {
  const namespace = settings.core.namespace ?? DEFAULT_NAMESPACE;
  const instances = instancesOf(settings);
  return [
    ...accessObjects(settings),
    priorityQuota(namespace),
    settingsObject(namespace, values),
    ...instances.flatMap((instance) => workloadObjects(instance, values)),
    ...(await monitoringObjects(namespace, instances, values)),
  ].map(labelled);
}

/** Marks a CRD or Namespace so that Helm, Argo CD and Flux never delete it, since users' objects would go with it. */
export function withKeepPolicy<T extends Manifest>(object: T): T {
  const annotations = {
    ...object.metadata.annotations,
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
  };
  return labelled({ ...object, metadata: { ...object.metadata, annotations } });
}

export function labelled<T extends Manifest>(object: T): T {
  return { ...object, metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...PART_OF } } };
}

async function resolve(options: ManifestOptions): Promise<{ values: Values; settings: Settings }> {
  const values = await loadValues(options.values);
  const source = options.config ? inputName(options.config) : "settings";
  const given: unknown = options.config ? ((await readDocument(options.config)) ?? {}) : values.settings;
  if (!isRecord(given)) throw new InvalidInputError(`${source}: is not a map of settings`);

  // A settings file may name its parts and namespace, which become flags and metadata.
  const { parts, namespace, ...own }: JsonObject = given;
  const reserved = [...RESERVED_SETTINGS, "webhook.address", "webhook.url"].find(
    (path) => valueAt(own, path.split(".")) !== undefined,
  );
  if (reserved) throw new InvalidInputError(`${source}: ${reserved}: is fixed by the manifests`);
  const on = Object.keys(values.parts).filter((name) => values.parts[name]);
  return {
    values: { ...values, settings: own, image: options.image ?? values.image },
    settings: await parseSettings(
      { ...own, parts: options.parts ?? parts ?? on, namespace: options.namespace ?? namespace },
      source,
    ),
  };
}
