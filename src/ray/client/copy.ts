// Copies files to and from a pod through `tar`, with the rules of `cp -r`.
import { once } from "node:events";
import { createReadStream, createWriteStream } from "node:fs";
import { cp, mkdir, mkdtemp, rename, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, posix, resolve } from "node:path";
import { finished } from "node:stream/promises";
import { create, extract } from "tar";
import type { ExecStreams } from "../../kube/pod-exec.js";
import { codeOf, InvalidInputError, messageOf, SlipwayError } from "../../support/errors.js";

export type Exec = (command: readonly string[], streams: ExecStreams) => Promise<number>;

// The exec API cannot signal the end of input, so `head` is told how many bytes to read.
const RECEIVE = `set -e
target=$1 name=$2 size=$3
case $target in */) mkdir -p "$target" ;; esac
if [ -d "$target" ]; then head -c "$size" | tar -xof - -C "$target"; exit; fi
draft=$(mktemp -d "$(dirname "$target")/.slipway-XXXXXX")
trap 'rm -rf "$draft"' EXIT
head -c "$size" | tar -xof - -C "$draft"
mv -f "$draft/$name" "$target"
`;
/**
 * The pod's archive is not trusted. A symbolic link could lead later writes out of the directory, so none is unpacked.
 */
const SAFE_ENTRIES = ["File", "OldFile", "Directory", "Link"];
const MAX_COMPLAINT = 2000;

export async function copyToPod(exec: Exec, localPath: string, podPath: string): Promise<void> {
  const source = resolve(localPath);
  if (!(await stat(source).catch(() => undefined)))
    throw new InvalidInputError(`cannot read ${localPath}: no such file`);
  // As with `cp -r DIR/. TARGET`, what is inside goes straight into the target.
  const isContent = basename(localPath) === ".";
  const [cwd, name] = isContent ? [source, "."] : [dirname(source), basename(source)];
  await withDraft(tmpdir(), async (draft) => {
    const file = join(draft, "files.tar");
    await create({ file, cwd, portable: true, strict: true }, [`./${name}`]);
    const words = [asPath(podPath) + (isContent ? "/" : ""), name, String((await stat(file)).size)];
    await runOrThrow(exec, ["sh", "-c", RECEIVE, "sh", ...words], { input: createReadStream(file) });
  });
}

export async function copyFromPod(exec: Exec, podPath: string, localPath: string): Promise<void> {
  const source = asPath(podPath);
  const name = posix.basename(source);
  if (name === ".." || name === "") throw new InvalidInputError(`${podPath}: name a file or a directory`);
  if (localPath.endsWith("/")) await mkdir(localPath, { recursive: true });
  const isDirectory = (await stat(localPath).catch(() => undefined))?.isDirectory();
  const target = resolve(localPath, isDirectory ? name : "");
  // Unpack on the target's own file system and then rename, so that a failed copy leaves nothing behind.
  await withDraft(isDirectory ? localPath : dirname(target), async (draft) => {
    const [file, cwd] = [join(draft, "files.tar"), join(draft, "files")];
    const archive = createWriteStream(file);
    const onOutput = (bytes: Uint8Array): unknown => archive.write(bytes) || once(archive, "drain");
    const pack = runOrThrow(exec, ["tar", "-chf", "-", "-C", posix.dirname(source), `./${name}`], { onOutput });
    await Promise.all([finished(archive), pack.finally(() => archive.end())]);
    await mkdir(cwd);
    const filter = (_path: string, entry: object): boolean =>
      "type" in entry && SAFE_ENTRIES.includes(String(entry.type));
    await extract({ file, cwd, filter, strict: true, preserveOwner: false });
    await rename(join(cwd, name), target).catch((error: unknown) => {
      if (codeOf(error) !== "ENOTEMPTY" && codeOf(error) !== "EEXIST") throw error;
      return cp(join(cwd, name), target, { recursive: true });
    });
  });
}

/** A relative path gets a dot, so that no program takes it for a flag. */
function asPath(path: string): string {
  return path.startsWith("/") ? path : `./${path || "."}`;
}

async function runOrThrow(exec: Exec, command: readonly string[], { input, onOutput }: ExecStreams): Promise<void> {
  let complaint = "";
  const code = await exec(command, {
    input,
    onOutput(bytes, stream): unknown {
      if (stream === "stdout") return onOutput?.(bytes, stream);
      complaint = (complaint + Buffer.from(bytes).toString()).slice(0, MAX_COMPLAINT);
    },
  });
  if (code !== 0) throw new SlipwayError(`the copy failed in the pod: ${complaint.trim() || `exit code ${code}`}`);
}

async function withDraft(parent: string, work: (directory: string) => Promise<void>): Promise<void> {
  const directory = await mkdtemp(join(parent, ".slipway-")).catch((cause: unknown) => {
    const reason = codeOf(cause) === "ENOENT" ? "no such directory" : messageOf(cause);
    throw new InvalidInputError(`cannot write in ${parent}: ${reason}`, { cause });
  });
  await work(directory).finally(() => rm(directory, { recursive: true, force: true }));
}
