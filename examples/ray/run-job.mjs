// Starts a cluster with a GPU worker, runs a job on it and takes it down: node examples/ray/run-job.mjs
// The cluster also goes if you press Ctrl-C, or if this process dies.
import { fileURLToPath } from "node:url";
import { connect } from "slipway";

const { ray } = await connect();

await ray.withCluster({ name: process.argv[2] ?? "example", workerGpus: 1 }, async ({ name, signal }) => {
  for await (const { stage, message } of ray.progress(name, { signal })) console.error(`${stage}: ${message}`);

  const jobs = await ray.jobs(name, { signal });
  const workingDir = fileURLToPath(new URL("../gpu-tasks", import.meta.url));
  const id = await jobs.submit({ entrypoint: "python main.py 1", workingDir }, { signal });
  for await (const text of jobs.tail(id, { signal })) process.stdout.write(text);
  process.exitCode = (await jobs.wait(id, { signal })).status === "SUCCEEDED" ? 0 : 1;
});
