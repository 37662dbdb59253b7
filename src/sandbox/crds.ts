import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { type CustomResourceDefinition, CustomResourceDefinitions } from "../api/crd.js";
import type { KubeClient } from "../kube/client.js";
import { isConditionTrue } from "../kube/conditions.js";
import { type Kind, resourceName } from "../kube/kind.js";
import { waitForObject } from "../kube/wait.js";
import { mapConcurrently } from "../support/async.js";
import { parseDocuments } from "../support/documents.js";
import { InvalidInputError, messageOf } from "../support/errors.js";
import { readText } from "../support/files.js";
import { valueAt } from "../support/json.js";
import { START_TIMEOUT_MS } from "./process.js";

/** Annotation on a CRD that `--crds` supplied: the name of its file. */
export const CRD_FILE_ANNOTATION = "sandbox.slipway.dev/file";

/** A stand-in for another project's CRD. It takes any fields. */
export function looseCrd(kind: Kind, { status = true, scale = false } = {}): CustomResourceDefinition {
  const subresources = {
    status: status ? {} : undefined,
    scale: scale ? { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.replicas" } : undefined,
  };
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    metadata: { name: resourceName(kind) },
    spec: {
      group: kind.group,
      scope: kind.namespaced ? "Namespaced" : "Cluster",
      names: { kind: kind.kind, plural: kind.plural },
      versions: [{ name: kind.version, served: true, storage: true, subresources, schema }],
    },
  };
}

/** The same, for a kind whose spec cannot be changed once it is created. */
export function immutableCrd(kind: Kind): CustomResourceDefinition {
  const { metadata, spec } = looseCrd(kind);
  const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const rules = { "x-kubernetes-validations": [{ rule: "self == oldSelf", message: "spec is immutable" }] };
  const schema = { openAPIV3Schema: { ...anything, properties: { spec: { ...anything, ...rules } } } };
  return { metadata, spec: { ...spec, versions: spec.versions.map((version) => ({ ...version, schema })) } };
}

/** Installs CRDs and waits until they are served. One that `directory` also defines is taken from there. */
export async function installCrds(
  client: KubeClient,
  crds: readonly CustomResourceDefinition[],
  directory?: string,
): Promise<void> {
  const chosen = directory === undefined ? crds : await preferFrom(directory, crds);
  // All at once, a slow API server would miss its own deadline of half a minute for each.
  await mapConcurrently(chosen, 8, async (crd) => {
    // Other projects' files carry fields that the server drops, which a strict run would refuse.
    await client.apply(CustomResourceDefinitions, crd, { fieldValidation: "Ignore" });
    await waitForObject(
      client,
      CustomResourceDefinitions,
      crd.metadata,
      (stored) => isConditionTrue(stored?.status?.conditions, "Established"),
      { what: `CRD ${crd.metadata.name} to be established`, timeoutMs: START_TIMEOUT_MS },
    );
  });
}

/** Puts the directory's definition in place of each CRD whose name and stored version it has. */
async function preferFrom(
  directory: string,
  crds: readonly CustomResourceDefinition[],
): Promise<CustomResourceDefinition[]> {
  const files = await readdir(directory).catch((cause: unknown) => {
    throw new InvalidInputError(`cannot read the CRD directory ${directory}: ${messageOf(cause)}`, { cause });
  });
  const found: CustomResourceDefinition[] = [];
  for (const file of files.filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name)).sort()) {
    const text = await readText(join(directory, file));
    // Parsing megabytes of schemas that nobody asked for takes seconds.
    if (!crds.some(({ metadata }) => text.includes(metadata.name))) continue;
    for (const crd of parseDocuments(text, join(directory, file)).filter(isCrd)) {
      const annotations = { ...crd.metadata.annotations, [CRD_FILE_ANNOTATION]: file };
      // No conversion webhook runs here, so the API server must not call one.
      const spec = { ...crd.spec, conversion: undefined };
      found.push({ metadata: { name: crd.metadata.name, annotations }, spec });
    }
  }
  return crds.map((ours) => {
    const version = ours.spec.versions.find(({ storage }) => storage)?.name;
    const matches = ({ metadata, spec }: CustomResourceDefinition): boolean =>
      metadata.name === ours.metadata.name && spec.versions.some(({ name, served }) => served && name === version);
    return found.find(matches) ?? ours;
  });
}

function isCrd(document: unknown): document is CustomResourceDefinition {
  return (
    valueAt(document, ["kind"]) === CustomResourceDefinitions.kind &&
    typeof valueAt(document, ["metadata", "name"]) === "string" &&
    Array.isArray(valueAt(document, ["spec", "versions"]))
  );
}
