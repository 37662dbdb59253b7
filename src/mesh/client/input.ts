import { dirname } from "node:path";
import * as z from "zod";
import { type KfDef, KfDefs } from "../../api/kfdef.js";
import { isDnsLabel, isDnsSubdomain } from "../../kube/names.js";
import { readDocument, readDocuments } from "../../support/documents.js";
import { InvalidInputError } from "../../support/errors.js";
import { inputName } from "../../support/files.js";
import { valueAt } from "../../support/json.js";
import { looseString, parseInput } from "../../support/schema.js";
import { type MeshSettings, meshSettings } from "../settings.js";

const namespaceName = looseString().refine(isDnsLabel, "is not a namespace name");
const envelope = z.looseObject({
  metadata: z.object({
    name: looseString().refine(isDnsSubdomain, "is not a DNS name"),
    namespace: namespaceName.nullish(),
  }),
});

/** The one KfDef among a file's documents. As in kubectl, `asked` must agree with a namespace that the file names. */
export async function loadKfDef(path: string, namespace: { asked?: string; fallback: string }): Promise<KfDef> {
  const source = inputName(path);
  const documents = (await readDocuments(path)).flatMap((document) => valueAt(document, ["items"]) ?? [document]);
  const found = documents.filter((document) => valueAt(document, ["kind"]) === KfDefs.kind);
  if (found.length !== 1) throw new InvalidInputError(`${source} holds ${found.length} KfDefs, but one is expected`);

  const { metadata, spec } = parseInput(envelope, found[0], source);
  const { asked, fallback } = namespace;
  if (asked && metadata.namespace && asked !== metadata.namespace) {
    throw new InvalidInputError(`${source} names the namespace ${metadata.namespace}, but --namespace is ${asked}`);
  }
  const home = metadata.namespace ?? parseInput(namespaceName, asked ?? fallback, "namespace");
  return { metadata: { name: metadata.name, namespace: home }, spec: spec as KfDef["spec"] };
}

export interface SettingsFlags {
  /** Of the KfDef. `file:` repositories lie beside it unless told otherwise. */
  readonly filename: string;
  /** The operator's settings file. */
  readonly config?: string | undefined;
  readonly kustomize?: string | undefined;
  readonly localRoot?: string | undefined;
}

export async function loadMeshSettings({
  filename,
  config,
  kustomize,
  localRoot,
}: SettingsFlags): Promise<MeshSettings> {
  const content = config === undefined ? undefined : await readDocument(config);
  const { mesh } = parseInput(z.object({ mesh: meshSettings }), content ?? {}, inputName(config ?? "settings"));
  return {
    ...mesh,
    // The operator's own work directory is a path in its pod, so the default is used here.
    workDirectory: meshSettings.parse({}).workDirectory,
    kustomize: kustomize ?? mesh.kustomize,
    localRoot: localRoot ?? mesh.localRoot ?? dirname(filename),
  };
}
