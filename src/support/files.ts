import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { codeOf, InvalidInputError, messageOf } from "./errors.js";
import { formatBytes, MiB, readAtMost } from "./streams.js";

/** The API server refuses objects over 3 MiB, so no real input comes near this. */
export const MAX_INPUT_BYTES = 8 * MiB;

const READ_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: "no such file",
  EACCES: "permission denied",
  EISDIR: "it is a directory",
};

/** Reads a text file that a person saved, or standard input for `-`. */
export async function readText(path: string, maxBytes: number = MAX_INPUT_BYTES): Promise<string> {
  const name = inputName(path);
  const bytes = await readAtMost(path === "-" ? process.stdin : createReadStream(path), maxBytes).catch(
    (cause: unknown) => {
      const reason = READ_FAILURES[codeOf(cause) ?? ""] ?? messageOf(cause);
      throw new InvalidInputError(`cannot read ${name}: ${reason}`, { cause });
    },
  );
  if (!bytes) throw new InvalidInputError(`${name} is larger than the limit of ${formatBytes(maxBytes)}`);
  // It reads UTF-8, and UTF-16 with a byte order mark as PowerShell saves it. Any other bytes leave these marks.
  const text = legacyHookDecode(bytes);
  if (text.includes("\uFFFD") || text.includes("\0"))
    throw new InvalidInputError(`${name} is not UTF-8 text`, { hint: "Save it as UTF-8, and try again." });
  return text.replace(/\r\n?/g, "\n");
}

export function inputName(path: string): string {
  return path === "-" ? "standard input" : path;
}

/** Replaces a file in one step, so that no reader and no crash sees half of it. Private unless `mode` says otherwise. */
export async function writeAtomically(path: string, content: string | Uint8Array, mode = 0o600): Promise<void> {
  const draft = `${path}.${randomBytes(4).toString("hex")}.tmp`;
  try {
    await writeFile(draft, content, { mode, flush: true });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

/** The file that a draft was to replace. A process killed in `writeAtomically` leaves its draft behind. */
export function withoutDraftSuffix(path: string): string {
  return path.replace(/\.[0-9a-f]{8}\.tmp$/, "");
}
