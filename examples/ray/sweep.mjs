// Tries three learning rates at once, each on a cluster of its own: node examples/ray/sweep.mjs
// Ctrl-C takes all three down, whether they run or still wait for machines.
import { connect } from "slipway";

const { ray } = await connect();

function tryRate(rate, index) {
  const cluster = { name: `trial-${index}`, workerGpus: 1, machineTypes: "auto", labels: { sweep: "rate" } };
  return ray.withCluster(cluster, async ({ name, signal }) => {
    await ray.waitReady(name, { signal });
    const jobs = await ray.jobs(name, { signal });
    const id = await jobs.submit({ entrypoint: 'echo "training at $RATE"', env: { RATE: rate } }, { signal });
    return (await jobs.wait(id, { signal })).status;
  });
}

const rates = ["0.1", "0.01", "0.001"];
// One trial's failure must not end the script while the others still run.
const results = await Promise.allSettled(rates.map(tryRate));
for (const [index, { value, reason }] of results.entries()) console.log(rates[index], value ?? reason.message);
