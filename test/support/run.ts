import { type ChildProcess, spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeAfterOurDeath } from "../../src/sandbox/process.js";
import { findProgram } from "../../src/sandbox/programs/find.js";
import { packagePath } from "../../src/support/package.js";

export interface RunOptions {
  kubeconfig?: string;
  input?: string | Buffer;
  /** The test writes to `child.stdin` itself. */
  keepInputOpen?: boolean;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

export interface RunResult {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Await it for the result. Meanwhile `output` grows, and `child` takes signals. */
export type Run = Promise<RunResult> & { child: ChildProcess; output: { stdout: string; stderr: string } };

let root: string | undefined;

/** A new directory, which goes when the test process does. */
export function scratchDirectory(): string {
  if (!root) {
    root = mkdtempSync(join(tmpdir(), "slipway-test-"));
    removeAfterOurDeath(root);
  }
  return mkdtempSync(join(root, "d"));
}

/** Runs a program. It never sees the developer's own kubeconfig, and a failing exit does not reject. */
export function run(command: string, args: readonly string[], options: RunOptions = {}): Run {
  const { kubeconfig, input, keepInputOpen, env, cwd } = options;
  const KUBECONFIG = kubeconfig ?? join(tmpdir(), "slipway-no-such-kubeconfig");
  const child = spawn(command, args, { cwd, env: { ...process.env, KUBERNETES_SERVICE_HOST: "", KUBECONFIG, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  child.stdin.on("error", () => undefined);
  if (!keepInputOpen) child.stdin.end(input);
  const result = new Promise<RunResult>((resolve, reject) => {
    child.once("error", reject).once("close", (code) => resolve({ code, ...output }));
  });
  return Object.assign(result, { child, output });
}

/** Runs the built CLI. */
export function runCli(args: readonly string[], options?: RunOptions): Run {
  return run(process.execPath, [packagePath("dist", "slipway.js"), ...args], options);
}

export async function runKubectl(args: readonly string[], options?: RunOptions): Promise<RunResult> {
  const env = { KUBECACHEDIR: scratchDirectory(), ...options?.env };
  return run(await findProgram("kubectl"), args, { ...options, env });
}
