import { createHash } from "node:crypto";
import { createReadStream, createWriteStream, lstatSync, rmSync } from "node:fs";
import { chmod, mkdir, mkdtemp, rename, rm, symlink } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { onAbort } from "../../support/async.js";
import { codeOf, messageOf, SlipwayError } from "../../support/errors.js";
import { Child, removeAfterOurDeath } from "../process.js";
import type { Download, Package } from "./table.js";

/**
 * Installs into a directory of its own, then links `home` to it. A conda environment cannot be moved, and a link
 * appears in one step, so nobody sees half an install and the first of several at once wins.
 */
export async function publish(
  home: string,
  install: (directory: string) => Promise<void>,
  isComplete: (directory: string) => boolean,
): Promise<void> {
  await mkdir(dirname(home), { recursive: true });
  const draft = await mkdtemp(`${home}.`);
  const keep = removeAfterOurDeath(draft);
  const directory = join(draft, "files");
  try {
    await install(directory);
    if (!isComplete(directory)) throw new SlipwayError("the package does not hold the program");
    // In this order, a link that another install makes meanwhile is never taken for a damaged one.
    if (lstatSync(home, { throwIfNoEntry: false }) && !isComplete(home)) rmSync(home, { recursive: true, force: true });
    keep();
    await symlink(relative(dirname(home), directory), home);
  } catch (error) {
    await rm(draft, { recursive: true, force: true });
    if (codeOf(error) !== "EEXIST") throw error;
  }
}

export function condaSpecs({ name, version, alongside = [] }: Package): string[] {
  return [`${name}=${version}`, ...alongside];
}

export async function installFromConda(
  tool: string,
  source: Package,
  directory: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal | undefined,
): Promise<void> {
  const args = ["create", "-y", "-q", "-p", directory, "--override-channels", "-c", "conda-forge"];
  const [name, logFile] = [basename(tool), `${directory}.log`];
  const child = new Child({ name, command: tool, args: [...args, ...condaSpecs(source)], env, logFile });
  const unsubscribe = onAbort(signal, () => void child.kill());
  const { code } = await child.exited.finally(unsubscribe);
  if (code !== 0) throw new SlipwayError(`${child.failure().message}: ${child.log().trim().slice(-300)}`);
}

export async function installFromRelease(
  downloads: readonly Download[],
  directory: string,
  signal: AbortSignal | undefined,
): Promise<void> {
  await mkdir(join(directory, "bin"), { recursive: true });
  for (const { url, checksumUrl, program, member } of downloads) {
    const expected = checksumIn(await (await get(checksumUrl, signal)).text(), basename(url));
    const file = join(directory, "download");
    await pipeline((await get(url, signal)).body ?? [], createWriteStream(file));
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(file)) hash.update(chunk);
    if (hash.digest("hex") !== expected) throw new SlipwayError(`${url} does not match its published checksum`);

    if (member) await (await import("tar")).extract({ file, cwd: directory }, [member]);
    const path = join(directory, "bin", program);
    await rename(member ? join(directory, member) : file, path);
    await chmod(path, 0o755);
    await rm(file, { force: true });
  }
}

function checksumIn(listing: string, file: string): string | undefined {
  const lines = listing.trim().split("\n");
  const entries = lines.map((line) => line.trim().split(/\s+\*?/));
  return entries.find(([, name]) => name === file || name === undefined)?.[0]?.toLowerCase();
}

async function get(url: string, signal: AbortSignal | undefined): Promise<Response> {
  const response = await fetch(url, { signal }).catch((error: Error) => {
    throw new SlipwayError(`cannot fetch ${url}: ${messageOf(error.cause ?? error)}`);
  });
  if (response.ok) return response;
  await response.body?.cancel();
  throw new SlipwayError(`${url} answered ${response.status}`);
}
