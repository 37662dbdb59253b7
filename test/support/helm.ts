import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "../../src/sandbox/programs/find.js";
import { packagePath } from "../../src/support/package.js";
import { run, scratchDirectory } from "./run.js";

export const CHART = packagePath("charts", "slipway");

export function valuesFile(values: object): string {
  const path = join(scratchDirectory(), "values.json");
  writeFileSync(path, JSON.stringify(values));
  return path;
}

/** Runs helm with a home of its own, and returns what it printed. A failure throws its message. */
export async function helm(args: readonly string[], kubeconfig?: string): Promise<string> {
  const home = scratchDirectory();
  const env = { HELM_CACHE_HOME: home, HELM_CONFIG_HOME: home, HELM_DATA_HOME: home, KUBECACHEDIR: home };
  const { code, stdout, stderr } = await run(await findProgram("helm"), args, { kubeconfig, env });
  if (code !== 0) throw new Error(stderr || stdout);
  return stdout;
}
