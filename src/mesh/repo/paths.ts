import { realpath } from "node:fs/promises";
import { isAbsolute, relative, sep } from "node:path";
import { codeOf } from "../../support/errors.js";

/** Whether `path` is `root` or below it, by their spelling alone. */
export function isWithin(root: string, path: string): boolean {
  const way = relative(root, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** The path with every link followed, or undefined if nothing is there. */
export async function realPathOf(path: string): Promise<string | undefined> {
  try {
    return await realpath(path);
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ELOOP"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}
