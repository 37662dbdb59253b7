// Runs the conformance tests on the real CRDs in DIR/crds, with strict field validation.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";

const [given, ...vitestArguments] = process.argv.slice(2);
const directory = resolve(process.env.INIT_CWD ?? ".", given ?? "");
const missing = ["crds", "samples"].map((name) => join(directory, name)).find((path) => !existsSync(path));
if (!given || missing) {
  console.error(`error: ${given ? `${missing} does not exist` : "name the directory that holds crds/ and samples/"}`);
  console.error("Usage: npm run test:conformance -- DIR [vitest arguments]");
  process.exit(2);
}

const { status } = spawnSync(
  process.execPath,
  ["node_modules/vitest/vitest.mjs", "run", "--project=conformance", ...vitestArguments],
  { stdio: "inherit", env: { ...process.env, SLIPWAY_CONFORMANCE_DIR: directory, SLIPWAY_FIELD_VALIDATION: "Strict" } },
);
process.exit(status ?? 1);
