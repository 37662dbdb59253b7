import { copyFile, mkdir, stat, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, relative } from "node:path";
import { parseDocuments, toYaml } from "../../support/documents.js";
import { InvalidInputError, messageOf, SlipwayError } from "../../support/errors.js";
import { readText } from "../../support/files.js";
import { isRecord, type JsonObject } from "../../support/json.js";
import { isWithin, realPathOf } from "../repo/paths.js";
import { type Resolver, rewriteKustomization, rewritePlugin } from "./references.js";
import { withoutRepeatedKeys } from "./repeated-keys.js";

const KUSTOMIZATION_NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const FIELD_SPEC_KEYS = ["group", "version", "kind", "path", "create"];
const REMOTE = /^([a-z][a-z0-9+.-]*::?\/\/|git::|[\w-]+@[\w.-]+:|(github\.com|gitlab\.com|bitbucket\.org)[/:])/i;

/**
 * A copy of those files of a repository that one build needs.
 *
 * Kustomize can confine a build to one directory or not at all, and has no switch against remote bases. So every
 * kustomization is written anew, with each reference checked and spelt as a local path that leads into the copy.
 * Paths given to this class are relative to the repository's root.
 */
export class Stage {
  readonly #root: string;
  readonly #directory: string;
  readonly #signal: AbortSignal;
  readonly #overrides = new Map<string, string>();
  readonly #staged = new Set<string>();
  /** Copies that are named as resources or patches, and so hold YAML. */
  readonly #manifests = new Set<string>();
  #extras = 0;

  constructor(root: string, directory: string, signal: AbortSignal) {
    this.#root = root;
    this.#directory = directory;
    this.#signal = signal;
  }

  /** The path with its links followed, or undefined if nothing is there. */
  async locate(path: string): Promise<string | undefined> {
    this.#signal.throwIfAborted();
    const spelt = join(this.#root, path);
    const real = isWithin(this.#root, spelt) ? await realPathOf(spelt) : spelt;
    if (real && !isWithin(this.#root, real)) throw new InvalidInputError(`${path} leaves the repository`);
    return real && (relative(this.#root, real) || ".");
  }

  async read(path: string): Promise<string> {
    return readText(join(this.#root, await this.#requireFile(path)));
  }

  /** Gives a file other content in the copy. It need not exist in the repository. */
  async override(path: string, content: string): Promise<void> {
    this.#overrides.set((await this.locate(path)) ?? path, content);
  }

  /** A directory's kustomization, with its references made relative to `home` and all that they need copied. */
  async kustomization(directory: string, home: string): Promise<JsonObject> {
    for (const name of KUSTOMIZATION_NAMES) {
      const path = join(directory, name);
      if (!(await this.locate(path))) continue;
      const [content = {}] = parseDocuments(await this.read(path), path);
      return rewriteKustomization(content, this.#resolver(directory, home)).catch((error: unknown) => {
        // Only the innermost kustomization is named.
        throw error instanceof InvalidInputError ? new SlipwayError(`${path}: ${messageOf(error)}`) : error;
      });
    }
    throw new InvalidInputError(`${directory} has no kustomization.yaml`);
  }

  /** Copies a file, or a directory's kustomization with all that it needs. Returns where the copy is. */
  async add(path: string): Promise<string> {
    const real = this.#overrides.has(path) ? path : await this.#require(path);
    const copy = join(this.#directory, "repo", real);
    if (this.#staged.has(real)) return copy;
    this.#staged.add(real);

    const override = this.#overrides.get(real);
    if (override !== undefined) await write(copy, override);
    else if ((await stat(join(this.#root, real))).isDirectory()) {
      await this.writeKustomization(copy, await this.kustomization(real, copy));
    } else {
      // A kustomization file can also be the input of a ConfigMap. That copy must not overwrite the checked one.
      if (KUSTOMIZATION_NAMES.some((name) => real.toLowerCase().endsWith(name.toLowerCase()))) {
        this.#staged.delete(real);
        return this.#extra(await this.read(real));
      }
      await mkdir(dirname(copy), { recursive: true });
      await copyFile(join(this.#root, await this.#requireFile(real)), copy);
    }
    return copy;
  }

  writeKustomization(home: string, kustomization: JsonObject): Promise<void> {
    return write(join(home, "kustomization.yaml"), toYaml(kustomization));
  }

  /** This is slow on large files, so call it only after kustomize has reported a repeated key. */
  async dropRepeatedKeys(): Promise<void> {
    for (const copy of this.#manifests) {
      this.#signal.throwIfAborted();
      if ((await stat(copy)).isFile()) await write(copy, withoutRepeatedKeys(await readText(copy)));
    }
  }

  #resolver(directory: string, home: string): Resolver {
    const inRepo = (reference: string): string => {
      if (REMOTE.test(reference)) throw new InvalidInputError("remote bases and files are not fetched");
      if (isAbsolute(reference)) throw new InvalidInputError(`${reference} leaves the repository`);
      return join(directory, reference);
    };
    const copied = async (reference: string): Promise<string> => localPath(home, await this.add(inRepo(reference)));
    const manifest = async (reference: string): Promise<string> => {
      const path = await copied(reference);
      this.#manifests.add(join(home, path));
      return path;
    };
    const written = async (content: string): Promise<string> => localPath(home, await this.#extra(content));
    const documents = async (reference: string): Promise<unknown[]> =>
      isInline(reference)
        ? parseDocuments(reference, "inline configuration")
        : parseDocuments(await this.read(inRepo(reference)), reference);

    const resolver: Resolver = {
      resource: manifest,
      file: copied,
      patch: (reference) => (isInline(reference) ? written(reference) : manifest(reference)),
      configuration: async (reference) => written(toYaml(...(await documents(reference)).map(plainFieldSpecs))),
      async plugins(reference): Promise<string> {
        const configs: JsonObject[] = [];
        for (const config of await documents(reference)) configs.push(await rewritePlugin(config, resolver));
        return written(toYaml(...configs));
      },
    };
    return resolver;
  }

  async #extra(content: string): Promise<string> {
    const path = join(this.#directory, "extra", `${++this.#extras}.yaml`);
    await write(path, content);
    return path;
  }

  async #require(path: string): Promise<string> {
    const real = await this.locate(path);
    if (!real) throw new InvalidInputError(`the repository has no ${path}`);
    return real;
  }

  async #requireFile(path: string): Promise<string> {
    const real = await this.#require(path);
    if (!(await stat(join(this.#root, real))).isFile()) throw new InvalidInputError(`${path} is not a file`);
    return real;
  }
}

/** The leading dot keeps kustomize from reading a path as a URL. */
export function localPath(from: string, to: string): string {
  const way = relative(from, to);
  return way.startsWith("../") ? way : `./${way}`;
}

function isInline(reference: string): boolean {
  return /\n|^\s*\{/.test(reference);
}

/** Kustomize 3 ignored unknown keys in a field spec, such as `apiGroup`. Later versions refuse them. */
function plainFieldSpecs(configuration: unknown): unknown {
  if (!isRecord(configuration)) return configuration;
  const plain = (spec: unknown): unknown => {
    if (!isRecord(spec)) return spec;
    const kept = Object.fromEntries(FIELD_SPEC_KEYS.map((key) => [key, spec[key]]));
    return Array.isArray(spec.fieldSpecs) ? { ...kept, fieldSpecs: spec.fieldSpecs.map(plain) } : kept;
  };
  const sections = Object.entries(configuration);
  return Object.fromEntries(sections.map(([name, specs]) => [name, Array.isArray(specs) ? specs.map(plain) : specs]));
}

async function write(path: string, content: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, content);
}
