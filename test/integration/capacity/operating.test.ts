import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { Namespaces } from "../../../src/api/core.js";
import { machinesClient } from "../../../src/capacity/client.js";
import { findProgram } from "../../../src/sandbox/programs/find.js";
import { parseDocuments } from "../../../src/support/documents.js";
import { packagePath } from "../../../src/support/package.js";
import { run, scratchDirectory, useSandbox } from "../../support/index.js";

const box = useSandbox({ parts: ["queue", "capacity", "ray"] });

it("runs the commands of docs/operating.md", { timeout: 180_000 }, async (context) => {
  const { namespace } = await box.tenant(context);
  context.onTestFinished(async () => {
    await machinesClient(box.admin).resume();
    await box.admin.delete(Namespaces, { name: "vision" });
  });
  const directory = scratchDirectory();
  const launcher = `#!/bin/sh\nexec "${process.execPath}" "${packagePath("dist", "slipway.js")}" "$@"\n`;
  writeFileSync(join(directory, "slipway"), launcher, { mode: 0o755 });
  const env = { PATH: [directory, dirname(await findProgram("kubectl")), process.env.PATH].join(":"), HOME: directory };

  const page = readFileSync(packagePath("docs", "operating.md"), "utf8").replaceAll("-n demo", `-n ${namespace}`);
  const [before, settings, after] = page.split(/```yaml\n(.*?)```/s);
  const runAll = async (text) => {
    const script = [...text.matchAll(/```sh\n(.*?)```/gs)].map(([, commands]) => commands).join("");
    const { code, stdout, stderr } = await run("bash", ["-ec", script], { kubeconfig: box.adminKubeconfig, env });
    expect(code, stderr).toBe(0);
    return stdout + stderr;
  };

  const first = await runAll(before);
  expect(first).toMatch(/Holder: +AppWrapper .*\/train\n.*\n.*g4dn.xlarge, on-demand.*\nPrice: +0.53 an hour/);
  expect(first).toContain("Purchases are paused for cluster: cloud incident");
  const { stdout } = await box.cli(["explain", "aw/train", "-n", namespace]);
  expect(stdout).toContain("An administrator took its machines back: needed for the release");

  await box.changeSettings(parseDocuments(settings, "the page")[0]);
  await expect.poll(() => machinesClient(box.admin).limits({ namespace: "vision" })).toHaveLength(4);
  const second = await runAll(after);
  expect(second).toMatch(/limit\/research-t4 +GPUs +0 +12\n/);
  expect(second).toMatch(/namespace\/vision +cost this month +0.00 +2000.00\n/);
  expect(second).toContain("appwrapper/train");
  expect(second).not.toContain("p4d.24xlarge");
});
