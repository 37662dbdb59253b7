// A detached sandbox's directory, and the record in it by which later commands find the sandbox.
import { chmod, mkdir, readdir, readFile, rm, rmdir, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { codeOf, InvalidInputError, messageOf } from "../../support/errors.js";
import { withoutDraftSuffix } from "../../support/files.js";
import { isRecord, tryParseJson } from "../../support/json.js";

/** Where the sandbox's supervisor takes requests. No pid is kept, so none can be signalled after it is reused. */
export interface SandboxRecord {
  readonly port: number;
  readonly token: string;
}

const RECORD = "slipway-sandbox.json";
const OWN_ENTRY =
  /^(logs|pki|etcd|repos|submitter-\w{6}|ngc-ca\.crt|(admin|user)\.kubeconfig|operator(-[a-z]+)?\.(kubeconfig|yaml|pid))$/;

export function sandboxDirectory(given: string | undefined): string {
  if (given === "") throw new InvalidInputError("the sandbox's directory must not be empty text");
  return resolve(given ?? join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "slipway", "sandbox"));
}

export async function readRecord(directory: string): Promise<SandboxRecord | undefined> {
  const content = tryParseJson(await readFile(join(directory, RECORD), "utf8").catch(() => ""));
  if (!isRecord(content) || typeof content.port !== "number" || typeof content.token !== "string") return undefined;
  return { port: content.port, token: content.token };
}

/** Takes an absent or empty directory, and makes it private. Of two at once, one fails. */
export async function claimDirectory(directory: string, record: SandboxRecord): Promise<void> {
  try {
    await mkdir(directory, { recursive: true });
    if ((await readdir(directory)).length > 0) throw new Error("it is not empty");
    await chmod(directory, 0o700);
    await writeFile(join(directory, RECORD), JSON.stringify(record), { flag: "wx", mode: 0o600 });
  } catch (cause) {
    const hint = "Name a new or empty directory with --dir.";
    throw new InvalidInputError(`cannot use ${directory} for a sandbox: ${messageOf(cause)}`, { hint, cause });
  }
}

/** Removes what a sandbox wrote, and the directory too unless someone has put other files there. */
export async function clearDirectory(directory: string): Promise<void> {
  const own = (await readdir(directory)).filter((name) => OWN_ENTRY.test(withoutDraftSuffix(name)));
  for (const name of [...own, RECORD]) await rm(join(directory, name), { recursive: true, force: true });
  await rmdir(directory).catch((error: unknown) => {
    if (!["ENOTEMPTY", "ENOTDIR", "EBUSY"].includes(codeOf(error) ?? "")) throw error;
  });
}
