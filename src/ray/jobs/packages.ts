import { createHash } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { InvalidInputError } from "../../support/errors.js";
import { formatBytes, MiB } from "../../support/streams.js";
import type { DashboardHttp } from "./http.js";
import { type LocalFile, readDirectory, type Selection } from "./local-files.js";

/** The most that Ray's dashboard accepts in one request. */
const MAX_PACKAGE_BYTES = 100 * MiB;

/** An archive for Ray's package store. Its name comes from its content, so an unchanged one is sent once. */
export interface Package {
  readonly name: string;
  readonly bytes: Uint8Array;
}

/** Packs a directory, or takes a zip file or wheel as it is. A module keeps its directory's name at the top. */
export async function packageOf(
  path: string,
  { asModule, ...selection }: Selection & { asModule: boolean },
): Promise<Package> {
  const stats = await stat(path).catch(() => undefined);
  if (stats?.isFile()) {
    const isWheel = asModule && path.endsWith(".whl");
    const isScript = asModule && path.endsWith(".py");
    if (!isWheel && !isScript && !path.endsWith(".zip")) {
      throw new InvalidInputError(`${path} is not a directory or a ${asModule ? ".py, .whl or " : ""}.zip file`);
    }
    checkSize(path, stats.size);
    const content = await readFile(path);
    const bytes = isScript ? await zip([{ path: basename(path), executable: false, content }]) : content;
    return { name: isWheel ? basename(path) : nameOf(bytes), bytes };
  }
  const files = await readDirectory(path, { ...selection, maxBytes: MAX_PACKAGE_BYTES });
  const bytes = await zip(files, asModule ? `${basename(resolve(path))}/` : "");
  checkSize(path, bytes.length);
  return { name: nameOf(bytes), bytes };
}

export async function upload(http: DashboardHttp, { name, bytes }: Package, signal?: AbortSignal): Promise<void> {
  const path = `/api/packages/gcs/${encodeURIComponent(name)}`;
  const { status, text } = await http.exchange({ method: "GET", path, signal });
  if (status === 404) await http.text({ method: "PUT", path, body: bytes, signal });
  else if (status !== 200) throw http.refusal(status, text);
}

/** The same files always give the same bytes. */
export async function zip(files: readonly LocalFile[], prefix = ""): Promise<Uint8Array> {
  const { Zip, ZipDeflate } = await import("fflate");
  const chunks: Uint8Array[] = [];
  const archive = new Zip((error, chunk) => {
    if (error) throw error;
    chunks.push(chunk);
  });
  const UNIX = 3;
  for (const { path, executable, content } of files) {
    const entry = new ZipDeflate(prefix + path, { level: 1 });
    const mode = path.endsWith("/") ? 0o040755 : executable ? 0o100755 : 0o100644;
    Object.assign(entry, { os: UNIX, attrs: mode << 16, mtime: new Date(2000, 0) });
    archive.add(entry);
    entry.push(content, true);
  }
  archive.end();
  return Buffer.concat(chunks);
}

function nameOf(bytes: Uint8Array): string {
  return `_ray_pkg_${createHash("sha256").update(bytes).digest("hex").slice(0, 32)}.zip`;
}

function checkSize(path: string, bytes: number): void {
  if (bytes <= MAX_PACKAGE_BYTES) return;
  throw new InvalidInputError(`${path} is ${formatBytes(bytes)}, above the limit of ${formatBytes(MAX_PACKAGE_BYTES)}`);
}
