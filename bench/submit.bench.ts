// `job submit --no-wait` of a one-file directory to a real Ray, from the start of the process to its end.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { connectJobs } from "../src/ray/jobs/client.js";
import { findProgram } from "../src/sandbox/programs/find.js";
import { startRayNode } from "../src/sandbox/stand-ins/kuberay/ray-node.js";
import { run, runCli, scratchDirectory } from "../test/support/index.js";
import { range, report, timed } from "./support/measure.js";

it("job submit", async () => {
  const [program, directory] = [await findProgram("ray"), scratchDirectory()];
  const head = await startRayNode({
    ...{ program, directory, logFile: join(directory, "log") },
    ...{ env: {}, resources: { "num-cpus": "1" } },
  });
  onTestFinished(async () => void (await head.child.kill()));
  await head.child.until(head.isReady);
  const address = `http://127.0.0.1:${head.ports.dashboard}`;
  const jobs = await connectJobs({ address });
  const env = { HOME: directory, RAY_USAGE_STATS_ENABLED: "0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0" };
  const contenders = { Slipway: runCli, "Ray's CLI": (args, options) => run(program, args, options) };

  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (const [name, submit] of range(8).flatMap(() => Object.entries(contenders))) {
    // New content, or the upload would be skipped.
    const source = scratchDirectory();
    writeFileSync(join(source, "main.py"), `# ${source}\n`);
    const args = ["job", "submit", "--no-wait", "--address", address, "--working-dir", source, "--", "true"];
    samples[name].push(await timed(async () => expect(await submit(args, { env })).toMatchObject({ code: 0 })));
    const unfinished = async () => (await jobs.list()).filter(({ status }) => status !== "SUCCEEDED");
    await expect.poll(unfinished, { interval: 500, timeout: 120_000 }).toEqual([]);
  }
  // The first of each warms the disk cache and Ray.
  for (const [name, times] of Object.entries(samples)) report(`${name}, job submit --no-wait`, "ms", times.slice(1));
});
