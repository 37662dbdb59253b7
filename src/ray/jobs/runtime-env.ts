import { dirname, resolve } from "node:path";
import { InvalidInputError } from "../../support/errors.js";
import { readText } from "../../support/files.js";
import { isRecord, type JsonObject } from "../../support/json.js";
import type { DashboardHttp } from "./http.js";
import type { Package } from "./packages.js";
import type { JobSubmission } from "./types.js";

export type EnvironmentOptions = Pick<
  JobSubmission,
  "workingDir" | "excludes" | "pip" | "env" | "runtimeEnv" | "onNotice"
>;

export interface RuntimeEnv extends JsonObject {
  working_dir?: string;
  py_modules?: string[];
  excludes?: string[];
}

export function isRemote(location: string): boolean {
  return /^[a-z][a-z0-9+.-]+:\/\//i.test(location);
}

/** One runtime environment in Ray's form, with the files that it names read in. Directories are left as paths. */
export async function resolveRuntimeEnv(options: EnvironmentOptions): Promise<RuntimeEnv> {
  const given = Object.entries(options.runtimeEnv ?? {}).filter(([, value]) => value !== null);
  const env: JsonObject = Object.fromEntries(given);
  const workingDir = options.workingDir ?? env.working_dir;
  if (workingDir !== undefined && (typeof workingDir !== "string" || workingDir === "")) {
    throw new InvalidInputError("working_dir: give a path or a URI");
  }
  const excludes = [...(listOf(env, "excludes") ?? []), ...(options.excludes ?? [])];
  const variables = { ...variablesOf(env.env_vars), ...variablesOf(options.env) };
  return {
    ...env,
    working_dir: workingDir,
    py_modules: listOf(env, "py_modules"),
    excludes: excludes.length > 0 ? excludes : undefined,
    env_vars: Object.keys(variables).length > 0 ? variables : undefined,
    pip: await inlineRequirements(options.pip ?? env.pip),
    uv: await inlineRequirements(env.uv),
    conda: await inlineConda(env.conda),
  };
}

/** Packs everything first, so that a package that is too large fails before anything is sent. */
export async function uploadRuntimeEnv(
  http: DashboardHttp,
  options: EnvironmentOptions,
  signal: AbortSignal | undefined,
): Promise<RuntimeEnv> {
  const { excludes = [], ...env } = await resolveRuntimeEnv(options);
  if ([env.working_dir ?? [], env.py_modules ?? []].flat().every(isRemote)) return env;

  const { packageOf, upload } = await import("./packages.js");
  const packages: Package[] = [];
  const uriOf = async (location: string, asModule: boolean): Promise<string> => {
    if (isRemote(location)) return location;
    const packed = await packageOf(location, { excludes, asModule, onNotice: options.onNotice });
    packages.push(packed);
    return `gcs://${packed.name}`;
  };
  const uploaded = {
    ...env,
    working_dir: env.working_dir && (await uriOf(env.working_dir, false)),
    py_modules: env.py_modules && (await Promise.all(env.py_modules.map((module) => uriOf(module, true)))),
  };
  for (const packed of packages) await upload(http, packed, signal);
  return uploaded;
}

function listOf(env: JsonObject, field: string): string[] | undefined {
  const value = env[field];
  if (value === undefined) return undefined;
  const items: unknown[] = [value].flat();
  if (items.some((item) => typeof item === "object")) throw new InvalidInputError(`${field}: give a list of strings`);
  return items.map(String);
}

/** Ray accepts only strings, but people write `EPOCHS: 3`. */
function variablesOf(variables: unknown = {}): Record<string, string> {
  if (!isRecord(variables)) throw new InvalidInputError("env_vars: give names with their values");
  return Object.fromEntries(
    Object.entries(variables).map(([name, value]) => {
      if (value && typeof value === "object") throw new InvalidInputError(`env_vars.${name}: give a string`);
      return [name, String(value ?? "")];
    }),
  );
}

async function inlineRequirements(value: unknown): Promise<unknown> {
  if (typeof value === "string") return readRequirements(value, []);
  if (!isRecord(value) || typeof value.packages !== "string") return value;
  return { ...value, packages: await readRequirements(value.packages, []) };
}

/** The cluster cannot see local files, so those that `-r` names are read in too. */
async function readRequirements(path: string, readers: readonly string[]): Promise<string[]> {
  if (readers.includes(resolve(path))) throw new InvalidInputError(`${path} includes itself`);
  const lines = (await readText(path)).replaceAll("\\\n", " ").split("\n");
  const expanded = lines.map((raw) => {
    const line = raw.replace(/(^|\s)#.*/, "").trim();
    const included = /^(?:-r\s*|--requirement[\s=]+)([^$]+)$/.exec(line)?.[1];
    if (!included || isRemote(included)) return line || [];
    return readRequirements(resolve(dirname(path), included), [...readers, resolve(path)]);
  });
  return (await Promise.all(expanded)).flat();
}

async function inlineConda(value: unknown): Promise<unknown> {
  if (typeof value !== "string" || !/\.ya?ml$/.test(value)) return value;
  return (await import("../../support/documents.js")).readDocument(value);
}
