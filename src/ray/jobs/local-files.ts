import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import ignore, { type Ignore } from "ignore";
import { mapConcurrently } from "../../support/async.js";
import { sum } from "../../support/collections.js";
import { codeOf, InvalidInputError, messageOf } from "../../support/errors.js";
import { readText } from "../../support/files.js";
import { formatBytes } from "../../support/streams.js";

export interface LocalFile {
  /** Relative to the directory, with `/` between the parts. */
  readonly path: string;
  readonly executable: boolean;
  readonly content: Buffer;
}

interface Entry {
  readonly path: string;
  readonly size: number;
  readonly executable: boolean;
}

/** Patterns, and the directory that they start from. */
interface Rules {
  readonly base: string;
  readonly patterns: Ignore;
}

const ALWAYS_EXCLUDED = [".git", ".venv", "venv", "__pycache__"];
const IGNORE_FILES = [".gitignore", ".rayignore"];

/** The files of a working directory, in a stable order. Too many bytes are refused before any file is read. */
export async function readDirectory(
  root: string,
  { excludes = [], maxBytes }: { excludes?: readonly string[]; maxBytes: number },
): Promise<LocalFile[]> {
  try {
    const excluded = patternsOf([...ALWAYS_EXCLUDED, ...excludes]);
    const entries = await walk(root, "", { excluded, rules: [], ancestors: [] });
    const total = sum(entries.map(({ size }) => size));
    if (total > maxBytes) {
      const largest = entries.toSorted((a, b) => b.size - a.size).slice(0, 3);
      const named = largest.map(({ path, size }) => `${path} (${formatBytes(size)})`).join(", ");
      throw new InvalidInputError(`${root} holds ${formatBytes(total)}, above the limit of ${formatBytes(maxBytes)}`, {
        hint: `Leave files out with --exclude or a .rayignore file. The largest: ${named}.`,
      });
    }
    return await mapConcurrently(entries, 16, async ({ path, executable }) => {
      return { path, executable, content: await readFile(join(root, path)) };
    });
  } catch (cause) {
    if (!codeOf(cause)) throw cause;
    const reason = codeOf(cause) === "ENOENT" ? "no such directory" : messageOf(cause);
    throw new InvalidInputError(`cannot read ${root}: ${reason}`, { cause });
  }
}

async function walk(
  root: string,
  base: string,
  above: { excluded: Ignore; rules: readonly Rules[]; ancestors: readonly string[] },
): Promise<Entry[]> {
  const directory = await realpath(join(root, base));
  // Links are followed, as Ray follows them, but not round in a circle.
  if (above.ancestors.includes(directory)) return [];
  const names = (await readdir(directory)).sort();
  const own = IGNORE_FILES.filter((name) => names.includes(name)).map((name) => readText(join(directory, name)));
  const rules = [...above.rules, { base, patterns: patternsOf(await Promise.all(own)) }];
  const here = { ...above, rules, ancestors: [...above.ancestors, directory] };

  const found = await mapConcurrently(names, 8, async (name): Promise<Entry[]> => {
    const stats = await stat(join(directory, name)).catch((error: unknown) => {
      if (codeOf(error) !== "ENOENT" && codeOf(error) !== "ELOOP") throw error;
    });
    const path = base + name + (stats?.isDirectory() ? "/" : "");
    if (!stats || above.excluded.ignores(path) || isIgnored(path, rules)) return [];
    if (stats.isDirectory()) return walk(root, path, here);
    return stats.isFile() ? [{ path, size: stats.size, executable: (stats.mode & 0o100) !== 0 }] : [];
  });
  return found.flat();
}

function patternsOf(texts: readonly string[]): Ignore {
  return ignore({ ignorecase: false, allowRelativePaths: true }).add(texts.join("\n"));
}

/** As in Git, the deepest file that mentions a path decides. */
function isIgnored(path: string, rules: readonly Rules[]): boolean {
  const verdicts = rules.map(({ base, patterns }) => patterns.test(path.slice(base.length)));
  return verdicts.findLast(({ ignored, unignored }) => ignored || unignored)?.ignored ?? false;
}
