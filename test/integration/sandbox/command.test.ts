import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { run, runCli, scratchDirectory } from "../../support/index.js";

const sandbox = (verb, directory, ...flags) => runCli(["sandbox", verb, "--dir", directory, ...flags]);

async function processesIn(directory) {
  const lines = (await run("ps", ["-Aww", "-o", "pid=,args="])).stdout.split("\n");
  return lines.filter((line) => line.includes(directory));
}

function newDirectory() {
  const directory = join(scratchDirectory(), "a sandbox");
  onTestFinished(async () => void (await sandbox("down", directory)));
  return directory;
}

describe("slipway sandbox", () => {
  it("comes up, refuses a second start, and goes down without a trace", async () => {
    const directory = newDirectory();
    expect(await sandbox("up", directory, "--no-ray", "--platform", "karpenter")).toMatchObject({ code: 0 });
    const types = () => runCli(["machines", "types"], { kubeconfig: join(directory, "user.kubeconfig") });
    await expect.poll(async () => (await types()).stdout, { interval: 1000 }).toMatch(/g4dn.xlarge .*spot/);
    expect(statSync(directory).mode & 0o777).toBe(0o700);
    expect(JSON.parse((await sandbox("status", directory, "-o", "json")).stdout)).toMatchObject({ state: "running" });
    expect(await sandbox("up", directory, "--no-ray")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("already running"),
    });
    writeFileSync(join(directory, "notes.txt"), "mine");
    expect((await sandbox("down", directory)).code).toBe(0);
    await expect.poll(() => processesIn(directory)).toEqual([]);
    expect(readdirSync(directory)).toEqual(["notes.txt"]);
    expect((await sandbox("status", directory)).code).toBe(1);
  });

  it.for(["Ctrl-C", "a killed supervisor"])("leaves no process after %s", async (cause) => {
    const directory = newDirectory();
    const up = sandbox("up", directory, "--no-ray");
    await expect.poll(async () => (await processesIn(directory)).join()).toContain("kube-apiserver");
    const supervisor = (await processesIn(directory)).find((line) => line.includes("supervise"));
    if (cause === "Ctrl-C") up.child.kill("SIGINT");
    else process.kill(Number.parseInt(supervisor, 10), "SIGKILL");
    expect((await up).code).toBe(cause === "Ctrl-C" ? 130 : 1);
    await expect.poll(() => processesIn(directory)).toEqual([]);
  });

  it("names the stand-ins that can be left out", async () => {
    const { stderr } = await sandbox("up", newDirectory(), "--without", "kueue,kubelets");
    expect(stderr).toContain('"kubelets" is not one of kuberay, machineset, cluster-api, karpenter, autoscaler, kueue');
  });

  it("leaves alone a directory that is not a sandbox's", async () => {
    const directory = scratchDirectory();
    writeFileSync(join(directory, "admin.kubeconfig"), "mine");
    expect((await sandbox("up", directory, "--no-ray")).stderr).toContain("it is not empty");
    expect((await sandbox("down", directory)).stderr).toContain("no sandbox");
    expect(readdirSync(directory)).toEqual(["admin.kubeconfig"]);
  });
});
