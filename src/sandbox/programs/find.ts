import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { promisify } from "node:util";
import { InvalidInputError, messageOf, SlipwayError } from "../../support/errors.js";
import { condaSpecs, installFromConda, installFromRelease, publish } from "./install.js";
import { type Package, PROGRAMS, type Program, type ProgramName } from "./table.js";

export interface FindOptions {
  /** Told of an install before it starts. */
  readonly onProgress?: ((message: string) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Default: this process's. */
  readonly env?: NodeJS.ProcessEnv;
}

/** A program is neither on this machine nor to be had. The hint says how to get it. */
export class MissingProgramError extends SlipwayError {
  override name = "MissingProgramError";
}

const RELEASE_ARCH: Readonly<Record<string, string>> = { x64: "amd64", arm64: "arm64" };

/** The path of a program, which is installed into the cache if need be. */
export function findProgram(name: ProgramName, options: FindOptions = {}): Promise<string> {
  return locate(name, PROGRAMS[name], options);
}

export function cacheDirectory(env: NodeJS.ProcessEnv = process.env): string {
  return resolve(env.SLIPWAY_CACHE_DIR || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "slipway"));
}

/** Tries `SLIPWAY_PROGRAMS_DIR`, the cache, PATH, conda-forge and the project's own release, in that order. */
export async function locate(name: string, program: Program, options: FindOptions): Promise<string> {
  const { env = process.env, signal, onProgress } = options;
  const source = program.package;
  const home = join(cacheDirectory(env), "programs", `${source.name}-${source.version}`);
  const cached = join(home, "bin", name);
  const present = [...inNamedDirectory(name, env), cached].find(isExecutable);
  if (present) return present;

  const problems: string[] = [];
  for (const path of onPath(name, env)) {
    const version = await versionOf(path, program, env);
    if (version && isUsable(version, source)) return path;
    problems.push(`${path} is version ${version ?? "unknown"}, outside ${source.usable.join(" to ")}`);
  }

  const installers = new Map<string, (directory: string) => Promise<void>>();
  const [conda] = ["micromamba", "mamba", "conda"].flatMap((tool) => onPath(tool, env));
  if (conda) installers.set("conda-forge", (directory) => installFromConda(conda, source, directory, env, signal));
  else problems.push("micromamba, mamba and conda are not on PATH");
  const arch = process.platform === "linux" ? RELEASE_ARCH[process.arch] : undefined;
  const downloads = arch && source.downloads?.(arch);
  if (downloads) installers.set("its own release", (directory) => installFromRelease(downloads, directory, signal));

  for (const [origin, install] of installers) {
    onProgress?.(`Installing ${source.name} from ${origin}`);
    try {
      await publish(home, install, (directory) => isExecutable(join(directory, "bin", name)));
      return cached;
    } catch (error) {
      signal?.throwIfAborted();
      problems.push(`${origin}: ${messageOf(error)}`);
    }
  }
  throw new MissingProgramError(`cannot find or install ${name}: ${problems.join("; ")}`, {
    hint:
      `With micromamba on PATH, Slipway installs ${condaSpecs(source).join(" ")} from conda-forge. ` +
      `Or install ${name} yourself, and put it on PATH or in the directory that SLIPWAY_PROGRAMS_DIR names.`,
  });
}

function inNamedDirectory(name: string, { SLIPWAY_PROGRAMS_DIR: directory }: NodeJS.ProcessEnv): string[] {
  if (!directory) return [];
  if (statSync(directory, { throwIfNoEntry: false })?.isDirectory()) return [resolve(directory, name)];
  throw new InvalidInputError(`SLIPWAY_PROGRAMS_DIR: ${directory} is not a directory`);
}

function onPath(name: string, env: NodeJS.ProcessEnv): string[] {
  const directories = new Set((env.PATH ?? "").split(delimiter).filter(isAbsolute));
  return [...directories].map((directory) => join(directory, name)).filter(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

async function versionOf(path: string, program: Program, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const output = await promisify(execFile)(path, program.versionArgs ?? ["--version"], { env, timeout: 30_000 }).then(
    ({ stdout, stderr }) => stdout + stderr,
    () => "",
  );
  return /\d+\.\d+(?=\.\d)/.exec(output)?.[0];
}

function isUsable(version: string, { usable: [oldest, newest] }: Package): boolean {
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  return compare(oldest, version) <= 0 && compare(version, newest) <= 0;
}
