// etcd and the API server only: pods are bound already, and nothing sends heartbeats.
import { expect, it, onTestFinished } from "vitest";
import { AppWrappers } from "../src/api/appwrapper.js";
import { Nodes } from "../src/api/core.js";
import { Pods } from "../src/api/pod.js";
import { Jobs } from "../src/api/workloads.js";
import { waitForObject } from "../src/kube/wait.js";
import { PARTS } from "../src/operator/parts.js";
import { appWrapperCrd } from "../src/queue/crd.js";
import { installCrds } from "../src/sandbox/crds.js";
import { mapConcurrently, pause } from "../src/support/async.js";
import { GPU, job, wrapper } from "../test/support/wrappers.js";
import { boundPod, readyNode } from "./support/fleet.js";
import { median, ROUNDS, range, repeat, report, residentMiB, timed } from "./support/measure.js";
import { freshControlPlane, startOperator } from "./support/operator.js";

const namespace = "default";
const placed = (object) => ({ ...object, metadata: { ...object.metadata, namespace } });

async function populate(admin, nodes: number) {
  await installCrds(admin, [appWrapperCrd]);
  await mapConcurrently(range(nodes), 16, (i) =>
    admin.create(Nodes, readyNode(`node-${i}`, { cpu: 32, memory: "128Gi", pods: 110, [GPU]: 4 })),
  );
  await mapConcurrently(range(nodes * 10), 16, (i) => admin.create(Pods, boundPod(i, `node-${i % nodes}`)));
  // No node has 8 GPUs. No two wrappers have the same shape, so none can be dismissed for being like another.
  await mapConcurrently(range(nodes * 0.4), 16, (i) => {
    const items = [job(`big-${i}`, { pods: 1 + (i % 8), requests: { cpu: `${1000 + i}m`, [GPU]: 8 } })];
    return admin.create(AppWrappers, placed(wrapper(`big-${i}`, items)));
  });
}

it.for([500, 5000])("%d nodes, with 10 pods each and 2 waiting wrappers to every 5", async (nodes) => {
  const plane = await freshControlPlane();
  const { admin } = plane;
  await populate(admin, nodes);
  process.env.NODE_OPTIONS = `--import=${new URL("support/stall-probe.mjs", import.meta.url)}`;
  onTestFinished(() => void delete process.env.NODE_OPTIONS);

  const rounds = [];
  for (const round of range(ROUNDS)) {
    const startedAt = performance.now();
    const { replica, pid, metric } = await startOperator(plane, Object.keys(PARTS));
    const start = async (name) => {
      await admin.create(AppWrappers, placed(wrapper(name, [job(name)])));
      await waitForObject(admin, Jobs, { name, namespace }, Boolean, { what: "its Job" });
    };
    await start(`first-${round}`);
    const startup = (performance.now() - startedAt) / 1000;
    const unexplained = () => metric(/^slipway_queue_waiting\{reason="New"/);
    await expect.poll(unexplained, { interval: 1000, timeout: 600_000 }).toBe(0);
    const latencies = await repeat(11, async (index) => {
      await pause(1000);
      return timed(() => start(`small-${round}-${index}`));
    });
    process.kill(pid, "SIGUSR2");
    const stall = () => Number(/^longest stall: (.*)/m.exec(replica.log())?.[1]);
    await expect.poll(stall).not.toBeNaN();
    rounds.push({ startup, latencies, stall: stall(), peak: residentMiB(pid, "VmHWM") });
    await replica.stop();
  }
  const show = (what, unit, pick) => report(`${nodes} nodes, ${what}`, unit, rounds.map(pick));
  show("start to first dispatch", "s", ({ startup }) => startup);
  show("peak memory", "MiB", ({ peak }) => peak);
  show("longest stall", "ms", ({ stall }) => stall);
  show("a small wrapper, median", "ms", ({ latencies }) => median(latencies));
  show("a small wrapper, slowest", "ms", ({ latencies }) => Math.max(...latencies));
});
