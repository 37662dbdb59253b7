// The released version, built from its commit in this repository.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { packagePath } from "../../src/support/package.js";
import { scratchDirectory } from "../support/run.js";

const run = promisify(execFile);
/** It writes format 1. */
const COMMIT = "52d08e7";

/** Returns the path of its program. */
export async function buildReleased(): Promise<string> {
  const cwd = scratchDirectory();
  await run("git", ["archive", "--output", join(cwd, "source.tar"), COMMIT], { cwd: packagePath() });
  await run("tar", ["-xf", "source.tar"], { cwd });
  await run("npm", ["ci", "--ignore-scripts", "--prefer-offline", "--no-audit"], { cwd });
  await run(process.execPath, ["scripts/build.mjs"], { cwd });
  return join(cwd, "dist", "slipway.js");
}
