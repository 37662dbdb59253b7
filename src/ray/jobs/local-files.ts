import { existsSync } from "node:fs";
import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { dirname, join, relative, resolve, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { mapConcurrently } from "../../support/async.js";
import { sum } from "../../support/collections.js";
import { codeOf, InvalidInputError, messageOf } from "../../support/errors.js";
import { readText } from "../../support/files.js";
import { formatBytes } from "../../support/streams.js";

export interface LocalFile {
  /** Relative to the directory, with `/` between the parts. An empty folder's ends in `/`. */
  readonly path: string;
  readonly executable: boolean;
  readonly content: Buffer;
}

interface Entry {
  readonly path: string;
  readonly size: number;
  readonly executable: boolean;
}

export interface Selection {
  readonly excludes?: readonly string[];
  /** Called for files that are left out although no pattern names them. */
  readonly onNotice?: ((message: string) => void) | undefined;
}

/** The patterns of one ignore file, and the directory that they start from. */
interface Rules {
  readonly base: string;
  readonly patterns: Ignore;
}

interface Walk {
  readonly rules: readonly Rules[];
  readonly ancestors: readonly string[];
  /** Collects the links that lead out of the directory. */
  readonly outside: string[];
}

const ALWAYS_EXCLUDED = [".git", ".venv", "venv", "__pycache__"];

/** The files of a working directory, in a stable order. Too many bytes are refused before any file is read. */
export async function readDirectory(
  root: string,
  { excludes = [], maxBytes, onNotice }: Selection & { maxBytes: number },
): Promise<LocalFile[]> {
  try {
    const top = await realpath(root);
    const rules = [{ base: top, patterns: patternsOf([...ALWAYS_EXCLUDED, ...excludes]) }, ...(await rulesAbove(top))];
    const outside: string[] = [];
    const entries = await walk(top, "", { rules, ancestors: [], outside });
    if (outside.length > 0) onNotice?.(`Links that lead out of ${root} are left out: ${outside.sort().join(", ")}`);
    if (entries.length === 0) onNotice?.(`Nothing in ${root} is uploaded: it is empty, or all of it is ignored.`);
    const total = sum(entries.map(({ size }) => size));
    if (total > maxBytes) {
      const largest = entries.toSorted((a, b) => b.size - a.size).slice(0, 3);
      const named = largest.map(({ path, size }) => `${path} (${formatBytes(size)})`).join(", ");
      throw new InvalidInputError(`${root} holds ${formatBytes(total)}, above the limit of ${formatBytes(maxBytes)}`, {
        hint: `Leave files out with --exclude or a .rayignore file. The largest: ${named}.`,
      });
    }
    return await mapConcurrently(entries, 16, async ({ path, executable }) => {
      return { path, executable, content: path.endsWith("/") ? Buffer.alloc(0) : await readFile(join(root, path)) };
    });
  } catch (cause) {
    if (!codeOf(cause)) throw cause;
    const reason = codeOf(cause) === "ENOENT" ? "no such directory" : messageOf(cause);
    throw new InvalidInputError(`cannot read ${root}: ${reason}`, { cause });
  }
}

async function walk(top: string, base: string, above: Walk): Promise<Entry[]> {
  const directory = await realpath(join(top, base));
  // Links inside the directory are followed, as Ray follows them, but not round in a circle.
  if (above.ancestors.includes(directory)) return [];
  const names = (await readdir(directory)).sort();
  if (base && names.length === 0) return [{ path: base, size: 0, executable: false }];
  const rules = [...above.rules, ...(await rulesIn(resolve(top, base)))];
  const here = { ...above, rules, ancestors: [...above.ancestors, directory] };

  const found = await mapConcurrently(names, 8, async (name): Promise<Entry[]> => {
    const stats = await stat(join(directory, name)).catch((error: unknown) => {
      if (codeOf(error) !== "ENOENT" && codeOf(error) !== "ELOOP") throw error;
    });
    if (!stats || isIgnored(join(top, base, name), stats.isDirectory(), rules)) return [];
    if (!isWithin(top, await realpath(join(directory, name)))) {
      above.outside.push(base + name);
      return [];
    }
    if (stats.isDirectory()) return walk(top, `${base + name}/`, here);
    return stats.isFile() ? [{ path: base + name, size: stats.size, executable: (stats.mode & 0o100) !== 0 }] : [];
  });
  return found.flat();
}

function isWithin(directory: string, path: string): boolean {
  return path === directory || path.startsWith(join(directory, sep));
}

/**
 * The ignore files of the directories above. Ray does not read them, but a repository's root is where people list their
 * secrets.
 */
async function rulesAbove(top: string): Promise<Rules[]> {
  const parents: string[] = [];
  for (let directory = top; !existsSync(join(directory, ".git")); directory = dirname(directory)) {
    if (directory === dirname(directory)) return [];
    parents.push(dirname(directory));
  }
  const all = (await Promise.all(parents.map(rulesIn))).flat();
  // The directory was asked for by name, so a pattern that ignores all of it is overruled. The file's others still hold.
  return all.map(({ base, patterns }) => {
    const parts = relative(base, top).split(sep);
    const literal = parts.map((part) => part.replace(/[\\*?[\] !#]/g, "\\$&"));
    return { base, patterns: patterns.add(literal.map((_, index) => `!/${literal.slice(0, index + 1).join("/")}/`)) };
  });
}

async function rulesIn(base: string): Promise<Rules[]> {
  const names = process.env.RAY_RUNTIME_ENV_IGNORE_GITIGNORE === "1" ? [".rayignore"] : [".gitignore", ".rayignore"];
  const files = names.map((name) => join(base, name)).filter((file) => existsSync(file));
  return Promise.all(files.map(async (file) => ({ base, patterns: patternsOf([await readText(file)]) })));
}

function patternsOf(texts: readonly string[]): Ignore {
  return ignore({ ignorecase: false, allowRelativePaths: true }).add(texts.join("\n"));
}

/** As in Ray, and unlike Git, a `!` pattern brings back only what its own file ignores. */
function isIgnored(path: string, isDirectory: boolean, rules: readonly Rules[]): boolean {
  const from = (base: string): string => relative(base, path).replaceAll(sep, "/") + (isDirectory ? "/" : "");
  return rules.some(({ base, patterns }) => patterns.ignores(from(base)));
}
