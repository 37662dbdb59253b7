import { execFile } from "node:child_process";
import { access, constants } from "node:fs/promises";
import { delimiter, isAbsolute, join, resolve, sep } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { parseDocuments } from "../../support/documents.js";
import { codeOf, messageOf, SlipwayError } from "../../support/errors.js";
import { valueAt } from "../../support/json.js";
import { formatBytes, MiB } from "../../support/streams.js";

const MAX_OUTPUT_BYTES = 32 * MiB;
const MAX_ERROR_LENGTH = 600;

/** Builds `target`, which lies in `stage`. The references of what is there must have been checked. */
export async function kustomizeBuild(
  program: string,
  { stage, target }: { stage: string; target: string },
  signal: AbortSignal,
): Promise<unknown[]> {
  const args = ["build", "--load-restrictor=LoadRestrictionsNone", target];
  // Plugins and Helm are off unless asked for. With this environment there is no git, and no variable to read.
  const env = { HOME: stage, PATH: "" };
  const options = { env, signal, cwd: stage, maxBuffer: MAX_OUTPUT_BYTES, killSignal: "SIGKILL" } as const;
  const { stdout } = await promisify(execFile)(await locate(program), args, options).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new SlipwayError(describeFailure(error, stage));
  });

  const documents: unknown[] = [];
  for (const text of stdout.split(/^---\n/m)) {
    documents.push(...parseDocuments(text, "kustomize's output"));
    // Parsing megabytes of YAML takes seconds, so yield to the event loop, which must renew the Lease.
    await nextTurn();
    signal.throwIfAborted();
  }
  return documents;
}

async function locate(program: string): Promise<string> {
  const directories = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const candidates = program.includes(sep) ? [resolve(program)] : directories.map((path) => join(path, program));
  for (const path of candidates) {
    const runs = await access(path, constants.X_OK).then(
      () => true,
      () => false,
    );
    if (runs) return path;
  }
  throw new SlipwayError(`cannot find the program ${program}: put kustomize 5 on PATH, or set mesh.kustomize`);
}

function describeFailure(error: unknown, stage: string): string {
  if (codeOf(error) === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") {
    return `it renders to more than the limit of ${formatBytes(MAX_OUTPUT_BYTES)}`;
  }
  const stderr = String(valueAt(error, ["stderr"]) || messageOf(error));
  const cause = stderr
    .replace(/^(# Warning.*|Error: )/gm, "")
    .replaceAll(`${stage}/repo/`, "")
    .replaceAll(`${stage}/`, "")
    .replace(/\s+/g, " ")
    .trim();
  // Its errors nest, with the cause last.
  return `kustomize: ${cause.length > MAX_ERROR_LENGTH ? `…${cause.slice(-MAX_ERROR_LENGTH)}` : cause}`;
}
