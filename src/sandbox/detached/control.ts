// Starts, asks after and stops a sandbox that outlives the command.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { onAbort } from "../../support/async.js";
import { codeOf, messageOf, SlipwayError } from "../../support/errors.js";
import { tryParseJson } from "../../support/json.js";
import { packagePath } from "../../support/package.js";
import { call } from "../http.js";
import { LOOPBACK } from "../ports.js";
import type { RayAvailability, SandboxOptions } from "../sandbox.js";
import { clearDirectory, readRecord, sandboxDirectory } from "./directory.js";

export interface ReadySandbox {
  readonly state: "running";
  readonly directory: string;
  readonly platform: string;
  readonly server: string;
  readonly adminKubeconfig: string;
  readonly userKubeconfig: string;
  readonly operator: "running" | "stopped";
  readonly ray: RayAvailability;
  readonly consoleUrl?: string | undefined;
}

export type SandboxStatus =
  ReadySandbox | { readonly state: "starting" | "stopped" | "absent"; readonly directory: string };

export type LaunchOptions = Partial<Omit<SandboxOptions, "env">> & { readonly console?: boolean };

export type SupervisorMessage =
  | { readonly type: "progress"; readonly message: string }
  | { readonly type: "ready"; readonly status: ReadySandbox }
  | { readonly type: "failed"; readonly message: string; readonly hint: string | undefined };

/** Resolves once all is ready. After a failure or an abort, no process is left. */
export async function launchSandbox({ onProgress, signal, ...options }: LaunchOptions): Promise<ReadySandbox> {
  const { state, directory } = await sandboxStatus(options.directory);
  if (state === "running" || state === "starting") {
    const hint = "Stop it with `slipway sandbox down`, or name another directory with --dir.";
    throw new SlipwayError(`a sandbox is already ${state} in ${directory}`, { hint });
  }
  if (state === "stopped") await clearDirectory(directory);

  const args = [packagePath("dist", "slipway.js"), "sandbox", "supervise", JSON.stringify({ ...options, directory })];
  const child = spawn(process.execPath, args, { detached: true, stdio: ["ignore", "ignore", "ignore", "ipc"] });
  const unsubscribe = onAbort(signal, () => child.kill("SIGTERM"));
  let failure = new SlipwayError("the sandbox ended while it was starting");
  const ready = new Promise<ReadySandbox>((resolve) => {
    child.on("message", (news: SupervisorMessage) => {
      if (news.type === "progress") onProgress?.(news.message);
      else if (news.type === "failed") failure = new SlipwayError(news.message, { hint: news.hint });
      else if (!signal?.aborted) resolve(news.status);
    });
  });
  const status = await Promise.race([ready, once(child, "close").then(() => undefined)]).finally(unsubscribe);
  if (!status) throw signal?.aborted ? signal.reason : failure;
  child.disconnect();
  child.unref();
  return status;
}

export function sandboxStatus(directory?: string): Promise<SandboxStatus> {
  return ask(sandboxDirectory(directory), "GET");
}

/** Stops the sandbox and removes its files. False if the directory holds none, in which case it is not touched. */
export async function removeSandbox(given?: string): Promise<boolean> {
  const { state, directory } = await ask(sandboxDirectory(given), "DELETE");
  if (state !== "absent") await clearDirectory(directory);
  return state !== "absent";
}

async function ask(directory: string, method: "GET" | "DELETE"): Promise<SandboxStatus> {
  const record = await readRecord(directory);
  if (!record) return { state: "absent", directory };
  const headers = { authorization: `Bearer ${record.token}` };
  const reply = await call(`http://${LOOPBACK}:${record.port}/`, { method, headers }).catch((cause: unknown) => {
    if (codeOf(cause) !== "ABORT_ERR") return undefined;
    throw new SlipwayError(`the sandbox in ${directory} does not answer: ${messageOf(cause)}`, { cause });
  });
  // Its programs end with the supervisor, whose port may since have gone to someone else.
  const status = tryParseJson(reply?.body ?? "") as SandboxStatus | undefined;
  return status?.state && status.directory ? { ...status, directory } : { state: "stopped", directory };
}
