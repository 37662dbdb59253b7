import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { findProgram } from "../../src/sandbox/programs/find.js";
import { PROGRAMS } from "../../src/sandbox/programs/table.js";
import { run, runCli, scratchDirectory } from "../support/index.js";

/** Command lines of the processes that mention a path. */
async function processesIn(directory) {
  return (await run("ps", ["-Ao", "args"])).stdout.split("\n").filter((line) => line.includes(directory));
}

it("runs the main job on real Ray, and leaves nothing behind", async () => {
  await findProgram("ray");
  const TMPDIR = scratchDirectory();
  const { code, stdout, stderr } = await runCli(["demo"], { env: { TMPDIR } });
  expect({ code, stderr }).toMatchObject({ code: 0 });
  expect(stderr.match(/(?<=s )\d(?=\. )/g).join("")).toBe("12345678");
  expect(stderr).toMatch(/With a GPU: 0[\s\S]*machines/);
  // Standard output is the job's log, in which Ray's own libraries may say anything.
  const unlessSlow = stderr.replace(/Still waiting: .*/g, "");
  expect(unlessSlow).not.toMatch(/insufficient|no place|no router|has not|cannot|warning|error|fail/i);
  expect(stderr).toMatch(/MachineGrant\/grant-[\s\S]*MachineSet\/[\s\S]*Node\/[\s\S]*https:\/\/ray-dashboard-demo/);
  expect(stderr).toMatch(/at 1.24 an hour[\s\S]*g4dn.xlarge: \w+ of machine time, cost 0.0\d/);
  expect(stdout).toContain("tasks ran on 2 GPU workers");
  await expect.poll(() => processesIn(TMPDIR)).toEqual([]);
  expect(readdirSync(TMPDIR)).toEqual([]);
});

it("says so when Ray cannot be had, keeps the sandbox if asked, and the same steps work by hand", async () => {
  const programs = scratchDirectory();
  for (const name of ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kustomize"]) {
    symlinkSync(await findProgram(name), join(programs, name));
  }
  const directory = join(scratchDirectory(), "box");
  const env = { SLIPWAY_PROGRAMS_DIR: programs, SLIPWAY_CACHE_DIR: scratchDirectory(), PATH: programs };
  onTestFinished(() => runCli(["sandbox", "down", "--dir", directory]));
  const { code, stdout, stderr } = await runCli(["demo", "--keep", "--dir", directory], { env });
  expect({ code, stdout, stderr }).toMatchObject({ code: 0, stdout: "" });
  expect(stderr).toMatch(new RegExp(`6. SKIPPED[\\s\\S]*${PROGRAMS.ray.package.name}[\\s\\S]*7. `));

  const consoleUrl = /The console.*: (http\S+)/.exec(stderr)[1];
  expect((await fetch(consoleUrl)).status).toBe(200);
  const admin = { kubeconfig: join(directory, "admin.kubeconfig") };
  for (const exhibit of ["ray/notebook", "aw/fine-tune", "account/nim", "kfdef/portal", "numa/numaresourcesoperator"]) {
    const explained = await runCli(["explain", exhibit, "-n", "demo", "--watch", "--no-dashboard-check"], admin);
    expect(explained).toMatchObject({ code: 0, stdout: expect.stringContaining(": Ready") });
  }

  const kubeconfig = join(directory, "user.kubeconfig");
  const up = ["ray", "up", "again", "--workers", "2", "--gpus", "1", "--machine-types", "m5.xlarge,g4dn.xlarge"];
  expect(await runCli(up, { kubeconfig })).toMatchObject({ code: 0 });
  await expect
    .poll(async () => JSON.parse((await runCli(["ray", "status", "again", "-o", "json"], { kubeconfig })).stdout).state)
    .toBe("Ready");
  expect(await runCli(["ray", "down", "again"], { kubeconfig })).toMatchObject({ code: 0 });

  const operator = readFileSync(join(directory, "operator.pid"), "utf8").trim();
  await runCli(["sandbox", "down", "--dir", directory]);
  await expect.poll(() => processesIn(directory)).toEqual([]);
  await expect(fetch(consoleUrl)).rejects.toThrow();
  expect(() => process.kill(Number(operator), 0)).toThrow("ESRCH");
});
