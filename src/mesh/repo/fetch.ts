import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdtemp, rm, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { openScope } from "../../support/async.js";
import { formatDuration } from "../../support/duration.js";
import { SlipwayError, TimeoutError } from "../../support/errors.js";
import { readText } from "../../support/files.js";
import { HttpClient, type HttpReply } from "../../support/http.js";
import { formatBytes, MiB, readAtMost } from "../../support/streams.js";
import type { MeshSettings } from "../settings.js";
import { isWithin, realPathOf } from "./paths.js";
import type { Source } from "./source.js";
import { unpack } from "./unpack.js";

const MAX_REDIRECTS = 10;

export interface Checkout {
  /** The repository's directory, with no link in its path. Nothing below it is ever written to. */
  readonly root: string;
  /** The tarball's checksum. A local directory has none. */
  readonly sha256?: string;
  discard(): Promise<void>;
}

/** Unpacks a repository into a new directory below `parent`. A local directory is read where it is. */
export async function fetchRepo(
  source: Source,
  parent: string,
  settings: MeshSettings,
  signal: AbortSignal,
): Promise<Checkout> {
  const { limits } = settings;
  const error = (): Error => new TimeoutError(`not fetched within the limit of ${formatDuration(limits.fetchTimeout)}`);
  const scope = openScope(signal, { ms: limits.fetchTimeout, error });
  try {
    const found = "url" in source ? await download(source.url, settings, scope.signal) : await local(source, settings);
    if (typeof found === "string") return { root: found, discard: async () => undefined };

    const actual = createHash("sha256").update(found).digest("hex");
    if (source.sha256 && source.sha256 !== actual) {
      throw new SlipwayError(`its SHA-256 is ${actual}, but the URI pins ${source.sha256}`);
    }
    const directory = await mkdtemp(join(parent, "repo-"));
    const discard = (): Promise<void> => rm(directory, { recursive: true, force: true });
    const root = await unpack(found, directory, limits, scope.signal).catch(async (cause: unknown) => {
      await discard();
      throw cause;
    });
    return { root, sha256: actual, discard };
  } finally {
    scope.close();
  }
}

/** An HTTP client that also trusts the authorities of `caFile`. Close it after use. */
export async function openHttp({ caFile }: MeshSettings): Promise<HttpClient> {
  return new HttpClient(caFile && (await readText(caFile)));
}

async function download(start: string, settings: MeshSettings, signal: AbortSignal): Promise<Buffer> {
  const { downloadMiB, fetchTimeout } = settings.limits;
  const http = await openHttp(settings);
  try {
    let url = new URL(start);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const request = { url, signal, timeoutMs: fetchTimeout, maxBytes: downloadMiB * MiB };
      const reply = await http.send(request);
      const { status, headers, body } = reply;
      if (status === 200 && body[0] === 0x1f && body[1] === 0x8b) return body;
      if (status === 200) throw new SlipwayError(describeReply(url, redirects > 0, reply));
      if (status < 300 || status > 399 || !headers.location) throw new SlipwayError(`${url.host} answered ${status}`);
      const next = new URL(headers.location, url);
      if (next.protocol !== "https:" && next.protocol !== url.protocol) {
        throw new SlipwayError(`${url.host} redirects from ${url.protocol} to ${next.protocol}`);
      }
      url = next;
    }
    throw new SlipwayError(`more than ${MAX_REDIRECTS} redirects`);
  } finally {
    http.close();
  }
}

/** Names the host but not the path, which may hold a secret. */
function describeReply({ host }: URL, redirected: boolean, { headers, body }: HttpReply): string {
  const start = body.toString("utf8", 0, 65_536);
  const type = headers["content-type"]?.split(";")[0]?.slice(0, 80) ?? "no stated type";
  const title = /<title[^>]{0,200}>([^<]{1,200})/i.exec(start)?.[1]?.replace(/\s+/g, " ").trim();
  const isPage = type === "text/html" || /^\s*<(!doctype )?html/i.test(start);
  const what = isPage
    ? `a web page${title ? ` titled "${title}"` : ""}. If that asks to sign in, note that Slipway sends no credentials`
    : `${formatBytes(body.length)} of ${type}`;
  return `it is not a gzipped tarball: ${redirected ? "after a redirect, " : ""}${host} answered with ${what}`;
}

/** A directory's path, or a tarball's bytes. */
async function local(
  { path, sha256 }: Source & { path: string },
  { localRoot, limits }: MeshSettings,
): Promise<string | Buffer> {
  if (!localRoot) throw new SlipwayError("file: repositories are off, because mesh.localRoot is not set");
  const root = await realPathOf(localRoot);
  const real = await realPathOf(resolve(localRoot, path));
  if (!root || !real || !isWithin(root, real)) throw new SlipwayError(`there is no ${path} below ${localRoot}`);

  const stats = await stat(real);
  if (stats.isDirectory()) {
    if (sha256) throw new SlipwayError(`${path} is a directory, and only a tarball can be pinned`);
    return real;
  }
  if (!stats.isFile()) throw new SlipwayError(`${path} is neither a file nor a directory`);
  const maxBytes = limits.downloadMiB * MiB;
  const bytes = await readAtMost(createReadStream(real), maxBytes);
  if (!bytes) throw new SlipwayError(`${path} is larger than the limit of ${formatBytes(maxBytes)}`);
  return bytes;
}
