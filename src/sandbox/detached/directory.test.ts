import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { claimDirectory, clearDirectory } from "./directory.js";

async function sandboxHolding(entry) {
  const directory = mkdtempSync(join(tmpdir(), "slipway-directory-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  await claimDirectory(directory, { port: 1, token: "token" });
  writeFileSync(join(directory, entry), "");
  return directory;
}

it.each(["operator-mesh.pid", "submitter-Ab3xYz", "admin.kubeconfig.0f1e2d3c.tmp", "operator.yaml.0f1e2d3c.tmp"])(
  "removes %s, which a killed sandbox can leave",
  async (entry) => {
    const directory = await sandboxHolding(entry);
    await clearDirectory(directory);
    expect(existsSync(directory)).toBe(false);
  },
);

it.each(["admin.kubeconfig.bak", "notes.0f1e2d3c.tmp", "submitter.py"])("keeps a user's %s", async (entry) => {
  const directory = await sandboxHolding(entry);
  await clearDirectory(directory);
  expect(readdirSync(directory)).toEqual([entry]);
});
