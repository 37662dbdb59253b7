// The CRD requires and defaults nothing, so all of that happens here.
import { posix } from "node:path";
import * as z from "zod";
import { instanceOf, type KfDef, MESH_PLUGIN_KIND } from "../api/kfdef.js";
import { isDnsLabel, isDnsSubdomain, isLabelKey, isLabelValue } from "../kube/names.js";
import { messageOf } from "../support/errors.js";
import { isPrivateChannel } from "../support/http.js";
import { looseBoolean, looseString, parseInput, section } from "../support/schema.js";
import { Failure } from "./outcomes.js";
import { parseSource, type Source } from "./repo/source.js";

const word = looseString(z.string().min(1, "must not be empty"));
const label = looseString().refine(isDnsLabel, "is not a name of lower-case letters, digits and dashes");
const subdomain = looseString().refine(isDnsSubdomain, "is not a DNS name");
const list = <T>(item: z.ZodType<T>): z.ZodType<T[]> => z.preprocess((value) => value ?? [], z.array(item)).default([]);

const selector = z.string().transform((text, context) => {
  const [key = "", value, ...more] = text.split("=");
  if (isLabelKey(key) && value !== undefined && isLabelValue(value) && more.length === 0) return { key, value };
  context.addIssue({ code: "custom", message: `"${text}" is not a label such as authorino/topic=odh` });
  return z.NEVER;
});

const pluginSpec = section({
  mesh: section({
    name: label.default("basic"),
    namespace: label.default("istio-system"),
    installationMode: z.enum(["pre-installed", "minimal"]).optional(),
    mode: z.enum(["Managed", "Existing"]).optional(),
    domain: subdomain.optional(),
    certificate: section({
      name: subdomain.default("opendatahub-dashboard-cert"),
      generate: looseBoolean().default(true),
    }),
  }).transform(({ mode, installationMode, ...mesh }) => ({
    ...mesh,
    installationMode: installationMode ?? (mode === "Managed" ? "minimal" : "pre-installed"),
  })),
  auth: section({
    name: z.literal("authorino").optional(),
    namespace: label.default("auth-provider"),
    authorino: section({
      name: label.default("authorino-mesh-authz-provider"),
      label: selector.prefault("authorino/topic=odh"),
      audiences: z.array(word).min(1).optional(),
      image: word.optional(),
    }),
    oidc: z
      .object({
        issuer: z.string().refine(isPrivateChannel, "is not an https URL"),
        clientId: word,
        clientSecretName: subdomain,
        scopes: z.array(word).default(["email", "profile"]),
        caFile: word.default("/etc/ssl/certs/ca-certificates.crt"),
      })
      .optional(),
  }),
});

const application = z.object({
  name: word,
  kustomizeConfig: z.object({
    repoRef: z.object({
      name: word,
      path: word
        .transform((path) => posix.join(".", path, "."))
        .refine((path) => path.split("/")[0] !== "..", "leaves the repository"),
    }),
    overlays: list(word.refine((name) => !name.split("/").includes(".."), "is not the name of an overlay")),
    parameters: list(
      z.object({
        name: word,
        value: looseString()
          .refine((value) => !/[\r\n]/.test(value), "must be one line")
          .nullish(),
      }),
    ),
  }),
});

const source = z.string().transform((uri, context) => {
  try {
    return parseSource(uri);
  } catch (error) {
    context.addIssue({ code: "custom", message: messageOf(error) });
    return z.NEVER;
  }
});

const kfDefSpec = z.object({
  version: looseString().nullish(),
  repos: list(z.object({ name: word, uri: source })),
  applications: list(application),
  plugins: list(z.object({ kind: z.string().optional(), spec: z.unknown().optional() })),
});

export type MeshPlugin = z.output<typeof pluginSpec>;

export interface Repo {
  readonly name: string;
  readonly source: Source;
}

export interface Application {
  readonly name: string;
  readonly repo: Repo;
  /** Normalised, and relative to the repository's root. */
  readonly path: string;
  readonly overlays: readonly string[];
  /** Those that have a value. */
  readonly parameters: ReadonlyMap<string, string>;
}

/** A KfDef, checked and with its defaults. */
export interface Definition {
  readonly name: string;
  readonly namespace: string;
  readonly instance: string;
  readonly version: string | undefined;
  readonly applications: readonly Application[];
  readonly plugin: MeshPlugin | undefined;
  readonly ignoredPlugins: readonly string[];
}

export function parseDefinition(kfdef: KfDef): Definition {
  const { version, repos, applications, plugins } = parse(kfDefSpec, kfdef.spec ?? {}, "spec");
  const [plugin, second] = plugins.filter(({ kind }) => kind === MESH_PLUGIN_KIND);
  if (second) throw new Failure("InvalidSpec", `spec: plugins: there is more than one ${MESH_PLUGIN_KIND}`);

  const byName = new Map<string, Application>();
  for (const [index, { name, kustomizeConfig }] of applications.entries()) {
    if (byName.has(name)) continue;
    const { repoRef, overlays, parameters } = kustomizeConfig;
    const [repo, twin] = repos.filter((candidate) => candidate.name === repoRef.name);
    if (!repo || twin) {
      const problem = `${twin ? "more than one" : "no"} repo is named "${repoRef.name}"`;
      throw new Failure("InvalidSpec", `spec: applications[${index}].kustomizeConfig.repoRef.name: ${problem}`);
    }
    byName.set(name, {
      name,
      repo: { name: repo.name, source: repo.uri },
      path: repoRef.path,
      overlays: [...new Set(overlays)],
      parameters: new Map(parameters.flatMap(({ name: key, value }) => (value ? [[key, value]] : []))),
    });
  }
  return {
    name: kfdef.metadata.name,
    namespace: kfdef.metadata.namespace ?? "",
    instance: instanceOf(kfdef),
    version: version ?? undefined,
    applications: [...byName.values()],
    plugin: plugin && parse(pluginSpec, plugin.spec, MESH_PLUGIN_KIND),
    ignoredPlugins: plugins.flatMap(({ kind = "" }) => (kind === MESH_PLUGIN_KIND ? [] : kind)),
  };
}

function parse<S extends z.ZodType>(schema: S, input: unknown, name: string): z.output<S> {
  try {
    return parseInput(schema, input, name);
  } catch (error) {
    throw new Failure("InvalidSpec", messageOf(error));
  }
}
