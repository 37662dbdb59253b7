// The released version, built from its commit in this repository.
import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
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
  symlinkSync(packagePath("node_modules"), join(cwd, "node_modules"));
  // This library is no longer installed. Only the released Ray webhook loads it, and no upgrade test runs that.
  const dropped = join(cwd, "src", "node_modules", "rfc6902");
  mkdirSync(dropped, { recursive: true });
  writeFileSync(join(dropped, "index.js"), 'throw new Error("this build lacks rfc6902");');
  await run(process.execPath, ["scripts/build.mjs"], { cwd });
  return join(cwd, "dist", "slipway.js");
}
