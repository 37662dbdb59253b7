// Every place where a kustomization, or the configuration of a built-in plugin, names a file.
import { basename } from "node:path";
import { InvalidInputError } from "../../support/errors.js";
import { isRecord, type JsonObject } from "../../support/json.js";

/** Turns each reference into the one that kustomize will be given. */
export interface Resolver {
  /** A file, or a directory with a kustomization. */
  resource(path: string): Promise<string>;
  file(path: string): Promise<string>;
  /** A file of field specs. */
  configuration(path: string): Promise<string>;
  /** A file, or its content inline. */
  patch(pathOrText: string): Promise<string>;
  /** A file of plugin configurations, or its content inline. */
  plugins(pathOrText: string): Promise<string>;
}

type Rewrite = (value: unknown, resolver: Resolver) => Promise<unknown>;
type Fields = Readonly<Record<string, Rewrite>>;

const as =
  (role: keyof Resolver): Rewrite =>
  async (value, resolver) =>
    value === "" ? value : resolver[role](text(value));

const each =
  (rewrite: Rewrite): Rewrite =>
  async (value, resolver) => {
    if (!Array.isArray(value)) throw new InvalidInputError("expected a list");
    const results: unknown[] = [];
    for (const item of value) results.push(await rewrite(item, resolver));
    return results;
  };

const within =
  (fields: Fields): Rewrite =>
  (value, resolver) =>
    rewriteFields(value, fields, resolver);

/** `path` or `key=path`. The key is always spelt out, so that no `=` in a directory's name can start one. */
const keyedFile: Rewrite = async (value, resolver) => {
  const [, key, path = ""] = /^(?:([^=]*)=)?(.*)$/s.exec(text(value)) ?? [];
  return `${key ?? basename(path)}=${await resolver.file(path)}`;
};

const noHelm: Rewrite = async () => {
  throw new InvalidInputError("Helm charts are not rendered");
};

const PATH: Fields = { path: as("file") };
const GENERATOR: Fields = { env: as("file"), envs: each(as("file")), files: each(keyedFile) };

const KUSTOMIZATION: Fields = {
  bases: each(as("resource")),
  resources: each(as("resource")),
  components: each(as("resource")),
  crds: each(as("file")),
  openapi: within(PATH),
  configurations: each(as("configuration")),
  configMapGenerator: each(within(GENERATOR)),
  secretGenerator: each(within(GENERATOR)),
  patches: each(within(PATH)),
  patchesJson6902: each(within(PATH)),
  patchesStrategicMerge: each(as("patch")),
  replacements: each(within(PATH)),
  generators: each(as("plugins")),
  transformers: each(as("plugins")),
  validators: each(as("plugins")),
  helmCharts: noHelm,
  helmGlobals: noHelm,
  helmChartInflationGenerator: noHelm,
};

const BUILT_IN_PLUGINS = new Map<unknown, Fields>([
  ["AnnotationsTransformer", {}],
  ["ConfigMapGenerator", GENERATOR],
  ["HashTransformer", {}],
  ["ImageTagTransformer", {}],
  ["LabelTransformer", {}],
  ["NamespaceTransformer", {}],
  ["PatchJson6902Transformer", PATH],
  ["PatchStrategicMergeTransformer", { paths: each(as("patch")) }],
  ["PatchTransformer", PATH],
  ["PrefixSuffixTransformer", {}],
  ["PrefixTransformer", {}],
  ["ReplacementTransformer", { replacements: each(within(PATH)) }],
  ["ReplicaCountTransformer", {}],
  ["SecretGenerator", GENERATOR],
  ["SuffixTransformer", {}],
  ["ValueAddTransformer", { targetFilePath: as("file") }],
]);

export function rewriteKustomization(kustomization: unknown, resolver: Resolver): Promise<JsonObject> {
  return rewriteFields(kustomization, KUSTOMIZATION, resolver);
}

export async function rewritePlugin(config: unknown, resolver: Resolver): Promise<JsonObject> {
  const { apiVersion, kind } = isRecord(config) ? config : {};
  const fields = apiVersion === "builtin" ? BUILT_IN_PLUGINS.get(kind) : undefined;
  if (!fields) throw new InvalidInputError(`the plugin ${kind} of ${apiVersion} is not one of the built-ins that run`);
  return rewriteFields(config, fields, resolver);
}

async function rewriteFields(value: unknown, fields: Fields, resolver: Resolver): Promise<JsonObject> {
  if (!isRecord(value)) throw new InvalidInputError("expected a mapping");
  const entries: Array<[string, unknown]> = [];
  for (const [key, field] of Object.entries(value)) {
    if (field === null) continue;
    // Go matches field names whatever their case, so `Path` names a file too.
    const folded = key.normalize("NFKC").toLowerCase();
    const known = Object.entries(fields).find(([name]) => name.toLowerCase() === folded);
    if (key === "<<") throw new InvalidInputError('"<<" is not a field');
    entries.push(known ? [known[0], await known[1](field, resolver)] : [key, field]);
  }
  return Object.fromEntries(entries);
}

function text(value: unknown): string {
  if (typeof value !== "string") throw new InvalidInputError("expected a path");
  return value;
}
