// Child processes that cannot outlive this one, however it ends.
import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { pause } from "../support/async.js";
import { formatDuration } from "../support/duration.js";
import { messageOf, SlipwayError, TimeoutError } from "../support/errors.js";

export interface ProcessSpec {
  /** Names it in errors. */
  readonly name: string;
  readonly command: string;
  readonly args: readonly string[];
  /** Its output is appended here. */
  readonly logFile: string;
  /** The whole environment. */
  readonly env: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

/** For each step of a start. One that takes seconds on an idle machine takes minutes on a busy one. */
export const START_TIMEOUT_MS = 10 * 60_000;

/** A program in a process group of its own. When the program or its parent ends, the whole group does. */
export class Child {
  readonly pid: number | undefined;
  readonly exited: Promise<Exit>;
  readonly #spec: ProcessSpec;
  #ending: string | undefined;

  constructor(spec: ProcessSpec) {
    const { command, args, env, cwd, logFile } = spec;
    const log = openSync(logFile, "a", 0o600);
    const child = spawn(command, args, { env, cwd, detached: true, stdio: ["ignore", log, log] });
    closeSync(log);
    this.#spec = spec;
    this.pid = child.pid;
    const cancel = child.pid === undefined ? undefined : afterOurDeath('kill -s KILL -- "-$1"', String(child.pid));
    this.exited = new Promise((resolve) => {
      child.once("error", (error) => {
        this.#ending = `could not be run (${messageOf(error)})`;
        resolve({ code: null, signal: null });
      });
      child.once("exit", (code, signal) => {
        this.#signalGroup("SIGKILL");
        cancel?.();
        this.#ending = signal ? `was ended by ${signal}` : `exited with code ${code}`;
        resolve({ code, signal });
      });
    });
  }

  get running(): boolean {
    return this.#ending === undefined;
  }

  log(): string {
    return readFileSync(this.#spec.logFile, "utf8");
  }

  signal(name: NodeJS.Signals): void {
    if (this.running) this.#signalGroup(name);
  }

  kill(): Promise<Exit> {
    this.signal("SIGKILL");
    return this.exited;
  }

  /** Asks it to end, and kills it after `graceMs`. */
  async stop(graceMs = 5000): Promise<Exit> {
    this.signal("SIGTERM");
    const timer = setTimeout(() => this.signal("SIGKILL"), graceMs);
    return this.exited.finally(() => clearTimeout(timer));
  }

  /** Polls until `isReady` holds; a throw means "not yet". Fails, quoting the log, if the program ends first. */
  async until(isReady: () => Promise<unknown>, signal?: AbortSignal, intervalMs = 100): Promise<void> {
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (!(await isReady().catch(() => false))) {
      signal?.throwIfAborted();
      if (!this.running) throw this.failure();
      if (Date.now() > deadline) {
        const message = `${this.#spec.name} was not ready after ${formatDuration(START_TIMEOUT_MS)}`;
        throw new TimeoutError(message, { hint: this.#logTail() });
      }
      await pause(intervalMs, signal);
    }
  }

  /** Says how it ended. */
  failure(): SlipwayError {
    return new SlipwayError(`${this.#spec.name} ${this.#ending}`, { hint: this.#logTail() });
  }

  #logTail(): string | undefined {
    const lines = this.log().trimEnd().split("\n").slice(-8);
    return lines[0] ? `Its log ends:\n${lines.map((line) => `  ${line.slice(0, 400)}`).join("\n")}` : undefined;
  }

  #signalGroup(name: NodeJS.Signals): void {
    try {
      if (this.pid !== undefined) process.kill(-this.pid, name);
    } catch {
      // The group is empty already.
    }
  }
}

/**
 * Starts a program until `isReady` holds, a few times if need be. The Kubernetes servers and the operator have deadlines
 * of their own, and exit when a busy machine makes them miss one. One that exits at once will not do better next time.
 */
export async function startPatiently(
  launch: () => Child,
  isReady: () => Promise<unknown>,
  signal?: AbortSignal,
): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    const [child, since] = [launch(), Date.now()];
    try {
      return await child.until(isReady, signal);
    } catch (error) {
      if (signal?.aborted || child.running || Date.now() - since < 10_000 || attempt === 3) throw error;
    }
  }
}

/** Removes a directory when this process ends, unless the returned function is called first. */
export function removeAfterOurDeath(directory: string): () => void {
  // The pause lets the programs that write there be killed first.
  return afterOurDeath('sleep 1; rm -rf -- "$1"', directory);
}

/** No handler runs on SIGKILL, but our end of a pipe closes. A shell waits at the other end. */
function afterOurDeath(script: string, argument: string): () => void {
  const watchdog = spawn("/bin/sh", ["-c", `read -r _ || { ${script}; }`, "slipway-watchdog", argument], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  watchdog.unref();
  (watchdog.stdin as Socket).unref().on("error", () => undefined);
  return () => void watchdog.stdin.end("\n");
}
