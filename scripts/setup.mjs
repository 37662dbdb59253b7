// Makes a clone ready to run: installs dependencies if the lock file is newer than they are, then builds.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(command, args) {
  const { status, error } = spawnSync(command, args, { stdio: ["ignore", 2, 2] });
  if (status === 0) return;
  console.error(`error: "${[command, ...args].join(" ")}" failed${error ? `: ${error.message}` : ""}`);
  process.exit(1);
}

if (modified("package-lock.json") > modified("node_modules/.package-lock.json")) {
  console.error("Installing dependencies");
  run("npm", ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"]);
}
run(process.execPath, ["scripts/build.mjs"]);
