// Starts a cluster with two GPU workers, runs a job on it and takes it down: node examples/ray/run-job.mjs
import { fileURLToPath } from "node:url";
import { connect } from "slipway";

const { ray } = await connect();
const name = process.argv[2] ?? "example";

await ray.apply({ name, numWorkers: 2, workerGpus: 1 });
try {
  for await (const { stage, message } of ray.progress(name)) console.error(`${stage}: ${message}`);

  const jobs = await ray.jobs(name);
  const workingDir = fileURLToPath(new URL("../gpu-tasks", import.meta.url));
  const id = await jobs.submit({ entrypoint: "python main.py", workingDir });
  for await (const text of jobs.tail(id)) process.stdout.write(text);
  process.exitCode = (await jobs.wait(id)).status === "SUCCEEDED" ? 0 : 1;
} finally {
  await ray.down(name);
}
