import { mkdir, readdir, realpath, symlink } from "node:fs/promises";
import { dirname, join, posix, relative, resolve } from "node:path";
import { createGunzip } from "node:zlib";
import { type ReadEntry, UnpackSync } from "tar";
import { codeOf, messageOf, SlipwayError } from "../../support/errors.js";
import { formatBytes, MiB } from "../../support/streams.js";
import type { Limits } from "../settings.js";
import { isWithin } from "./paths.js";

interface Link {
  readonly name: string;
  readonly path: string;
  readonly target: string;
}

/** Unpacks a gzipped tar, and returns its root: the single top directory, if it has one. */
export async function unpack(archive: Buffer, into: string, limits: Limits, signal: AbortSignal): Promise<string> {
  const directory = await realpath(into);
  const links = await extractFiles(archive, directory, limits, signal);
  // macOS's tar puts a "._" twin beside each entry.
  const tops = (await readdir(directory, { withFileTypes: true })).filter(({ name }) => !name.startsWith("._"));
  const root = tops.length === 1 && tops[0]?.isDirectory() ? join(directory, tops[0].name) : directory;
  await addLinks(links, root);
  return root;
}

/** Writes files and directories. Links are only returned, so that nothing is ever written through one. */
async function extractFiles(archive: Buffer, cwd: string, limits: Limits, signal: AbortSignal): Promise<Link[]> {
  const maxBytes = limits.unpackedMiB * MiB;
  const tooLarge = `it unpacks to more than the limit of ${formatBytes(maxBytes)}`;
  const links: Link[] = [];
  const seen = { entries: 0, declared: 0, inflated: 0 };
  let problem: string | undefined;

  const admit = (entry: ReadEntry): boolean => {
    const { path: name, type, size, linkpath = "" } = entry;
    seen.declared += size;
    if (++seen.entries > limits.files) problem ??= `it holds more than the limit of ${limits.files} files`;
    if (seen.declared > maxBytes) problem ??= tooLarge;
    if (posix.isAbsolute(name) || name.split("/").includes("..")) problem ??= `the path ${name} leaves the repository`;
    if (type === "SymbolicLink" || type === "Link") {
      const path = join(cwd, name);
      links.push({ name, path, target: resolve(type === "Link" ? cwd : dirname(path), linkpath) });
    }
    entry.mode = type === "Directory" ? 0o700 : 0o600;
    return !problem && ["File", "OldFile", "ContiguousFile", "Directory"].includes(type);
  };
  const tar = new UnpackSync({ cwd, strict: true, preserveOwner: false, filter: (_, e) => admit(e as ReadEntry) });
  tar.on("error", (error: unknown) => {
    problem ??= `it is not a sound tarball: ${messageOf(error)}`;
  });

  try {
    for await (const chunk of createGunzip().end(archive) as AsyncIterable<Buffer>) {
      signal.throwIfAborted();
      seen.inflated += chunk.length;
      if (seen.inflated > maxBytes) problem ??= tooLarge;
      if (problem) break;
      tar.write(chunk);
    }
  } catch (error) {
    if (!codeOf(error)?.startsWith("Z_")) throw error;
    problem ??= `it is not a gzipped tarball: ${messageOf(error)}`;
  } finally {
    tar.end();
  }
  if (problem) throw new SlipwayError(problem);
  return links;
}

async function addLinks(links: readonly Link[], root: string): Promise<void> {
  const leaves = ({ name }: Link): Error => new SlipwayError(`the link ${name} leaves the repository`);
  // With every parent a real directory first, no link can be made inside another.
  for (const link of links) {
    if (!isWithin(root, link.path) || !isWithin(root, link.target)) throw leaves(link);
    await mkdir(dirname(link.path), { recursive: true });
  }
  for (const { name, path, target } of links) {
    await symlink(relative(dirname(path), target) || ".", path).catch((cause: unknown) => {
      throw new SlipwayError(`cannot make the link ${name}: ${codeOf(cause)}`, { cause });
    });
  }
}
